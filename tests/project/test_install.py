"""A stranger's first hour, in a clean environment outside the checkout. Run by `make test-install`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import openpyxl
import pytest
from uv import find_uv_bin

from tests.project.test_docs import ROOT, snippets
from tests.support.ports import free_port

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]
PYTHONS = os.environ.get("INSTALL_PYTHONS", sys.executable).split(os.pathsep)


@pytest.fixture(params=["wheel", "git"])
def requirement(request, tmp_path):
    if request.param == "git":
        return f"prefect-queue @ git+{ROOT.as_uri()}"
    # By way of the source archive, so that a file missing from that is noticed too.
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path / "dist", ROOT], check=True
    )
    return str(next((tmp_path / "dist").glob("*.whl")))


@pytest.mark.parametrize("python", PYTHONS, ids=lambda python: Path(python).parent.parent.name)
def test_an_installed_package_does_the_whole_job(python, requirement, tmp_path):
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PREFECT", "PYTHON"))
    }
    environment |= {"PREFECT_HOME": str(tmp_path / "home"), "DO_NOT_TRACK": "1"}
    project = tmp_path / "project"
    project.mkdir()

    def run(*command):
        result = subprocess.run(
            command, cwd=project, env=environment, capture_output=True, encoding="utf-8", check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run(find_uv_bin(), "venv", "--python", python, scripts.parent)
    run(find_uv_bin(), "pip", "install", "--python", scripts.parent, requirement, "mypy")
    cli = scripts / "prefect-queue"
    assert [
        found for name in ("flows", "tasks") for found in scripts.parent.glob(f"lib/*/site-packages/{name}")
    ] == []

    run(cli, "init", ".")
    run(scripts / "python", "-c", "import flows.dispatcher, flows.performer")
    (project / "handler.py").write_text("def handle(item):\n    return {'ok': True}\n", encoding="utf-8")
    run(cli, "create", "facturas")
    run(cli, "dispatch", "flows/facturas.xlsx", "--queue", "facturas", "--reference", "numero")
    run(cli, "perform", "facturas", "handler.py:handle")
    items = [json.loads(line) for line in run(cli, "items", "facturas", "--json").splitlines()]
    assert {item["status"] for item in items} == {"successful"}
    run(cli, "export", "facturas", "results.xlsx")
    cells = {
        cell
        for sheet in openpyxl.load_workbook(project / "results.xlsx")
        for row in sheet.values
        for cell in row
    }
    assert {item["reference"] for item in items} <= cells

    (project / "example.py").write_text("\n".join(snippets(ROOT / "README.md")), encoding="utf-8")
    run(scripts / "mypy", "--strict", "example.py")

    command = [cli, "serve", "--link", "--port", str(free_port())]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            link = next(
                found[0] for line in server.stdout if (found := re.search(r"http://\S+sign-in\S+", line))
            )
            with httpx.Client(transport=httpx.HTTPTransport(retries=8), follow_redirects=True) as browser:
                page = browser.get(link)
                assert "facturas" in page.text
                [stylesheet] = re.findall(r'href="([^"]+\.css[^"]*)"', page.text)
                assert browser.get(page.url.join(stylesheet)).status_code == 200
        finally:
            server.terminate()

import sys

import pytest

from prefect_queue import InvalidInput
from prefect_queue.cli.user_code import load_object

FILES = {
    "job/pyproject.toml": "",
    "job/job_rules/limits.py": "MOST = 'project'",
    "job/scripts/job_sibling.py": "NEAR = 'sibling'",
    "job/scripts/job_script.py": (
        "from job_rules.limits import MOST\nfrom job_sibling import NEAR\nfound = (MOST, NEAR)\n"
        "def validate(item): ...\nassert __name__ != '__main__'"
    ),
    "job/job_package/__init__.py": "",
    "job/job_package/near.py": "NEAR = 'relative'",
    "job/job_package/job_package.py": "from .near import NEAR\nfrom job_package import near\nfound = (NEAR, near.NEAR)",
    "odd/queue.py": "found = 'mine'",
    "odd/pay v1.2.py": "found = 'mine'",
    "job_broken.py": "x = 1\nimport job_absent",
    "job_unparsable.py": "def f(:",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, source in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for name in [name for name in sys.modules if name.startswith(("job", "_user_"))]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        ("job/scripts/job_script.py:found", ("project", "sibling")),
        ("job/job_package/job_package.py:found", ("relative", "relative")),
        ("job.job_rules.limits:MOST", "project"),
        ("odd/queue.py:found", "mine"),
        ("odd/pay v1.2.py:found", "mine"),
    ],
)
def test_imports_work_as_their_author_expects(spec, found):
    assert load_object(spec) == found


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("job_broken.py", "Expected FILE.py:NAME"),
        ("absent.py:f", "no Python file"),
        ("job_absent:f", "No module named 'job_absent'"),
        ("job_broken.py:f", r"'job_absent' \(job_broken.py, line 2\)"),
        ("job_unparsable.py:f", r"SyntaxError.*line 1"),
        ("job/scripts/job_script.py:validat", "It defines validate"),
    ],
)
def test_what_cannot_be_loaded_says_why(spec, cause):
    with pytest.raises(InvalidInput, match=cause):
        load_object(spec)

"""`serve` and `token`: the HTTP service, and who may use it."""

import logging
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from prefect_queue.cli import output
from prefect_queue.cli.options import (
    FUTURE,
    is_past,
    json_option,
    number_option,
    url_option,
    with_store,
    with_store_to_read,
)
from prefect_queue.core.access import Role, Token
from prefect_queue.facade import Store

DEFAULT_PORT = 4280
_PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--host", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="The address to listen on."
)
@number_option("--port", DEFAULT_PORT, 0, 65_535, "The port to listen on; 0 picks a free one.")
@click.option("--tls-cert", "certificate", type=_PEM_FILE, help="Serve HTTPS with this PEM certificate.")
@click.option(
    "--tls-key", "key", type=_PEM_FILE, help="The certificate's key, if it is in a file of its own."
)
@click.option("--allow-http", is_flag=True, help="Serve other hosts without TLS, as behind a proxy.")
@click.option(
    "--public-url",
    metavar="URL",
    help="Where people reach it through a proxy, such as https://example.com/queues.",
)
@click.option(
    "--link/--no-link",
    default=None,
    help="Print a link that signs in as an admin. By default only a terminal gets one, and no log.",
)
@with_store
def serve(store: Store, allow_http: bool, link: bool | None, **address: Any) -> None:
    """Run the HTTP API and the web console.

    Every client needs a token, also on this machine: see `prefect-queue token create`.
    """
    from prefect_queue.console.sessions import sign_in_link
    from prefect_queue.service.server import Server

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    server = Server(store.backend, allow_http=allow_http or None, **address)
    has_tokens = any(map(_is_usable, store.list_tokens()))
    output.note(f"Serving {store.location}")
    click.echo(f"API:     {server.url}", err=True)
    if link or (link is None and sys.stderr.isatty()):
        click.echo(f"Console: {sign_in_link(store, server.public_url)}", err=True)
        explain_link()
    else:
        click.echo(f"Console: {server.public_url}/console/", err=True)
    if not has_tokens:
        _suggest_a_token()
    server.run()


def explain_link() -> None:
    from prefect_queue.console.sessions import LINK_SECONDS

    output.note(f"The console's link signs in as an admin, once, within {LINK_SECONDS // 60} minutes.")


@click.group()
@url_option
def token() -> None:
    """Create, list and revoke tokens for the HTTP service."""


@token.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice([role.value for role in Role], case_sensitive=False),
    required=True,
    help="Every role reads. A dispatcher also adds, a performer takes and reports, a reviewer notes, "
    "approves and rejects, an admin does all.",
)
@click.option(
    "--queue", "queues", metavar="NAME", multiple=True, help="Limit it to this queue. Repeat for several."
)
@click.option("--expires", type=FUTURE, help="When it ends: a date, or a span such as 90d.")
@with_store
def create(
    store: Store, name: str, role: str, queues: tuple[str, ...], expires: datetime | timedelta | None
) -> None:
    """Make a token and print it, this once.

    Clients give it as PREFECT_QUEUE_TOKEN. The history records NAME as who acted.
    """
    if expires is not None and is_past(expires):
        raise click.BadParameter("that time has passed.", param_hint="--expires")
    missing = set(queues) - {queue.name for queue in store.list_queues()} if queues else ()
    click.echo(store.create_token(name, role, queues=queues or None, expires=expires))
    for queue in sorted(missing):
        output.warn(f"There is no queue named {queue!r} yet.")


@token.command("list")
@click.option("--all", "everything", is_flag=True, help="Include expired and revoked tokens.")
@json_option
@with_store_to_read
def list_tokens(store: Store, everything: bool, as_json: bool) -> None:
    """List tokens. Their secrets cannot be read again."""
    tokens = [each for each in store.list_tokens() if everything or _is_usable(each)]
    if as_json:
        for each in tokens:
            output.json_line(each)
    elif tokens:
        output.print_table(["Name", "Role", "Queues", "Created", "Expires", "State"], map(_row, tokens))
    else:
        _suggest_a_token()


@token.command()
@click.argument("name")
@with_store
def revoke(store: Store, name: str) -> None:
    """End a token at once, on every instance of the service."""
    output.say(f"Revoked {store.revoke_token(name).name}.")


def _suggest_a_token() -> None:
    output.suggest("No token is in use. To make one", "token", "create", "NAME", "--role", "performer")


def _is_usable(token: Token) -> bool:
    return token.state(datetime.now(UTC)) == "in use"


def _row(token: Token) -> list[str]:
    queues = "(all)" if token.queues is None else ", ".join(token.queues)
    created, expires = output.time_text(token.created_at), output.time_text(token.expires_at)
    return [token.name, token.role, queues, created, expires or "never", token.state(datetime.now(UTC))]

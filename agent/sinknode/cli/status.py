"""`sinknode status`: the state of a running agent, read from its status API."""

import http.client
import urllib.request
from pathlib import Path

import click
import msgspec

from sinknode.cli.gateway_options import config_option
from sinknode.config import load_config
from sinknode.errors import InputError
from sinknode.status.address import format_page_url, parse_listen_address
from sinknode.status.schemas import Overview
from sinknode.status.terminal import format_status

REQUEST_TIMEOUT_SECONDS = 20.0


@click.command(name="status")
@config_option
@click.option("--listen", metavar="HOST:PORT", help="The agent's page. [default: 127.0.0.1:9883]")
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
def show_status(config_path: Path | None, listen: str | None, as_json: bool) -> None:
    """Show what a running agent is doing. Exits with 1 if it does not answer or has no broker."""
    listen = load_config(config_path, listen=listen).page.listen
    if listen == "off":
        raise InputError("status reads the agent's status page, but page.listen is 'off'")
    url = format_page_url(*parse_listen_address(listen))
    overview = _fetch_overview(url)
    assert overview.vitals, "only the overview of a report has no service status"
    if as_json:
        nodes = [msgspec.structs.asdict(node) for node in overview.nodes]
        click.echo(msgspec.json.encode(msgspec.structs.asdict(overview) | {"nodes": nodes}))
    else:
        click.echo("\n".join(format_status(overview, overview.vitals, url)))
    if not overview.vitals.connected:
        raise SystemExit(1)


def _fetch_overview(url: str) -> Overview:
    # A proxy from the environment would connect to its own loopback address, not to this machine's.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url + "api/overview", timeout=REQUEST_TIMEOUT_SECONDS) as response:
            return msgspec.json.decode(response.read(), type=Overview)
    except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
        raise InputError(
            f"no agent answers at {url} ({getattr(error, 'reason', error)}). "
            "If its page is elsewhere, give --config or --listen"
        ) from error

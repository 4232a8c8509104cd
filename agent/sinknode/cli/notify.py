"""`sinknode notify`: send a test notification."""

from pathlib import Path

import click

from sinknode.cli.gateway_options import config_option
from sinknode.config import load_config
from sinknode.errors import InputError
from sinknode.notifications.config import index_by_name
from sinknode.notifications.formatting import Notification
from sinknode.notifications.transport import SEND_TIMEOUT_SECONDS, TIMEOUT_REASON, AppriseTransport


@click.command(name="notify")
@config_option
def send_test_notification(config_path: Path | None) -> None:
    """Send a test notification to each [[notify]] destination of a config.

    It needs neither the broker nor a running agent. The exit status is 1 if any delivery fails.
    """
    config = load_config(config_path)
    if not config.notify:
        raise InputError("there is no [[notify]] table; name a config that has one with --config")
    transports = {name: AppriseTransport(name, table) for name, table in index_by_name(config.notify).items()}
    notification = Notification(
        "sinknode: test", f"Alerts of the site {config.site} will arrive here.", "info"
    )
    failure_count = 0
    for name, transport in transports.items():
        try:
            reason = transport.start_send(notification).result(SEND_TIMEOUT_SECONDS)
        except TimeoutError:
            reason = TIMEOUT_REASON
        failure_count += reason is not None
        click.echo(f"notify {name} ({transport.service_name}): {f'failed: {reason}' if reason else 'sent'}")
    if failure_count:
        raise InputError(f"{failure_count} of {len(transports)} test notifications failed")

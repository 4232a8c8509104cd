"""`sinknode check`: validates what `run` needs, without affecting a running agent."""

from pathlib import Path

import click

from sinknode.cli.gateway_options import broker_option, config_option
from sinknode.config import load_config
from sinknode.errors import InputError
from sinknode.models import Models
from sinknode.mqtt.client import open_client, subscribe_filters, verify_publishing
from sinknode.mqtt.connection import READ_ONLY_HINT
from sinknode.mqtt.handshake import connect_broker
from sinknode.notifications.config import index_by_name
from sinknode.notifications.transport import AppriseTransport
from sinknode.outputs.topics import Topics
from sinknode.sources.config import load_sources
from sinknode.sources.decoder import Decoder


@click.command(name="check")
@config_option
@broker_option
def check_config(config_path: Path | None, broker: str | None) -> None:
    """Validate a config and load its models, then log in to its broker, subscribe and publish."""
    config = load_config(config_path, broker=broker)
    config.build_settings()
    click.echo(f"config: site {config.site}, sources {', '.join(load_sources(config.sources))}")
    for key, rules in (("alarm", config.alarm), ("suppress", config.suppress)):
        for rule in rules:
            click.echo(f"{key}: {rule.describe()}")
    Models.load(config.models)
    click.echo(f"models: {config.models or 'as shipped'}")
    for name, table in index_by_name(config.notify).items():
        click.echo(f"notify {name}: {AppriseTransport(name, table).service_name}; `sinknode notify` tests it")
    filters = Decoder(load_sources(config.sources)).filters
    sync_topic, output_broker = Topics(config.site).sync, config.output_broker or config.broker
    with open_client(config.broker) as client:
        subscribe_filters(client, filters)
    click.echo(f"broker: {config.broker.address} accepts the login and {', '.join(filters)}")
    with open_client(output_broker) as client:
        try:
            verify_publishing(client, sync_topic)
        except InputError as error:
            raise InputError(
                f"cannot publish to {output_broker.address}: {error}; {READ_ONLY_HINT}"
            ) from error
    handshake = connect_broker(output_broker, "", will_topic=sync_topic)
    handshake.client.disconnect()
    click.echo(f"outputs: {output_broker.address} accepts messages on {sync_topic} ({handshake.features})")

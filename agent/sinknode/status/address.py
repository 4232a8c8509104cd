"""The listen address of the status page."""

from urllib.parse import urlsplit

from sinknode.errors import InputError

DEFAULT_LISTEN_ADDRESS = "127.0.0.1:9883"

_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def parse_listen_address(listen: str) -> tuple[str, int]:
    """Return the host and port of `listen`, or raise InputError if it is not HOST:PORT."""
    try:
        parts = urlsplit(f"//{listen}")
        if parts.hostname and parts.port is not None and parts.netloc == listen:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"invalid page.listen {listen!r}: expected HOST:PORT, for example {DEFAULT_LISTEN_ADDRESS}"
    )


def format_page_url(host: str, port: int) -> str:
    """Return the URL at which a local client reaches a server that listens on `host` and `port`."""
    host = _LOOPBACK_BY_WILDCARD.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

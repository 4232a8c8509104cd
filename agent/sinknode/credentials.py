"""Secrets that systemd passes to the service as credentials."""

import os
from pathlib import Path


def find_credential(name: str) -> Path | None:
    """Return the file of the credential `name`, or None if there is none."""
    directory = os.environ.get("CREDENTIALS_DIRECTORY")
    return path if directory and (path := Path(directory, name)).exists() else None

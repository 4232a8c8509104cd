"""Downloads the Intel Berkeley Research Lab trace."""

from pathlib import Path

import pooch

from sinknode.errors import InputError

URL = "https://db.csail.mit.edu/labdata/data.txt.gz"
SHA256 = "d99288c8f406ca6604d359ceaa0d8adfffa79e7095061a1e27dc4399f48c7225"


def fetch_intel_lab_trace() -> Path:
    """Return the cached trace. It is downloaded if it is absent or its SHA-256 differs."""
    try:
        return Path(pooch.retrieve(URL, SHA256, "intel-lab.txt.gz", pooch.os_cache("sinknode")))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot download {URL}: {error}. If you have a copy, pass it as --trace") from error

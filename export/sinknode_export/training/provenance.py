"""Describes training data for a model directory's manifest."""

import hashlib
from pathlib import Path


def describe_data_file(path: Path, training_fraction: float) -> dict[str, str | float]:
    """Return the checksum of `path`, and the leading fraction of it that was trained on."""
    with path.open("rb") as file:
        return {"first_share": training_fraction, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}

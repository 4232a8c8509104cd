"""Reporting of corrupt history rows, which readers skip."""

import functools
import logging

log = logging.getLogger("sinknode")


@functools.cache
def warn_about_corruption(row_name: str) -> None:
    """Log once per row, since the page reads the same rows every second."""
    log.warning("the stored history of %s is corrupt and is left out", row_name)

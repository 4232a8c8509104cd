"""The output file of the commands that export from an agent's store."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from sinknode.cli.output_paths import check_output_paths
from sinknode.files import STANDARD_STREAM, open_atomic


@contextmanager
def open_export_file(path: Path | None) -> Iterator[TextIO]:
    """Open `path`, or standard output if it is None, for UTF-8 text.

    Raises InputError if `path` is an input or part of an agent's state, or if a write fails.
    """
    check_output_paths({"--out": path})
    with open_atomic(path or STANDARD_STREAM) as file:
        text_file = io.TextIOWrapper(file, encoding="utf-8", newline="")
        yield text_file
        text_file.detach()

"""Atomic output files: a reader sees the previous content or all of the new content."""

import io
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from sinknode.errors import InputError

STANDARD_STREAM = Path("-")
"""Standard input where a path is read, and standard output where one is written."""

TMPDIR_HINT = "Set TMPDIR to use another directory"

_BUFFER_BYTES = 1 << 18
_STANDARD_DESCRIPTORS = {"/dev/stdout": 1, "/dev/stderr": 2}
_DESCRIPTOR_PATH = re.compile(r"/(?:dev|proc/self)/fd/([0-9]{1,9})")


@contextmanager
def _convert_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        # click ends the command without a message, as a pipe to `head` needs.
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


class _OutputFile(io.FileIO):
    """A file whose write errors name `display_path`, whichever other files are open at the time."""

    def __init__(self, path: Path, display_path: Path) -> None:
        self._display_path = display_path
        with _convert_write_errors(display_path):
            # Reopening a descriptor's path would truncate a redirected file, and fails for a socket.
            descriptor = _parse_descriptor(path)
            super().__init__(path if descriptor is None else os.dup(descriptor), "w")

    def write(self, data: Any, /) -> int:
        with _convert_write_errors(self._display_path):
            return super().write(data)


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block ends without an error.

    A stream (see `is_stream`) is written directly.
    """
    if path == STANDARD_STREAM:
        with _convert_write_errors(Path("standard output")):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    if is_stream(path):
        with io.BufferedWriter(_OutputFile(path, path)) as file:
            yield file
        return
    target_path = path.resolve()
    temporary_path = target_path.with_name(f".sinknode-{secrets.token_hex(4)}.part")
    try:
        with io.BufferedWriter(_OutputFile(temporary_path, path), _BUFFER_BYTES) as file:
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            yield file
        with _convert_write_errors(path):
            temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """Return whether `path` is `-`, a pipe, a device, or a file descriptor's path such as /dev/stdout."""
    if path == STANDARD_STREAM or _parse_descriptor(path) is not None:
        return True
    return path.exists() and not path.is_file()


def _parse_descriptor(path: Path) -> int | None:
    """Return the file descriptor that `path` names, or None if it is an ordinary path."""
    match = _DESCRIPTOR_PATH.fullmatch(str(path))
    return int(match[1]) if match else _STANDARD_DESCRIPTORS.get(str(path))

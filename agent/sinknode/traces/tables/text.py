"""Input files as blocks of text lines that can be read any number of times."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self, TextIO

from sinknode.errors import InputError
from sinknode.files import STANDARD_STREAM, is_stream
from sinknode.names import NOT_UTF8_MESSAGE, quote_text
from sinknode.traces.tables.delimited import MAX_LINES_PER_ROW
from sinknode.traces.tables.workbook import convert_sheet_to_csv, is_workbook

ProgressCallback = Callable[[int], None]
"""Receives the number of bytes read since its last call."""

MAX_LINE_LENGTH = 1_000_000
# Sensor data compresses by 5 to 50, and deflate by at most 1,032.
MAX_COMPRESSION_RATIO = 500
_RATIO_CHECK_MIN_BYTES = 1 << 24
_BLOCK_CHARACTERS = 1 << 17
_SAMPLE_LINE_COUNT, _SAMPLE_CHARACTERS = 200, 2_000_000
_NUL_CHECK_CHARACTERS = 8
_MAX_LISTED_SHEET_COUNT = 5
_GZIP_SIGNATURE = b"\x1f\x8b"


class LineBlock(NamedTuple):
    first_line_number: int
    lines: list[str]
    errors: dict[int, str]
    """Why a line was emptied or shortened, by line number."""


class TextFile:
    """A plain or gzipped text file at `path`. `name` is the path that the user gave, for messages."""

    def __init__(self, path: Path, name: Path, encoding: str | None = None) -> None:
        self.path, self.name, self._encoding = path, name, encoding or "utf-8-sig"
        self.notes: list[str] = []
        """Warnings about the conversion of the file, for the user."""

    @classmethod
    def create_temporary(cls, name: Path, encoding: str | None = None) -> Self:
        """Return an empty file in TMPDIR that is deleted with the returned object."""
        with tempfile.NamedTemporaryFile(prefix="sinknode-", delete=False) as temporary_file:
            file = cls(Path(temporary_file.name), name, encoding)
        weakref.finalize(file, file.path.unlink, missing_ok=True)
        return file

    def read_sample(self) -> list[str]:
        """Return the first lines that are not blank."""
        lines: list[str] = []
        errors: dict[int, str] = {}
        for block in self.iter_blocks():
            lines += filter(str.strip, block.lines)
            errors = errors or block.errors
            if len(lines) >= _SAMPLE_LINE_COUNT or sum(map(len, lines)) >= _SAMPLE_CHARACTERS:
                break
        if not lines:
            reason = next((f", line {number}: {error}" for number, error in errors.items()), " is empty")
            raise InputError(f"{self.name}{reason}")
        return lines[:_SAMPLE_LINE_COUNT]

    def iter_blocks(self, on_progress: ProgressCallback | None = None) -> Iterator[LineBlock]:
        """Yield the lines, without line ends. A block does not end inside a quoted cell."""
        try:
            with self.path.open("rb") as file:
                stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_SIGNATURE) else file
                # A corrupt byte invalidates only its line: no name or number may contain a surrogate.
                with io.TextIOWrapper(stream, self._encoding, "surrogateescape") as text:
                    line_number, reported_bytes = 1, 0
                    while block_text := _read_block(text):
                        # UTF-16 and binary formats have a NUL among their first bytes.
                        if line_number == 1 and "\0" in block_text[:_NUL_CHECK_CHARACTERS].lstrip("\0"):
                            raise InputError(f"{self.name} {NOT_UTF8_MESSAGE}")
                        self._check_compression_ratio(stream.tell(), file.tell())
                        if on_progress:
                            on_progress(file.tell() - reported_bytes)
                            reported_bytes = file.tell()
                        block = _split_lines(block_text, line_number)
                        line_number += len(block.lines)
                        yield block
        except (OSError, EOFError, LookupError, UnicodeError, zlib.error) as error:
            raise InputError(f"cannot read {self.name}: {error}") from error

    def _check_compression_ratio(self, text_bytes: int, file_bytes: int) -> None:
        if text_bytes > max(_RATIO_CHECK_MIN_BYTES, MAX_COMPRESSION_RATIO * min(file_bytes, self.size)):
            raise InputError(
                f"{self.name} expands to over {MAX_COMPRESSION_RATIO} times its size, which is the limit. "
                "If it is a trace, decompress it first"
            )

    @property
    def size(self) -> int:
        return self.path.stat().st_size


def open_text_file(path: Path, encoding: str | None = None, sheet: str | None = None) -> TextFile:
    """Return `path` as a text file. A stream or a workbook's `sheet` is first copied to TMPDIR."""
    file = TextFile(path, path, encoding)
    try:
        if is_stream(path):
            is_stdin = path == STANDARD_STREAM
            file = TextFile.create_temporary(Path("stdin") if is_stdin else path, encoding)
            with sys.stdin.buffer if is_stdin else path.open("rb") as stream, file.path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        if not is_workbook(file.path):
            return file
        sheet_file = TextFile.create_temporary(file.name)
        sheet_names = convert_sheet_to_csv(file.path, sheet, sheet_file.path)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file.name}: {error}") from error
    if sheet is None and len(sheet_names) > 1:
        other_names = ", ".join(map(quote_text, sheet_names[1 : 1 + _MAX_LISTED_SHEET_COUNT]))
        sheet_file.notes.append(f"only the first sheet is read. --sheet selects another: {other_names}")
    return sheet_file


def has_undecodable_bytes(text: str) -> bool:
    return re.search("[\udc80-\udcff]", text) is not None


def _read_block(text: TextIO) -> str:
    block_text = text.read(_BLOCK_CHARACTERS) + _read_line(text)
    for _ in range(MAX_LINES_PER_ROW):
        if '"' not in block_text or block_text.count('"') % 2 == 0:
            break
        block_text += _read_line(text)
    return block_text


def _read_line(text: TextIO) -> str:
    """Return the next line. Of an over-long one, return only the end, which is over-long too."""
    line = chunk = text.readline(MAX_LINE_LENGTH)
    while len(chunk) == MAX_LINE_LENGTH and not chunk.endswith("\n"):
        chunk = text.readline(MAX_LINE_LENGTH)
        line = line[-MAX_LINE_LENGTH - 1 :] + chunk
    return line


def _split_lines(text: str, first_line_number: int) -> LineBlock:
    lines, errors = text.removesuffix("\n").split("\n"), {}
    if "\0" in text or len(text) > MAX_LINE_LENGTH:
        for index, line in enumerate(lines):
            # After a power cut, a file has a truncated row, then NULs, then the next row on the same line.
            _, nul, lines[index] = line.rpartition("\0")
            if len(lines[index]) > MAX_LINE_LENGTH:
                lines[index] = ""
                errors[first_line_number + index] = f"the line has over {MAX_LINE_LENGTH:,} characters"
            elif nul:
                errors[first_line_number + index] = "NUL bytes and the text before them were skipped"
    return LineBlock(first_line_number, lines, errors)

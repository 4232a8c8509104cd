"""Excel workbooks as CSV."""

import csv
import warnings
import zipfile
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import BinaryIO

from sinknode.names import describe_unknown_name

# A zip archive (xlsx) and an OLE container (xls, or an encrypted xlsx).
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_EXPANDED_BYTES = 1_000_000_000


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def convert_sheet_to_csv(workbook_path: Path, sheet_name: str | None, csv_path: Path) -> list[str]:
    """Write the sheet `sheet_name`, or the first, to `csv_path`, and return the names of all sheets.

    Raises ValueError if the workbook is unreadable.
    """
    with workbook_path.open("rb") as workbook_file, warnings.catch_warnings(action="ignore"):
        try:
            return _write_sheet(workbook_file, sheet_name, csv_path)
        except ValueError:
            raise
        # openpyxl passes on the errors of its zip and XML readers, and raises KeyError for a missing part.
        except Exception as error:
            raise ValueError(
                f"it is an archive or a workbook, but not a readable .xlsx ({error}). "
                "Extract it, or save it as .xlsx or 'CSV UTF-8'"
            ) from error


def _write_sheet(workbook_file: BinaryIO, sheet_name: str | None, csv_path: Path) -> list[str]:
    from openpyxl import load_workbook  # Deferred: it takes longer to import than a small trace to read.

    if sum(part.file_size for part in zipfile.ZipFile(workbook_file).infolist()) > _MAX_EXPANDED_BYTES:
        raise ValueError(f"it expands to over {_MAX_EXPANDED_BYTES:,} bytes. Save the sheet as 'CSV UTF-8'")
    with closing(load_workbook(workbook_file, read_only=True, data_only=True)) as workbook:
        if sheet_name is not None and sheet_name not in workbook.sheetnames:
            raise ValueError(f"--sheet: {describe_unknown_name('sheet', sheet_name, workbook.sheetnames)}")
        sheet = workbook.worksheets[0] if sheet_name is None else workbook[sheet_name]
        # Some programs store a wrong extent, which would cut rows off or pad them with empty cells.
        sheet.reset_dimensions()
        with csv_path.open("w", encoding="utf-8", newline="") as csv_file:
            csv.writer(csv_file).writerows(map(_convert_cell, row) for row in sheet.values)
        return list(workbook.sheetnames)


def _convert_cell(value: object) -> object:
    """Return a midnight as a date, since the time of day may be in the next column."""
    return value.date() if isinstance(value, datetime) and value.time() == time.min else value

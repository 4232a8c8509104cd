"""Clean slots as CSV."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np

from sinknode.names import escape_formula
from sinknode.records import QUALITY_NAMES, CleanSlot
from sinknode.times import format_iso_time

CLEAN_HEADER = b"time,node,quantity,value,raw,quality,margin\n"

# A flat JSON array is comma-separated too. So msgspec formats many rows in one call, with `Raw` for texts
# and the shortest exact digits for numbers. Each row starts with its line break.
_COLUMN_COUNT = 6
_TIME, _NAMES, _VALUE, _RAW, _QUALITY, _MARGIN = range(_COLUMN_COUNT)
_QUALITY_CELLS = np.fromiter((msgspec.Raw(name) for name in QUALITY_NAMES), object)
_EMPTY_CELL = np.fromiter([msgspec.Raw(b"")], object)


def format_clean_rows(*slots: CleanSlot) -> bytes:
    """Return the rows of `slots`. A call with some thousand rows costs the least per row."""
    row_counts = [len(slot.nodes) for slot in slots]
    if not sum(row_counts):
        return b""
    cells = np.empty((sum(row_counts), _COLUMN_COUNT), object)
    time_cells = (msgspec.Raw("\n" + format_iso_time(slot.time)) for slot in slots)
    cells[:, _TIME] = np.fromiter(time_cells, object).repeat(row_counts)
    cells[:, _NAMES] = _collect_name_cells(slots)
    cells[:, _QUALITY] = _QUALITY_CELLS[np.concatenate([slot.quality for slot in slots])]
    for column, field in ((_VALUE, "value"), (_RAW, "raw"), (_MARGIN, "margin")):
        numbers = np.concatenate([getattr(slot, field) for slot in slots])
        is_finite = np.isfinite(numbers)
        cells[is_finite, column], cells[~is_finite, column] = numbers[is_finite], _EMPTY_CELL
    return msgspec.json.encode(cells.ravel().tolist())[2:-1].replace(b",\n", b"\n") + b"\n"


def _collect_name_cells(slots: Sequence[CleanSlot]) -> np.ndarray:
    # Successive slots with the same rows share their lists.
    keys = [(id(slot.nodes), id(slot.quantities)) for slot in slots]
    cells = {
        key: np.fromiter(map(_format_names, slot.nodes, slot.quantities, strict=True), object)
        for key, slot in dict(zip(keys, slots, strict=True)).items()
    }
    return np.concatenate([cells[key] for key in keys])


@lru_cache(maxsize=65_536)
def _format_names(node: str, quantity: str) -> msgspec.Raw:
    return msgspec.Raw(f"{_format_name(node)},{_format_name(quantity)}")


def _format_name(name: str) -> str:
    cell = escape_formula(name)
    # Where the list separator is a semicolon, a spreadsheet would start a new cell at an unquoted one.
    return '"' + cell.replace('"', '""') + '"' if any(mark in cell for mark in ',;"') else cell

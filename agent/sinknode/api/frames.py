"""Conversions between pandas or polars frames and the engine's records, through narwhals."""

from collections.abc import Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, Literal, cast

import narwhals as nw
import numpy as np

from sinknode.errors import InputError
from sinknode.files import TMPDIR_HINT
from sinknode.records import QUALITY_NAMES, CleanSlot
from sinknode.traces.tables.text import TextFile

Backend = Literal["pandas", "polars"]

_BACKENDS: tuple[Backend, ...] = ("pandas", "polars")
_NUMBER_COLUMNS = ("value", "raw", "margin", "fault_probability")
_COLUMN_ORDER = ("time", "node", "quantity", "value", "raw", "quality", "margin", "fault_probability")


def find_default_backend() -> Backend:
    for backend in _BACKENDS:
        if find_spec(backend):
            return backend
    raise ModuleNotFoundError("clean_trace returns a frame, so it needs pandas or polars: pip install polars")


def write_frame(data: Any) -> tuple[TextFile, Backend]:
    """Return `data` as a temporary CSV file, so that the reader's rules apply, and its library's name."""
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise TypeError(f"data must be a path, a list of paths or a data frame, not {type(data).__name__}")
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    file = TextFile.create_temporary(Path("frame"))
    try:
        if (index := nw.maybe_get_index(frame)) is None:
            frame.write_csv(file.path)
        else:
            # A pandas index may hold the times and the nodes, or only row numbers.
            data.to_csv(file.path, index=any(index.names) or index.dtype.kind not in "iu")
    except OSError as error:
        raise InputError(f"cannot write the frame to a temporary file: {error}. {TMPDIR_HINT}") from error
    return file, cast(Backend, str(frame.implementation))


def build_frame(slots: Sequence[CleanSlot], backend: Backend) -> nw.DataFrame[Any]:
    """Return the rows of `slots`, with the library's own null in empty cells."""
    times = np.array([round(slot.time * 1e6) for slot in slots], "datetime64[us]")
    qualities = np.concatenate([np.empty(0, np.uint8), *(slot.quality for slot in slots)])
    columns: dict[str, Any] = {
        "time": times.repeat([len(slot.nodes) for slot in slots]),
        **{
            name: np.concatenate([np.empty(0), *(getattr(slot, name) for slot in slots)])
            for name in _NUMBER_COLUMNS
        },
    }
    text_columns = {
        "node": list(chain.from_iterable(slot.nodes for slot in slots)),
        "quantity": list(chain.from_iterable(slot.quantities for slot in slots)),
        "quality": np.array(QUALITY_NAMES, object)[qualities].tolist(),
    }
    frame = nw.from_dict(columns, backend=backend)
    return frame.with_columns(
        nw.col("time").dt.replace_time_zone("UTC"),
        nw.col(*_NUMBER_COLUMNS).fill_nan(None),
        *(
            nw.new_series(name, cells, nw.String(), backend=frame.implementation)
            for name, cells in text_columns.items()
        ),
    ).select(_COLUMN_ORDER)


def concatenate_frames(frames: Sequence[nw.DataFrame[Any]]) -> Any:
    """Return `frames` as one frame of their own library."""
    return nw.maybe_reset_index(nw.concat(frames)).to_native()

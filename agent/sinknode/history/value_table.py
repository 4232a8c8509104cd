"""The `value_chunks` table: clean values in compressed chunks, each with a range of nodes and of time."""

import sqlite3
from collections.abc import Iterator

import msgspec
import numpy as np

from sinknode.errors import CorruptDataError
from sinknode.history.corruption import warn_about_corruption
from sinknode.history.points import POINT_DTYPE, PointTable
from sinknode.serialization import pack, unpack

# A query for one node decodes whole chunks, so they are small. They end at a node boundary.
TARGET_CHUNK_POINT_COUNT = 4096


class _Chunk(msgspec.Struct):
    nodes: list[str]
    quantities: list[str]
    columns: dict[str, bytes]
    """The bytes of each field of POINT_DTYPE."""


def insert_points(db: sqlite3.Connection, table: PointTable, uptime: float) -> None:
    """Insert `table` as one or more chunks. `uptime` is their age reference for `prune_chunks`."""
    nodes = table.nodes
    first_point_indices = np.searchsorted(table.points["series"], np.arange(len(nodes) + 1)).tolist()
    first_index = 0
    for stop_index in range(1, len(nodes) + 1):
        point_count = first_point_indices[stop_index] - first_point_indices[first_index]
        if stop_index == len(nodes) or (
            point_count >= TARGET_CHUNK_POINT_COUNT and nodes[stop_index] != nodes[stop_index - 1]
        ):
            _insert_chunk(db, table.slice_series(first_index, stop_index), uptime)
            first_index = stop_index


def iter_node_chunks(db: sqlite3.Connection, node: str, start: float, end: float) -> Iterator[PointTable]:
    """Yield the chunks that may have points of `node` between `start` and `end`, oldest first."""
    query = """
        SELECT id FROM value_chunks
        WHERE end_time >= :start AND start_time <= :end AND :node BETWEEN first_node AND last_node
    """
    return _iter_chunks(db, db.execute(query, {"node": node, "start": start, "end": end}).fetchall())


def iter_newest_chunks(db: sqlite3.Connection, max_point_count: float) -> Iterator[PointTable]:
    """Yield the newest chunks that together have at most `max_point_count` points, oldest first."""
    query = """
        SELECT id FROM (SELECT id, sum(point_count) OVER (ORDER BY id DESC) AS total FROM value_chunks)
        WHERE total <= ?
    """
    return _iter_chunks(db, db.execute(query, (max_point_count,)).fetchall())


def read_start_time(db: sqlite3.Connection) -> float | None:
    """Return the time of the earliest stored point, or None if there is none."""
    start_time: float | None = db.execute("SELECT min(start_time) FROM value_chunks").fetchone()[0]
    return start_time


def prune_chunks(db: sqlite3.Connection, min_uptime: float, max_bytes: float) -> int:
    """Delete the chunks inserted before `min_uptime` or beyond `max_bytes`. Return the bytes that remain."""
    query = """
        DELETE FROM value_chunks WHERE id IN (
            SELECT id FROM (
                SELECT id, uptime, sum(length(data)) OVER (ORDER BY id DESC) AS total FROM value_chunks
            ) WHERE uptime < ? OR total > ?
        )
    """
    db.execute(query, (min_uptime, max_bytes))
    return int(db.execute("SELECT total(length(data)) FROM value_chunks").fetchone()[0])


def _insert_chunk(db: sqlite3.Connection, table: PointTable, uptime: float) -> None:
    nodes, quantities, points = table
    data = pack(_Chunk(nodes, quantities, {name: points[name].tobytes() for name in POINT_DTYPE.names or ()}))
    row = uptime, nodes[0], nodes[-1], points["time"].min(), points["time"].max(), len(points), data
    db.execute("INSERT INTO value_chunks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)


def _iter_chunks(db: sqlite3.Connection, id_rows: list[tuple[int]]) -> Iterator[PointTable]:
    """Yield the chunks of `id_rows` in id order. A chunk that is corrupt or already pruned is skipped."""
    for id_row in sorted(id_rows):
        for (data,) in db.execute("SELECT data FROM value_chunks WHERE id = ?", id_row).fetchall():
            try:
                yield _decode_chunk(data)
            except CorruptDataError:
                warn_about_corruption(f"value chunk {id_row[0]}")


def _decode_chunk(data: bytes) -> PointTable:
    chunk = unpack(data, _Chunk)
    points = np.empty(len(chunk.columns["quality"]), POINT_DTYPE)
    for name, column in chunk.columns.items():
        points[name] = np.frombuffer(column, POINT_DTYPE[name])
    return PointTable(chunk.nodes, chunk.quantities, points)

"""Measured links, and the table that they are read from."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Literal
from unicodedata import normalize

import numpy as np

from sinknode.errors import InputError
from sinknode.names import normalize_name, parse_name_cell, quote_text
from sinknode.traces.cells.numbers import DecimalMark
from sinknode.traces.tables.table_reader import TableReader
from sinknode.types import BoolArray, Float64Array, IndexArray
from sinknode_export.reporting import ProgressCallback
from sinknode_export.tables import create_bounded_parser, infer_column_types

SOURCE_COLUMN_NAMES = ("source", "src", "sender", "from", "user", "node")
TARGET_COLUMN_NAMES = ("target", "dst", "destination", "receiver", "to", "service", "gateway")

RankOrder = Literal["highest", "lowest"]

MIN_PAIRS = 5
# Within these, training stays under ten minutes on one core.
MAX_VALUES = 1_000_000
MAX_METRICS = 8
MAX_NAMES = 20_000
MAX_PAIRS = 4_000_000


@dataclass(frozen=True)
class LinkDataset:
    """One row per listed pair. `values[row, metric]` is NaN where that metric was not measured."""

    sources: list[str]
    targets: list[str]
    metrics: list[str]
    source: IndexArray
    target: IndexArray
    values: Float64Array
    # Whether source "7" and target "7" are one node. If so, `sources` and `targets` are the same list.
    mesh: bool = False

    @property
    def measured(self) -> BoolArray:
        return np.isfinite(self.values)

    def mask_cells(self, cells: BoolArray) -> LinkDataset:
        """Return a copy with NaN where `cells[row, metric]` is False."""
        return replace(self, values=np.where(cells, self.values, np.nan))

    def select_metric(self, metric: int) -> LinkDataset:
        return replace(self, metrics=[self.metrics[metric]], values=self.values[:, [metric]])

    def transpose(self) -> LinkDataset:
        return LinkDataset(
            self.targets, self.sources, self.metrics, self.target, self.source, self.values, self.mesh
        )

    def get_pair_mask(self) -> BoolArray:
        """Return True, by source and target, where any metric was measured."""
        measured = np.zeros((len(self.sources), len(self.targets)), bool)
        measured[self.source, self.target] = self.measured.any(axis=1)
        return measured

    def to_matrix(self, metric: int) -> Float64Array:
        """Return one metric by source and target, NaN where it was not measured."""
        matrix = np.full((len(self.sources), len(self.targets)), np.nan)
        matrix[self.source, self.target] = self.values[:, metric]
        return matrix

    def split(self, fraction: float, rng: np.random.Generator) -> tuple[LinkDataset, LinkDataset]:
        """Return two disjoint parts. The second has `fraction` of the pairs, with all their metrics."""
        rows = np.flatnonzero(self.measured.any(axis=1))
        # The first part is left at least one value of every metric.
        movable_rows = np.setdiff1d(rows, self.measured.argmax(axis=0))
        is_second = np.zeros((len(self.values), 1), bool)
        is_second[rng.permutation(movable_rows)[: round(fraction * len(rows))]] = True
        return self.mask_cells(~is_second), self.mask_cells(is_second)


def read_links(
    path: Path, on_warning: ProgressCallback, decimal: DecimalMark | None = None, mesh: bool | None = None
) -> LinkDataset:
    """Read a table of links. Repeated pairs are reduced to their median.

    `mesh` defaults to whether most names are both a source and a target.
    """
    table = TableReader(path, SOURCE_COLUMN_NAMES + TARGET_COLUMN_NAMES)
    name_columns, columns = _find_columns(table, on_warning)
    measurements = _read_measurements(table, name_columns, columns, decimal, on_warning)
    senders, receivers = ({pair[side] for pair in measurements} for side in (0, 1))
    all_names = senders | receivers
    for similar_names in _find_similar_names(all_names):
        on_warning(
            f"{path}: {' and '.join(map(quote_text, similar_names))} "
            "differ only in case or Unicode form, and are treated as different nodes"
        )
    if mesh is None:
        mesh = 2 * len(senders & receivers) > len(all_names)
    sources, targets = (
        sorted(all_names if mesh else names, key=_get_natural_sort_key) for names in (senders, receivers)
    )
    if len(sources) + len(targets) > MAX_NAMES or len(sources) * len(targets) > MAX_PAIRS:
        raise InputError(
            f"{path} has {len(sources):,} sources and {len(targets):,} targets; "
            f"the limits are {MAX_NAMES:,} names and {MAX_PAIRS:,} pairs"
        )
    pairs = sorted(pair for pair in measurements if not (mesh and pair[0] == pair[1]))
    values = np.array([[median(cells or [math.nan]) for cells in measurements[pair]] for pair in pairs])
    if (count := sum(np.isfinite(row).any() for row in values)) < MIN_PAIRS:
        raise InputError(f"{path} has {count} measured links; expected at least {MIN_PAIRS}")
    is_used = np.isfinite(values).any(axis=0)
    metrics = [
        name
        for name, has_values in zip(_get_metric_names(table, columns, values), is_used, strict=True)
        if has_values
    ]
    source, target = (
        np.array([index_by_name[pair[side]] for pair in pairs])
        for side, index_by_name in enumerate(
            {name: index for index, name in enumerate(names)} for names in (sources, targets)
        )
    )
    return LinkDataset(sources, targets, metrics, source, target, values[:, is_used], mesh)


def _find_columns(table: TableReader, on_warning: ProgressCallback) -> tuple[list[int], list[int]]:
    """Return the source and target columns (by name, or else the first two), and the metric columns."""
    named = [column for column in range(table.width) if not table.header or table.header[column]]
    if len(named) < 3:
        raise InputError(f"{table.path} needs three columns or more: source, target, and one for each metric")
    named_indices = [table.find_column(*SOURCE_COLUMN_NAMES), table.find_column(*TARGET_COLUMN_NAMES)]
    remaining = iter([column for column in named if column not in named_indices])
    name_columns = [next(remaining) if column is None else column for column in named_indices]
    column_types, metrics = infer_column_types(table), []
    for column in remaining:
        if column_types[column] == "text":
            on_warning(f"{table.path}: column {column + 1} is not numeric, and is ignored")
        else:
            metrics.append(column)
    if len(metrics) > MAX_METRICS:
        raise InputError(f"{table.path} has {len(metrics)} metrics; the limit is {MAX_METRICS}")
    return name_columns, metrics


def _read_measurements(
    table: TableReader,
    name_columns: list[int],
    columns: list[int],
    decimal: DecimalMark | None,
    on_warning: ProgressCallback,
) -> dict[tuple[str, str], list[list[float]]]:
    parse_number = create_bounded_parser(table, columns, decimal)
    measurements: dict[tuple[str, str], list[list[float]]] = defaultdict(lambda: [[] for _ in columns])
    for count, (line, cells) in enumerate(table.iter_rows(), 1):
        if count * len(columns) > MAX_VALUES:
            raise InputError(f"{table.path} has over {MAX_VALUES:,} metric cells, which is the limit")
        if not all(cells[column].strip() for column in name_columns):
            on_warning(f"{table.path}, line {line}: the source or target is empty, so the row is ignored")
            continue
        with table.locate_errors(line):
            source, target = (normalize_name(parse_name_cell(cells[column])) for column in name_columns)
            pair_values = measurements[source, target]
            for metric_values, column in zip(pair_values, columns, strict=True):
                if not math.isnan(value := parse_number(cells[column])):
                    metric_values.append(value)
    return measurements


def _get_metric_names(table: TableReader, columns: list[int], values: Float64Array) -> list[str]:
    if table.header:
        return [table.header[column] for column in columns]
    if len(columns) == 1 and np.nanmin(values) >= 0 and np.nanmax(values) <= 1:
        return ["probability"]
    return [f"column{column + 1}" for column in columns]


def _find_similar_names(names: set[str]) -> list[list[str]]:
    spellings = defaultdict(list)
    for name in sorted(names):
        spellings[normalize("NFKC", name).casefold()].append(name)
    return [similar_names for similar_names in spellings.values() if len(similar_names) > 1]


def _get_natural_sort_key(name: str) -> tuple[int, str]:
    """Sort 9 before 10."""
    return len(name), name

"""Users' tables of features, with or without labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sinknode.errors import InputError
from sinknode.names import describe_unknown_name, parse_name_cell, quote_text
from sinknode.traces.cells.numbers import DecimalMark
from sinknode.traces.tables.table_reader import TableReader
from sinknode.types import Float64Array
from sinknode_export.classify.dataset import LabelledDataset, Labels
from sinknode_export.tables import create_bounded_parser, infer_column_types

LABEL_COLUMN_NAMES = ("cause", "label", "class")
# Fitting takes a few minutes at this size.
MAX_CELLS = 2_000_000
MAX_FEATURES = 200


@dataclass(frozen=True)
class FeatureTable:
    """A table's header, and each row's line number and cells, as text."""

    reader: TableReader
    header: list[str]
    rows: list[tuple[int, list[str]]]

    @staticmethod
    def read(path: Path) -> FeatureTable:
        reader = TableReader(path, LABEL_COLUMN_NAMES)
        if not reader.header:
            raise InputError(f"{path} needs a header row that names its columns")
        rows = []
        for row_count, (line, cells) in enumerate(reader.iter_rows(), 1):
            if row_count * reader.width > MAX_CELLS:
                raise InputError(f"{path} has over {MAX_CELLS:,} cells, which is the limit")
            rows.append((line, cells))
        if not rows:
            raise InputError(f"{path} has no rows below its header")
        return FeatureTable(reader, reader.header, rows)

    def get_column_index(self, column_name: str) -> int:
        if self.header.count(column_name) > 1:
            raise InputError(f"{self.reader.path} has two columns named {quote_text(column_name)}")
        # An exact match comes first: `find_column` does not distinguish "size (in)" from "size (out)".
        column = (
            self.header.index(column_name)
            if column_name in self.header
            else self.reader.find_column(column_name)
        )
        if column is None:
            description = describe_unknown_name("column", column_name, filter(None, self.header))
            raise InputError(f"{self.reader.path}: {description}")
        return column

    def find_label_column(self) -> str:
        """Return the column in `LABEL_COLUMN_NAMES`, or else the only categorical one, or else the last."""
        if (index := self.reader.find_column(*LABEL_COLUMN_NAMES)) is not None:
            return self.header[index]
        categorical = [
            self.header[column]
            for column, column_type in enumerate(infer_column_types(self.reader))
            if column_type == "text"
            and 1 < len({cells[column] for _, cells in self.rows}) <= len(self.rows) / 2
        ]
        if len(categorical) > 1:
            choices = " or ".join(map(quote_text, categorical))
            raise InputError(f"{self.reader.path}: the label column could be {choices}; name it with --label")
        return (categorical or self.header)[-1]

    def find_feature_columns(self, excluded: Collection[str]) -> list[str]:
        """Return the names of the numeric columns that are not in `excluded`."""
        excluded_indices = {self.get_column_index(column_name) for column_name in excluded}
        column_names = [
            self.header[column]
            for column, column_type in enumerate(infer_column_types(self.reader))
            if column_type == "numeric" and self.header[column] and column not in excluded_indices
        ]
        if not 0 < len(column_names) <= MAX_FEATURES:
            raise InputError(
                f"{self.reader.path} has {len(column_names)} columns of numbers; expected 1 to {MAX_FEATURES}"
            )
        return column_names

    def parse_features(self, column_names: Sequence[str], decimal: DecimalMark | None) -> Float64Array:
        """Return values of shape (rows, columns), NaN for an empty cell."""
        columns = [self.get_column_index(column_name) for column_name in column_names]
        parse_number = create_bounded_parser(self.reader, columns, decimal)
        features = np.empty((len(self.rows), len(columns)))
        for row, (line, cells) in enumerate(self.rows):
            with self.reader.locate_errors(line):
                features[row] = [parse_number(cells[column]) for column in columns]
        return features

    def parse_labels(self, column_name: str) -> Labels:
        """Return one label per row, "" for an empty cell."""
        column = self.get_column_index(column_name)
        labels = []
        for line, cells in self.rows:
            with self.reader.locate_errors(line):
                labels.append(parse_name_cell(cells[column]) if cells[column].strip() else "")
        return np.array(labels)

    def to_dataset(
        self, features: Sequence[str], label: str, decimal: DecimalMark | None = None
    ) -> LabelledDataset:
        """Return the distinct rows that have a label."""
        examples = LabelledDataset(self.parse_features(features, decimal), self.parse_labels(label))
        if not any(examples.labels):
            raise InputError(f"{self.reader.path} has no value in its {quote_text(label)} column")
        return examples[examples.labels != ""].drop_duplicates()

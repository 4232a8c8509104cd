"""Runs a classifier over a table."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from sinknode.errors import InputError
from sinknode.models import Models, open_session
from sinknode.names import escape_formula
from sinknode.traces.cells.numbers import DecimalMark, find_decimal_marks
from sinknode_export.classify.feature_table import FeatureTable
from sinknode_export.tables import write_csv

TABLE_CLASSIFIER_FILE = "classifier.onnx"
ADDED_COLUMNS = ["predicted", "confidence"]


def load_classifier(directory: Path | None) -> Any:
    """Return the session of the classifier in `directory`, by default the bundled cause classifier."""
    if directory and (path := directory / TABLE_CLASSIFIER_FILE).is_file():
        return open_session(path.read_bytes(), path)
    return Models.load(directory).causes


def predict_table(
    classifier: Any, path: Path, output_path: Path, decimal: DecimalMark | None
) -> tuple[int, int]:
    """Copy the table with predictions added. Return the counts of matched labels and of all labels."""
    metadata = classifier.get_modelmeta().custom_metadata_map
    if not {"features", "label"} <= set(metadata):
        raise InputError("the classifier was not made by `sinknode classify fit`")
    table = FeatureTable.read(path)
    features = table.parse_features(json.loads(metadata["features"]), decimal)
    predicted, confidence = classifier.run(None, {"features": features.astype(np.float32)})
    labels = (
        table.parse_labels(metadata["label"]).tolist()
        if table.reader.find_column(metadata["label"]) is not None
        else []
    )

    copied_columns = [
        column for column, column_name in enumerate(table.header) if column_name not in ADDED_COLUMNS
    ]
    rows = (
        # A row with no feature value gets no prediction.
        [
            *(_escape_cell(cells[column]) for column in copied_columns),
            *(["", ""] if is_blank else [escape_formula(label), f"{probability:.2f}"]),
        ]
        for (_, cells), is_blank, label, probability in zip(
            table.rows, map(all, np.isnan(features)), predicted, confidence, strict=True
        )
    )
    write_csv(
        output_path,
        [*(_escape_cell(table.header[column]) for column in copied_columns), *ADDED_COLUMNS],
        rows,
    )
    matches = [
        expected.casefold() == label.casefold()
        for expected, label in zip(labels, predicted, strict=False)
        if expected
    ]
    return sum(matches), len(matches)


def _escape_cell(cell: str) -> str:
    """Escape a cell that a spreadsheet would evaluate as a formula. Negative numbers are unchanged."""
    return cell if find_decimal_marks(cell) or cell.startswith("'") else escape_formula(cell.strip())

"""The real deployments in the data directory's `field/`, and their authors' labels."""

import csv
import gzip
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from sinknode_export.datasets.public import find_data_file, load_site
from sinknode_sim.site import SiteDataset


class LabelledSpan(NamedTuple):
    """A fault or an event. An empty `node` or `quantity` stands for all of them."""

    slots: slice
    node: str
    quantity: str


def read_field_index(data_directory: Path) -> dict[str, dict[str, str]]:
    """Return the row of `field/index.csv` for each site name."""
    with find_data_file(data_directory, "field/index.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def load_field_site(data_directory: Path, name: str) -> SiteDataset:
    return load_site(
        data_directory, f"field/{name}.csv.gz", float(read_field_index(data_directory)[name]["period_s"])
    )


def load_field_labels(data_directory: Path, name: str, site: SiteDataset) -> list[LabelledSpan]:
    """Return the labels of the site `name`, as slots of `site`."""

    def get_slot(timestamp: str) -> int:
        return int((datetime.fromisoformat(timestamp).timestamp() - site.start) // site.period)

    with gzip.open(
        find_data_file(data_directory, f"field/{name}.labels.csv.gz"), "rt", encoding="utf-8"
    ) as file:
        return [
            LabelledSpan(
                slice(max(get_slot(row["start"]), 0), max(get_slot(row["end"]) + 1, 0)),
                row["node"],
                row["quantity"],
            )
            for row in csv.DictReader(file)
        ]

"""Reads the nodes' coordinates: x and y, latitude and longitude, or Intel Lab's mote_locs.txt."""

import math
from pathlib import Path
from statistics import fmean

from sinknode.errors import InputError
from sinknode.names import normalize_name, parse_name_cell, quote_text
from sinknode.traces.cells.numbers import DecimalMark
from sinknode.traces.tables.headings import NODE_HEADINGS
from sinknode.traces.tables.table_reader import TableReader
from sinknode.types import Locations

_METRES_PER_DEGREE = 111_195
_MIN_COLUMN_COUNT = 3


def read_locations(path: Path, decimal: DecimalMark | None = None) -> Locations:
    """Return (x, y) by node. Latitude and longitude become metres east and north of the first node."""
    table = TableReader(path, NODE_HEADINGS)
    node_index, x_index, y_index = (
        (table.find_column(*NODE_HEADINGS), table.find_column("x"), table.find_column("y"))
        if table.header
        else (0, 1, 2)
    )
    is_geographic = x_index is None or y_index is None
    if is_geographic:
        x_index = table.find_column("longitude", "lon", "lng", "long")
        y_index = table.find_column("latitude", "lat")
    if node_index is None or x_index is None or y_index is None or table.width < _MIN_COLUMN_COUNT:
        raise InputError(f"{path} needs the columns node, x and y, or node, latitude and longitude")
    parse_number = table.create_number_parser([x_index, y_index], decimal)
    locations: Locations = {}
    for line_number, cells in table.iter_rows():
        with table.locate_errors(line_number):
            x, y = parse_number(cells[x_index]), parse_number(cells[y_index])
            if math.isnan(x) and math.isnan(y):
                continue
            node = normalize_name(parse_name_cell(cells[node_index]))
            if math.isnan(x) or math.isnan(y):
                raise ValueError(f"{quote_text(node)} has only one of its two coordinates")
            if is_geographic and not (abs(y) <= 90 and abs(x) <= 360):
                raise ValueError(f"{y:g}, {x:g} is not a latitude and a longitude in degrees")
            if locations.setdefault(node, (x, y)) != (x, y):
                raise ValueError(f"{quote_text(node)} already has another location")
    if not locations:
        raise InputError(f"{path} has no locations")
    return _project_to_metres(locations) if is_geographic else locations


def _project_to_metres(degrees: Locations) -> Locations:
    """Return the equirectangular projection of (longitude, latitude), true to scale at the mean latitude."""
    origin_longitude, origin_latitude = next(iter(degrees.values()))
    east_scale = math.cos(math.radians(fmean(latitude for _, latitude in degrees.values())))
    return {
        node: (
            math.remainder(longitude - origin_longitude, 360) * east_scale * _METRES_PER_DEGREE,
            (latitude - origin_latitude) * _METRES_PER_DEGREE,
        )
        for node, (longitude, latitude) in degrees.items()
    }

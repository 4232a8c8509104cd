import csv
import io

import numpy as np
import pytest

from sinknode.names import parse_name_cell
from sinknode.outputs.csv import CLEAN_HEADER, format_clean_rows
from support.outputs import MISSING, make_good, make_replaced, make_slot


def parse_rows(slot):
    return list(csv.DictReader(io.StringIO((CLEAN_HEADER + format_clean_rows(slot)).decode())))


def test_rows_of_several_slots():
    first = make_slot(0, {("a", "h"): make_good(-40.5), ("a", "t"): make_replaced(20.1, 85.0)})
    assert format_clean_rows(first, make_slot(1, {("b", "t"): MISSING})) == (
        b"2004-03-23T00:00:00Z,a,h,-40.5,-40.5,good,\n"
        b"2004-03-23T00:00:00Z,a,t,20.1,85.0,replaced,0.25\n"
        b"2004-03-23T00:00:30Z,b,t,,,missing,\n"
    )
    assert format_clean_rows() == b""


def test_numbers_round_trip_exactly():
    numbers = np.random.default_rng(0).integers(0, 2**64, 2000, np.uint64).view(np.float64)
    numbers = numbers[np.isfinite(numbers)].tolist()
    slot = make_slot(0, {f"{index:04}": make_good(number) for index, number in enumerate(numbers)})
    assert [float(row["value"]) for row in parse_rows(slot)] == numbers


@pytest.mark.parametrize(
    "name", ["=1+1", "+x", "-x", "@SUM(A1)", "'=x", 'a,"b"', "null", "køl", "x;=1+1", "a\\b"]
)
def test_names_stay_text_and_round_trip(name):
    [row] = parse_rows(make_slot(0, {(name, name): make_good(-1.0)}))
    assert row["node"][0] not in "=+-@"
    assert parse_name_cell(row["node"]) == parse_name_cell(row["quantity"]) == name
    assert row["value"] == "-1.0"

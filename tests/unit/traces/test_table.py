import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinknode.errors import InputError
from sinknode.traces.cells.numbers import ValueParser, parse_number
from sinknode.traces.locations import read_locations
from sinknode.traces.tables.table_reader import TableReader


def parse_cell(cell, mark):
    """Return the value of `cell`, on which the bulk parser and the single-cell parser must agree."""
    [value] = ValueParser(mark, (), False).parse_cells([cell]).values.tolist()
    assert repr(value) == repr(parse_number(cell, mark))
    return value


def test_header_without_known_headings_is_found_under_a_title(write_file):
    table = TableReader(write_file("Links, as measured\n\nFrom;To;Delay [ms]\na;b;1,5\n;;\nb;c\n"))
    assert (table.header, table.find_column("source", "from"), table.find_column("delay")) == (
        ["From", "To", "Delay [ms]"],
        0,
        2,
    )
    assert list(table.iter_rows()) == [(4, ["a", "b", "1,5"]), (6, ["b", "c", ""])]


def test_numeric_first_row_is_not_a_header(write_file):
    table = TableReader(write_file("1 0 0.75\n1 2 0.25\n 0 31 \n\n"))
    assert table.header is None
    assert [cells for _, cells in table.iter_rows()][:2] == [["1", "0", "0.75"], ["1", "2", "0.25"]]


@pytest.mark.parametrize(
    ("cell", "point", "comma"),
    [
        ("1,234", 1234, 1.234),
        ("1.234", 1.234, 1234),
        ("0,123", 0.123, 0.123),
        ("20.5", 20.5, 20.5),
        ("1.234,5", 1234.5, 1234.5),
        ("1,234.5", 1234.5, 1234.5),
        ("1\u00a0234,5", 1234.5, 1234.5),
        ("\u22122,5E-1", -0.25, -0.25),
        ("\uff0d\uff12\uff0e\uff15", -2.5, -2.5),
    ],
)
def test_decimal_mark_applies_only_to_ambiguous_cells(cell, point, comma):
    assert (parse_cell(cell, "."), parse_cell(cell, ",")) == (point, comma)


@pytest.mark.parametrize("mark", ".,")
def test_missing_tokens_are_nan_and_other_text_is_an_error(mark):
    assert all(math.isnan(parse_cell(cell, mark)) for cell in ["", " ", "NA", "#N/A", "null", "nan", "-"])
    for cell in ["1,2,3", "1_0", "inf", "1e999", "e5", "12 apples", "1A", "1.2.3"]:
        assert ValueParser(mark, (), False).parse_cells(["1", cell]).errors.keys() == {1}


@settings(derandomize=True, database=None)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_are_bit_exact(number):
    assert parse_cell(repr(number), ".").hex() == number.hex()
    assert parse_cell(repr(number).replace(".", ","), ",").hex() == number.hex()


@pytest.mark.parametrize(
    "content",
    [
        "node,x,y\n01,21.5,23\nb,-4,0.5\nunplaced,,\n,-,-\n",
        "01 21.5 23\nb -4 0.5\n",
        "01  21.5  23\nb   -4    0.5\n",
        "01,21.5,23\nb,-4,0.5",
        "Floor plan\nY (m);X (m);Node\n23;21,5;01\n0,5;-4;b\n",
    ],
)
def test_read_locations_accepts_each_layout(write_file, content):
    assert read_locations(write_file(content)) == {"01": (21.5, 23), "b": (-4, 0.5)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("node,east,north\na,1,2", "needs the columns node, x and y"),
        ("node,lat,lon\na,91,2", "line 2: 91, 2 is not a latitude"),
        ("node,x,y\n", "has no locations"),
        ("node,x,y\na,1,2\na,3,4", "line 3: 'a' already has another location"),
        ("node,x,y\na,1,", "line 2: 'a' has only one of its two coordinates"),
        ("node,x,y\na,1,far", "line 2: 'far' is not a number"),
        ("node,x,y\na,1,5,2,5", "line 2: the row has 5 cells"),
    ],
)
def test_bad_locations_are_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_locations(write_file(content))


@pytest.mark.parametrize("longitudes", [(8.0, 8.02), (179.99, -179.99)])
def test_latitude_and_longitude_become_metres(write_file, longitudes):
    path = write_file("sensor_id,latitude,longitude\n01,59.995,{}\n02,60.005,{}".format(*longitudes))
    assert read_locations(path) == {"01": (0, 0), "02": pytest.approx((1112, 1112), abs=1)}

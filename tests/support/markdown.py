"""Parses the Markdown tables that `evaluate` and `reproduce` print."""

import re


def parse_rows(text):
    """Return the body rows of every table in `text`, with numeric cells as floats."""
    bodies = re.findall(r"^\| ---.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    return [[parse_cell(cell) for cell in line[2:-2].split(" | ")] for line in "".join(bodies).splitlines()]


def parse_cell(cell):
    try:
        return float(cell.replace(",", ""))
    except ValueError:
        return cell

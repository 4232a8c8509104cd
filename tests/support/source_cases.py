"""The directories in tests/data/sources: a config, messages, and the expected result of each message.

An expected reading without `time` is dated by arrival; a number as `time` is relative to that.
"""

import json
import math
import tomllib
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

CASE_DIRECTORY = Path(__file__).parents[1] / "data" / "sources"
CASES = sorted(path.name for path in CASE_DIRECTORY.iterdir())
START = datetime.fromisoformat("2027-01-02T09:00:05Z").timestamp()


class Step(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    now: float
    expected: list | str
    """Each reading as (time, node, values), or why there is none."""


def read_case_config(case):
    return (CASE_DIRECTORY / case / "config.toml").read_text()


def read_case_sources(case):
    return tomllib.loads(read_case_config(case))["sources"]


def read_case_steps(case):
    lines = (
        (CASE_DIRECTORY / case / name).read_text().splitlines() for name in ("input.jsonl", "expected.jsonl")
    )
    return [
        _parse_step(json.loads(sent), json.loads(expected)) for sent, expected in zip(*lines, strict=True)
    ]


def to_comparable(reading):
    values = {name: None if math.isnan(value) else value for name, value in reading.values.items()}
    return reading.time, reading.node, values


def _parse_step(sent, expected):
    payload = sent["payload"] if isinstance(sent["payload"], str) else json.dumps(sent["payload"])
    now = START + sent.get("after", 0)
    if isinstance(expected, dict):
        expected = expected["error"]
    else:
        expected = [
            (_parse_time(item.get("time", 0), now), item["node"], item["values"]) for item in expected
        ]
    return Step(sent["topic"], payload.encode(), sent.get("retained", False), now, expected)


def _parse_time(written, now):
    return datetime.fromisoformat(written).timestamp() if isinstance(written, str) else now + written

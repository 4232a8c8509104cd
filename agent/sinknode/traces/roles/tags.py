"""Determines whether the values of a column distinguish sensors."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

TaggedValue = tuple[tuple[str, ...], str, float, float]
"""The cells that name a series so far, the cell under test, the time and the value."""

# A column with more combinations than this has free text or message ids.
_MAX_TAG_COUNT = 100_000
# A switch is a change of tag within a series. It is a return if the series has had the new tag before,
# and a collision if the value changes and the time does not.
_MIN_SWITCH_FRACTION = 0.1
_MIN_RETURN_FRACTION = 0.5
_MIN_COLLISION_FRACTION = 0.4
_MIN_RETURN_COUNT = 8
_MIN_MERGED_VARIATION_RATIO = 3


class TagKind(Enum):
    CONSTANT = auto()
    """Each series has one tag."""
    REMARK = auto()
    """The tag changes within a series, as a status does."""
    AMBIGUOUS = auto()
    """Tags alternate and their values differ, as with two sensors or with one that switches often."""
    IDENTITY = auto()
    """Different tags report at the same time."""


@dataclass(slots=True)
class _TagState:
    start: float
    end: float
    last_value: float


def classify_tag(rows: Iterable[TaggedValue], is_node_heading: bool) -> TagKind:
    """Classify a column by how its tags alternate within each series. `rows` are in file order."""
    last_rows: dict[tuple[str, ...], tuple[str, float, float]] = {}
    states: dict[tuple[tuple[str, ...], str], _TagState] = {}
    row_count = switch_count = collision_count = return_count = 0
    merged_variation = split_variation = 0.0
    for key, tag, time, value in rows:
        last_tag, last_time, last_value = last_rows.get(key, (tag, time, value))
        state = states.get((key, tag))
        if tag != last_tag:
            switch_count += 1
            collision_count += time == last_time and value != last_value
            if state:
                return_count += 1
                merged_variation += abs(value - last_value)
                split_variation += abs(value - state.last_value)
        if state:
            state.start, state.end, state.last_value = min(state.start, time), max(state.end, time), value
        elif len(states) < _MAX_TAG_COUNT:
            states[key, tag] = _TagState(time, time, value)
        else:
            return TagKind.REMARK
        last_rows[key] = tag, time, value
        row_count += 1
    if not switch_count:
        return TagKind.CONSTANT
    is_alternating = (
        switch_count / row_count >= _MIN_SWITCH_FRACTION
        and return_count / switch_count >= _MIN_RETURN_FRACTION
    )
    if is_alternating and (is_node_heading or collision_count / switch_count >= _MIN_COLLISION_FRACTION):
        return TagKind.IDENTITY
    if not return_count and _has_overlap(states):
        return TagKind.IDENTITY
    is_rougher_merged = (
        return_count >= _MIN_RETURN_COUNT and merged_variation > _MIN_MERGED_VARIATION_RATIO * split_variation
    )
    return TagKind.AMBIGUOUS if is_alternating and is_rougher_merged else TagKind.REMARK


def _has_overlap(states: dict[tuple[tuple[str, ...], str], _TagState]) -> bool:
    """Return whether the time ranges of two tags of one series overlap."""
    ends: dict[tuple[str, ...], float] = {}
    for (key, _), state in sorted(states.items(), key=lambda item: item[1].start):
        if state.start < min(state.end, ends.get(key, -math.inf)):
            return True
        ends[key] = max(state.end, ends.get(key, -math.inf))
    return False

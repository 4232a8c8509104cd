"""Decode errors and their causes."""

from typing import Literal

DropCause = Literal[
    "unknown_topic",
    "too_large",
    "too_deep",
    "malformed",
    "bad_name",
    "ambiguous",
    "no_node",
    "no_values",
    "not_listed",
    "ignored",
    "repeated",
    "bad_time",
    "retained",
    "cached",
]


class DecodeError(Exception):
    """`cause` is the label of a drop counter, and `reason` is printable and safe to log.

    `count` is the number of values dropped. A message or record that cannot be parsed counts as one.
    """

    def __init__(self, cause: DropCause, reason: str, count: int = 1) -> None:
        super().__init__(reason)
        self.cause = cause
        self.count = count


def merge_errors(errors: list[DecodeError], prefix: str = "") -> list[DecodeError]:
    """Return one error for each cause, with `prefix` before the first reason, and the total count."""
    merged: dict[DropCause, DecodeError] = {}
    for error in errors:
        if error.cause not in merged:
            merged[error.cause] = DecodeError(error.cause, f"{prefix}{error}", 0)
        merged[error.cause].count += error.count
    return list(merged.values())

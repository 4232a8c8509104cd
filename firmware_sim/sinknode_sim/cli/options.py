"""Parameter types that `replay` and `demo` share."""

import math

import click


def parse_speed(text: str | float) -> float:
    """Return a positive factor of real time; infinity for "max"."""
    try:
        factor = math.inf if text == "max" else float(text)
    except ValueError:
        factor = 0.0
    if not factor > 0:
        raise ValueError(f"expected a number above 0 or 'max', got {text!r}")
    return factor


SPEED = click.types.FuncParamType(parse_speed)

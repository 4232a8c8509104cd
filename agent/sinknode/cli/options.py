"""Options and parameter types that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sinknode.times import parse_duration

Command = Callable[..., Any]


class ParsedType(click.types.FuncParamType[Any, Any]):
    """A parameter type that `parse` converts and that the help shows as `name`."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        super().__init__(parse)
        self.name = name


DURATION = ParsedType("duration", parse_duration)
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, allow_dash=True, path_type=Path)

period_option = click.option(
    "--period", type=DURATION, help="Slot length, such as 30s or 5m. Inferred from the readings by default."
)
lag_option = click.option(
    "--lag",
    type=click.IntRange(min=0),
    help="Slots until a value is final. By default 2, or fewer where that would be over 10 minutes.",
)
models_option = click.option(
    "--models",
    "models_dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A model directory to use in place of the bundled one.",
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=1,
    show_default=True,
    # scikit-learn takes 32-bit seeds, and some callers add an offset.
    callback=lambda _context, _parameter, seed: seed % (2**31 + 1),
    help="Seeds every random choice.",
)
# Eager, so that it is known by the time --locations is read.
decimal_option = click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    is_eager=True,
    help="The decimal mark, if 1,234 is ambiguous.",
)

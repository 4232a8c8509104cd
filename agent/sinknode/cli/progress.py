"""The progress bar of every command."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click._termui_impl import ProgressBar

_MAX_REDRAW_COUNT = 1000


def create_progress_bar[Item = int](
    label: str, length: int, items: Iterable[Item] | None = None
) -> ProgressBar[Item]:
    """Return a bar of `length` steps on stderr, hidden unless stderr is a terminal.

    Enter it as a context manager, then iterate over it (with `items`) or call its `update(step_count)`.
    """
    return click.progressbar(
        items,
        length,
        label,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
        update_min_steps=max(1, length // _MAX_REDRAW_COUNT),
    )

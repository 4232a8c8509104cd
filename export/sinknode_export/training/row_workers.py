"""Generates training rows in worker processes, which import no torch."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

from sinknode_export.datasets.healthy_site import HealthySite
from sinknode_export.training.streams import Row, generate_row

_worker_sites: list[HealthySite] = []


@contextmanager
def generate_rows(
    seeds: list[tuple[int, int]], sites: list[HealthySite], slot_count: int, real_fraction: float
) -> Iterator[Iterator[Row]]:
    """Start the workers, and yield an iterator over the row of each seed, in order."""
    worker_count = max((os.cpu_count() or 1) - 2, 2)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(worker_count, context, _set_worker_sites, (sites,)) as executor:
        yield executor.map(partial(_generate_worker_row, slot_count, real_fraction), seeds)


def _set_worker_sites(sites: list[HealthySite]) -> None:
    _worker_sites[:] = sites


def _generate_worker_row(slot_count: int, real_fraction: float, seed: tuple[int, int]) -> Row:
    return generate_row(seed, _worker_sites, slot_count, real_fraction)

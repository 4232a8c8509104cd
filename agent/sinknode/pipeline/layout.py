"""Decides which series are processed together: nodes form shards, and a shard's blocks are packed in rows."""

from collections import defaultdict

import numpy as np

from sinknode.types import IndexArray, Locations

MAX_SHARD_NODES = 64
MAX_ROW_COLUMNS = 64
"""Peer operators grow with the square of a row's length, so the cost of a site is linear in its series."""
_MIN_ROW_COLUMNS = 2
"""A matrix product with one column rounds differently, which would make results depend on the batching."""
EMPTY_CELL = -1


def assign_regions(locations: Locations) -> dict[str, int]:
    """Return a region for each located node, by bisecting the locations until each part fits a shard."""
    pending, regions = [sorted(locations)], []
    while pending:
        nodes = pending.pop()
        shard_count = -(-len(nodes) // MAX_SHARD_NODES)
        if shard_count <= 1:
            regions.append(nodes)
            continue
        coordinates = np.array([locations[node] for node in nodes])
        order = np.argsort(coordinates[:, np.ptp(coordinates, axis=0).argmax()], kind="stable")
        split_index = len(nodes) * (shard_count // 2) // shard_count
        pending += [[nodes[index] for index in half] for half in (order[:split_index], order[split_index:])]
    return {node: region for region, nodes in enumerate(regions) for node in nodes}


def pack_rows(block_keys: dict[int, str]) -> IndexArray:
    """Return a (rows, columns) grid of the series indices in `block_keys`, padded with EMPTY_CELL.

    Series with one key stay in one row, as far as MAX_ROW_COLUMNS allows. The padding is minimised.
    """
    by_key: defaultdict[str, list[int]] = defaultdict(list)
    for index, key in block_keys.items():
        by_key[key].append(index)
    blocks = [
        indices[start : start + MAX_ROW_COLUMNS]
        for indices in by_key.values()
        for start in range(0, len(indices), MAX_ROW_COLUMNS)
    ]
    blocks.sort(key=len, reverse=True)
    min_width = max(len(blocks[0]), _MIN_ROW_COLUMNS)
    widths = range(min(max(len(block_keys), min_width), MAX_ROW_COLUMNS), min_width - 1, -1)
    return min((_pack_first_fit(blocks, width) for width in widths), key=np.size)


def _pack_first_fit(blocks: list[list[int]], width: int) -> IndexArray:
    rows: list[list[int]] = []
    open_rows: list[list[int]] = []
    for block in blocks:
        row = next((row for row in open_rows if len(row) + len(block) <= width), None)
        if row is None:
            row = []
            rows.append(row)
            open_rows.append(row)
        row += block
        if len(row) == width:
            open_rows.remove(row)
    return np.array([row + [EMPTY_CELL] * (width - len(row)) for row in rows], np.intp)

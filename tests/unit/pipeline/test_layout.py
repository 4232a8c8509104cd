import numpy as np
import pytest

from sinknode.pipeline.layout import EMPTY_CELL, MAX_ROW_COLUMNS, assign_regions, pack_rows


@pytest.mark.parametrize("seed", range(10))
def test_pack_rows_holds_each_series_once_and_keeps_blocks_in_one_row(seed):
    rng = np.random.default_rng(seed)
    keys = rng.permutation(
        [str(key) for key in range(rng.integers(1, 12)) for _ in range(rng.integers(1, 65))]
    )
    cells = pack_rows(dict(enumerate(keys.tolist())))
    assert sorted(cells[cells != EMPTY_CELL]) == list(range(len(keys)))
    assert cells.shape[1] <= MAX_ROW_COLUMNS
    assert cells.size < 2 * len(keys)
    for key in set(keys):
        assert np.isin(cells, np.flatnonzero(keys == key)).any(axis=1).sum() == 1


def test_pack_rows_splits_a_block_that_is_longer_than_a_row():
    assert pack_rows(dict.fromkeys(range(128), "pm25")).shape == (2, 64)


def test_assign_regions_groups_nearby_nodes():
    locations = {f"{x},{y}": (float(x), float(y)) for x in range(32) for y in range(32)}
    regions = assign_regions(locations)
    coordinates = np.array(
        [[locations[node] for node in regions if regions[node] == index] for index in range(16)]
    )
    assert coordinates.shape == (16, 64, 2)
    assert np.ptp(coordinates, axis=1).max() == 7

import numpy as np
import pytest

from sinknode.pipeline.symmetric import pack_symmetric, unpack_symmetric


@pytest.mark.parametrize("size", [1, 2, 3, 52, 64])
def test_symmetric_matrices_round_trip_through_their_triangles(size):
    values = np.random.default_rng(size).normal(size=(3, 2, size, size))
    triangles = pack_symmetric(values + values.mT)
    assert triangles.shape == (3, 2, size * (size + 1) // 2)
    np.testing.assert_array_equal(unpack_symmetric(triangles), values + values.mT)

"""Stores symmetric matrices as their lower triangles, in about half the memory."""

import math
from functools import cache

import numpy as np

from sinknode.types import IndexArray


def pack_symmetric(matrices: np.ndarray) -> np.ndarray:
    """(..., size, size) -> (..., size * (size + 1) / 2)."""
    return matrices[..., np.tri(matrices.shape[-1], dtype=np.bool_)]


def unpack_symmetric(triangles: np.ndarray) -> np.ndarray:
    return np.asarray(triangles.take(_get_triangle_indices(math.isqrt(2 * triangles.shape[-1])), axis=-1))


@cache
def _get_triangle_indices(size: int) -> IndexArray:
    """Return the index in the packed triangle of each element of a matrix."""
    rows, columns = np.indices((size, size))
    larger = np.maximum(rows, columns)
    return np.asarray(larger * (larger + 1) // 2 + np.minimum(rows, columns))

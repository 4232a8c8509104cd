"""Type aliases shared by all packages."""

import numpy as np
from numpy.typing import NDArray

Float64Array = NDArray[np.float64]
Float32Array = NDArray[np.float32]
BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.intp]

Locations = dict[str, tuple[float, float]]
"""Planar (x, y) coordinates by node name."""

"""The values that loggers and sensor buses report in place of a reading."""

import numpy as np

from sinknode.types import BoolArray, Float64Array

LOGGER_ERROR_CODES = (-99999, -9999.9, -9999, -7999, -6999, -999.99, -999.9, -999, -888.88, 6999, 7999)
"""Campbell's overflow codes, HOBO's sensor error, and the customary fill values of archives."""
_AMBIGUOUS_CODES = (-32768, -127, 3276.7, 6553.5, 9999, 32767, 65535, 99999, 2**32 - 1)
"""These can also be true readings: 9999 is a visibility, and -127 a signal strength."""
_ALL_CODES = np.array(LOGGER_ERROR_CODES + _AMBIGUOUS_CODES)
_MAX_NEGATIVE_CODE, _MIN_POSITIVE_CODE = _ALL_CODES[_ALL_CODES < 0].max(), _ALL_CODES[_ALL_CODES > 0].min()


def get_error_code_mask(readings: Float64Array) -> BoolArray:
    """`np.isin` is slow, so it gets only the readings that are as far from zero as a code."""
    mask: BoolArray = (readings <= _MAX_NEGATIVE_CODE) | (readings >= _MIN_POSITIVE_CODE)
    if mask.any():
        mask[mask.nonzero()] = np.isin(readings[mask], _ALL_CODES)
    return mask

"""Encodes a sequence as its distinct elements and an index array."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from sinknode.types import IndexArray


def factorize[Key](keys: Sequence[Key]) -> tuple[list[Key], IndexArray]:
    """Return the distinct `keys` in order of appearance, and the index of each key among them."""
    indices: dict[Key, int] = defaultdict(count().__next__)
    key_indices = np.fromiter(map(indices.__getitem__, keys), np.intp, len(keys))
    return list(indices), key_indices

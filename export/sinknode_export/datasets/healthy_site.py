"""A site without sensor faults, from which training streams are sampled."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from sinknode.types import Float64Array


class Behavior(IntEnum):
    """The dynamics of a healthy signal, which determine the faults that can be distinguished from it."""

    SMOOTH = 0
    BURSTY = 1
    SWITCHING = 2


@dataclass(frozen=True)
class Block:
    """Series that are each other's peers: one quantity, with any twin channels."""

    values: Float64Array
    """(slots, series), NaN where absent."""
    nodes: NDArray[np.intp]
    """The node index of each series."""
    behaviors: NDArray[np.int_]
    is_named: bool = True
    """Whether the agent can infer the signal's kind from the quantity's name."""


@dataclass(frozen=True)
class HealthySite:
    period_seconds: float
    blocks: list[Block]
    coordinates: Float64Array
    """(nodes, 2), NaN where unknown."""
    weight: float = 1.0
    """The relative frequency with which streams are sampled from it."""

    @property
    def slot_count(self) -> int:
        return len(self.blocks[0].values)

    @property
    def node_count(self) -> int:
        return len(self.coordinates)

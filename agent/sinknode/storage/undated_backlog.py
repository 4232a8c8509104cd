"""Readings without a timestamp that were queued at the broker. Only their order is known."""

from collections.abc import Iterator

from sinknode.records import Reading


class UndatedBacklog:
    """Holds the newest reading for each node and set of quantities, up to `max_count` of them."""

    def __init__(self, max_count: int) -> None:
        self._free_count = max_count
        self._nodes: dict[tuple[str, str], dict[frozenset[str], Reading]] = {}

    def __iter__(self) -> Iterator[Reading]:
        return (reading for readings in self._nodes.values() for reading in readings.values())

    def add_reading(self, reading: Reading) -> Reading | None:
        """Return the reading that this one supersedes, or this one if the backlog is full."""
        node_key, quantities = (reading.source, reading.node), frozenset(reading.values)
        previous = self._nodes.get(node_key, {}).pop(quantities, None)
        if previous is None:
            if not self._free_count:
                return reading
            self._free_count -= 1
        self._nodes.setdefault(node_key, {})[quantities] = reading
        return previous

    def pop_readings(self, source: str | None = None, node: str | None = None) -> list[Reading]:
        """Remove and return the readings of one node, of one source, or all."""
        if source is not None and node is not None:
            keys = [(source, node)]
        else:
            keys = [key for key in self._nodes if source in (None, key[0])]
        readings = [reading for key in keys for reading in self._nodes.pop(key, {}).values()]
        self._free_count += len(readings)
        return readings

"""Detects repeated radio frames, and a bridge resending its cache."""

import msgspec

from sinknode.bounded_dict import BoundedDict
from sinknode.records import Reading

# Zigbee2MQTT resends right after it starts, and 30 s after Home Assistant does.
RESEND_WINDOW_SECONDS = 60.0
_MAX_NODE_COUNT = 10_000

# Values are compared as JSON, because NaN does not equal itself.
_encode_values = msgspec.json.Encoder(order="sorted").encode


class ResendFilter:
    """Stores the time and hash of the last reading of each node of one source."""

    def __init__(self) -> None:
        self._last: BoundedDict[str, tuple[float, int]] = BoundedDict(_MAX_NODE_COUNT)
        self._announced_at = float("-inf")

    def expect_resend(self, now: float) -> None:
        self._announced_at = now

    def is_resent(self, reading: Reading) -> bool:
        """Return whether an undated reading comes from the cache. One with changed values does not."""
        if not 0 <= reading.time - self._announced_at <= RESEND_WINDOW_SECONDS:
            return False
        digest = hash(_encode_values(reading.values))
        return self._last.setdefault(reading.node, (reading.time, digest))[1] == digest

    def is_repeat(self, reading: Reading, window_seconds: float) -> bool:
        last, digest = self._last.get(reading.node), hash(_encode_values(reading.values))
        if last and last[1] == digest and abs(reading.time - last[0]) <= window_seconds:
            return True
        self._last[reading.node] = reading.time, digest
        return False

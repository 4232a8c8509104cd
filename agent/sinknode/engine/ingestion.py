"""Validates input and passes it through the data clock to the router.

A regular reading, one of known series that arrives in time order, is only buffered. The groups catch up with
the clock, many slots at a time, before any other input. So the outputs do not depend on the batching.
"""

import math
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from sinknode.engine import drops
from sinknode.engine.clock import (
    MAX_CONFIRMATION_VALUE_COUNT,
    MAX_ORDINARY_GAP_FACTOR,
    MAX_OUTAGE_SECONDS,
    MAX_TIME,
    MIN_TIME,
)
from sinknode.engine.pending_nodes import PendingNodeBuffer
from sinknode.engine.router import Router
from sinknode.engine.scheduler import Scheduler
from sinknode.engine.settings import Settings
from sinknode.engine.state import EngineState
from sinknode.records import Availability, LateReading, Output, Reading, ReadingBatch

_MISDATED_SECONDS = 3600.0  # a reading this far ahead of the others is more than out of order
_MIN_STORED_RUN_VALUES, _MAX_SCALAR_VALUES = 256, 4096
_SCALAR_GROWTH_FACTOR = 4


class Ingestor:
    """After exhausting the result of any method, the caller must let the scheduler catch up."""

    def __init__(self, settings: Settings, state: EngineState, router: Router, scheduler: Scheduler) -> None:
        self._settings, self._is_wall_clock = settings, settings.clock == "wall"
        self._state, self._clock, self._router, self._scheduler = state, state.clock, router, scheduler

    def accept_reading(self, reading: Reading) -> Iterable[Output]:
        if not reading.values:
            return ()
        if not MIN_TIME <= reading.time <= MAX_TIME:
            self._router.drop_counts[drops.IMPOSSIBLE_TIME] += len(reading.values)
            return ()
        if not math.isfinite(sum(reading.values.values())):
            values = {
                name: value if math.isfinite(value) else math.nan for name, value in reading.values.items()
            }
            reading = msgspec.structs.replace(reading, values=values)
        clock = self._clock
        if self._is_wall_clock:
            return () if self._router.store_regular_reading(reading) else self._route_reading(reading)
        if reading.time <= clock.now or (
            not clock.held_readings and reading.time <= clock.now + clock.stride
        ):
            return self._advance_to_reading(reading)
        return self._hold_reading(reading)

    def accept_notice(self, notice: Availability) -> Iterator[Output]:
        yield from self._scheduler.catch_up()
        if not self._is_wall_clock:
            # A notice is dated by its arrival, which in a replay is far from the readings' times.
            held_readings = self._clock.held_readings
            newest_time = held_readings[-1].time if held_readings else self._clock.now
            if not 0 <= notice.time - newest_time <= _MISDATED_SECONDS:
                notice = msgspec.structs.replace(notice, time=newest_time)
        for group in self._router.groups:
            if group.state.source == notice.source and (
                notice.node is None or notice.node in group.registry.entries
            ):
                yield from group.receive_availability(notice)

    def accept_batch(self, batch: ReadingBatch) -> Iterator[Output]:
        """Do `accept_reading` for each reading of `batch`, buffering runs of regular ones as columns."""
        times = batch.times
        with np.errstate(invalid="ignore"):
            steps = np.diff(times)
        timestamp_ends = np.append(np.flatnonzero(steps != 0) + 1, len(batch))
        is_regular_step = (steps >= 0) & (steps <= MAX_OUTAGE_SECONDS) & (times[1:] <= MAX_TIME)
        run_ends = np.append(np.flatnonzero(~is_regular_step) + 1, len(batch))
        position, scalar_count = 0, 1
        while position < len(batch):
            run = batch[position : run_ends[run_ends.searchsorted(position, "right")]]
            if self._can_store_run(run):
                # The run confirms every jump, except in its last values.
                while self._clock.held_readings:
                    yield from self._advance_to_reading(self._clock.pop_reading())
                stop_time = min(run.times[-MAX_CONFIRMATION_VALUE_COUNT], self._state.sweep_time)
                stored_count = self._store_run(run[: run.times.searchsorted(stop_time)])
                position += stored_count
                if stored_count >= _MIN_STORED_RUN_VALUES or times[position] >= stop_time:
                    scalar_count = 1
            # What ended the run is taken reading by reading, in growing parts while runs stay short.
            stop = int(timestamp_ends[timestamp_ends.searchsorted(min(position + scalar_count, len(batch)))])
            for reading in batch[position:stop].iter_readings():
                yield from self.accept_reading(reading)
            position, scalar_count = stop, min(_SCALAR_GROWTH_FACTOR * scalar_count, _MAX_SCALAR_VALUES)

    def release_held_readings(self) -> Iterator[Output]:
        """At the end of the input, route the held readings up to one that would cause a false outage."""
        clock, router = self._clock, self._router
        while clock.held_readings:
            reading = clock.held_readings[0]
            source = self._settings.get_source(reading.source)
            location = router.nodes.get((reading.source, reading.node))
            max_jump = max(
                _MISDATED_SECONDS,
                MAX_ORDINARY_GAP_FACTOR * (location[0].period if location else clock.stride),
                min(source.heartbeat, MAX_OUTAGE_SECONDS) if source.on_change else 0,
            )
            if router.groups and reading.time - clock.now > max_jump:
                return
            yield from self._advance_to_reading(clock.pop_reading())

    def flush_held_readings(self) -> list[Output]:
        """Output the held readings without moving the clock to them."""
        clock, router = self._clock, self._router
        outputs: list[Output] = []
        buffer = PendingNodeBuffer()
        while clock.held_readings:
            reading = clock.pop_reading()
            if clock.is_implausible_jump(reading.time - clock.now):
                outputs.append(self._reject_early_reading(reading))
            else:
                buffer.add_reading(reading, self._router.drop_counts)
        for key, node in buffer.nodes.items():
            if key in router.nodes:
                outputs += router.build_unchecked_slots(node.get_values(), router.nodes[key][0].period)
            else:
                outputs += router.flush_pending_nodes([node])
        return outputs

    def _advance_to_reading(self, reading: Reading) -> Iterable[Output]:
        """Move the data clock to `reading`, and route it."""
        clock, time = self._clock, reading.time
        if clock.is_implausible_jump(time - clock.now):
            return [
                *self._scheduler.catch_up(),
                *self._scheduler.step_clock(time),
                *self._route_reading(reading),
            ]
        if clock.now <= time:
            clock.now = time
            if time < self._state.sweep_time and self._router.store_regular_reading(reading):
                return ()
        return self._route_reading(reading)

    def _hold_reading(self, reading: Reading) -> Iterator[Output]:
        """Take a reading that the data clock may not advance to yet."""
        clock, router = self._clock, self._router
        for early_reading in clock.take_overtaken_readings(reading.time):
            max_lead = max(_MISDATED_SECONDS, MAX_ORDINARY_GAP_FACTOR * clock.stride)
            if early_reading.time - reading.time > max_lead:
                yield from self._scheduler.catch_up()
                yield self._reject_early_reading(early_reading)
            else:
                yield from self._route_reading(early_reading)
        clock.hold_reading(reading)
        while clock.can_release_reading(
            len(router.nodes) or len(router.pending.nodes), router.series_count or len(router.pending.nodes)
        ):
            yield from self._advance_to_reading(clock.pop_reading())

    def _route_reading(self, reading: Reading) -> Iterator[Output]:
        yield from self._scheduler.catch_up()
        router, now, series_count = self._router, self._clock.now, self._router.series_count
        yield from router.route_reading(reading, now, self._state.downtime_end)
        has_new_series = router.series_count > series_count
        self._scheduler.schedule_sweep(
            now if now > -math.inf else reading.time, has_new_series=has_new_series
        )

    def _reject_early_reading(self, reading: Reading) -> LateReading:
        self._router.drop_counts[drops.AHEAD_OF_OTHER_NODES] += len(reading.values)
        return LateReading(reading)

    def _can_store_run(self, run: ReadingBatch) -> bool:
        """Return whether `run`, whose times ascend, continues the data clock and can confirm its jumps."""
        clock = self._clock
        newest_time = clock.held_readings[-1].time if clock.held_readings else clock.now
        is_long = (
            len(run) > MAX_CONFIRMATION_VALUE_COUNT
            and run.times[0] < run.times[-MAX_CONFIRMATION_VALUE_COUNT]
        )
        return not self._is_wall_clock and is_long and 0 <= run.times[0] - newest_time <= MAX_OUTAGE_SECONDS

    def _store_run(self, run: ReadingBatch) -> int:
        """Buffer the leading regular readings of `run`, and return their value count."""
        stored_count = self._router.store_regular_values(run) if len(run) else 0
        if stored_count:
            self._clock.now = float(run.times[stored_count - 1])
        return stored_count

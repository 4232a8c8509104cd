"""Infers a node's period from the times of its readings, and chooses the slot length that carries it.

Each gap is modelled as a whole number of periods, geometric because of loss, plus Laplace jitter. Periods
are compared by likelihood, so a lossy node at 30 s is distinguished from a lossless one at 60 s as soon as
its gaps allow.
"""

import math
import statistics
from collections.abc import Collection, Iterable
from itertools import pairwise

import numpy as np

from sinknode.engine.settings import MAX_PERIOD_SECONDS, MIN_PERIOD_SECONDS
from sinknode.types import Float64Array

BURST_SECONDS = 0.5
"""Readings less far apart than this are one wake-up, such as repeated radio frames."""
_MAX_BURST_READING_COUNT = 15
_MIN_GAP_COUNT, _MAX_GAP_COUNT = 3, 24
_DECISIVE_LOG_ODDS, _KNOWN_LOG_PRIOR, _ROUND_LOG_PRIOR = math.log(1000), math.log(30), math.log(5)
_SAME_CADENCE_LOG_RATIO = math.log(1.12)
_MAX_EXACT_JITTER, _EXACT_SNAP_LOG_RATIO = 0.005, math.log(1.01)
_MAX_PEER_PERIOD_RATIO, _MAX_SLOWER_NODE_RATIO = 1.05, 2
_MAX_ODD_PERIOD_COUNT, _SMALL_SITE_NODE_COUNT = 2, 32
_ROUND_PERIODS = (
    *(0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30),
    *(60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24, 168)),
)
_TRIAL_FACTORS = np.geomspace(1 / 8, 1.3, 120)  # times the median gap
_MIN_JITTER_FRACTION = 0.02  # of the shortest gap
_REPEAT_GAP_DIVISOR, _OUTAGE_GAP_FACTOR = 12, 20  # of the median gap
# A period is observed if this many gaps, and this fraction of all gaps, are within the tolerance of it.
_MIN_OBSERVED_GAP_COUNT, _MIN_OBSERVED_GAP_FRACTION, _OBSERVED_GAP_TOLERANCE = 4, 0.25, 0.25
_MIN_KNOWN_PERIOD_RATIO, _MAX_KNOWN_PERIOD_RATIO = 0.25, 1.5  # to the short gap from which it is guessed
# An exact period is rounded to whole seconds within these seconds and within the period over this divisor.
_MAX_ROUNDING_SECONDS, _ROUNDING_DIVISOR = 0.02, 1000
_MIN_WHOLE_PERIOD_SECONDS, _MAX_WHOLE_PERIOD_SECONDS = 5, 100  # a period with jitter is rounded between these


def get_wakeup_times(times: Iterable[float], min_gap: float) -> list[float]:
    """Return the sorted `times`, without those that follow the previous one by less than `min_gap`."""
    return [time for previous, time in pairwise([-math.inf, *sorted(times)]) if time - previous >= min_gap]


def compute_gaps(sorted_times: Iterable[float]) -> list[float]:
    return [later - earlier for earlier, later in pairwise(sorted_times)]


def infer_period(times: Collection[float], known_periods: Collection[float]) -> float | None:
    """Return the period, or None until `times` decide it. `known_periods` are the source's groups'."""
    gaps = _get_gaps(times)
    if len(gaps) < _MIN_GAP_COUNT:
        return None
    period, log_odds = _find_likeliest_period(gaps, known_periods)
    # Heavy jitter can favour a fraction of the period, but a real period also occurs as a single gap.
    observed_count = sum(abs(gap / period - 1) < _OBSERVED_GAP_TOLERANCE for gap in gaps)
    is_observed = observed_count >= max(_MIN_OBSERVED_GAP_COUNT, _MIN_OBSERVED_GAP_FRACTION * len(gaps))
    if log_odds >= _DECISIVE_LOG_ODDS and (is_observed or period in known_periods):
        return snap_period(period, gaps, known_periods)
    return guess_period(times, known_periods) if len(gaps) >= _MAX_GAP_COUNT else None


def guess_period(times: Collection[float], known_periods: Collection[float]) -> float:
    """Return the period of a node that can no longer stay pending, from its shorter gaps."""
    gaps = _get_gaps(times) or _get_gaps(times, MIN_PERIOD_SECONDS / 2) or [min(known_periods, default=1.0)]
    short_gap = sorted(gaps)[len(gaps) // 3]  # loss only lengthens gaps
    min_period, max_period = _MIN_KNOWN_PERIOD_RATIO * short_gap, _MAX_KNOWN_PERIOD_RATIO * short_gap
    candidates = [period for period in known_periods if min_period < period < max_period]
    if candidates:
        return snap_period(_find_nearest(short_gap, candidates), gaps, known_periods)
    exact_period = _find_exact_period(short_gap, gaps)
    return snap_period(exact_period or _find_nearest(short_gap, _ROUND_PERIODS), gaps, known_periods)


def snap_period(estimate: float, gaps: list[float], known_periods: Collection[float]) -> float:
    """Return the exact period if `gaps` have no jitter, else a known or round one near `estimate`."""
    if exact_period := _find_exact_period(estimate, gaps):
        max_change = min(_MAX_ROUNDING_SECONDS, exact_period / _ROUNDING_DIVISOR)
        if abs(exact_period - round(exact_period)) < max_change:
            return float(round(exact_period))
        estimate, tolerances, digit_count = exact_period, (_EXACT_SNAP_LOG_RATIO,) * 2, 3
    else:
        tolerances, digit_count = (_SAME_CADENCE_LOG_RATIO, _SAME_CADENCE_LOG_RATIO / 2), 2
    for candidates, tolerance in zip((known_periods, _ROUND_PERIODS), tolerances, strict=True):
        if (
            candidates
            and _get_log_ratio(estimate, nearest := _find_nearest(estimate, candidates)) < tolerance
        ):
            return nearest
    if not exact_period and _MIN_WHOLE_PERIOD_SECONDS < estimate < _MAX_WHOLE_PERIOD_SECONDS:
        return float(round(estimate))
    return min(max(float(f"{estimate:.{digit_count}g}"), MIN_PERIOD_SECONDS), MAX_PERIOD_SECONDS)


def choose_slot_length(period: float, known_periods: Collection[float], site_node_count: int) -> float:
    """Return the period of the group for a node with `period`. It is never longer, so no readings merge.

    Each group costs a pipeline call per slot, so on a large site only a few odd periods get their own.
    """
    if period in known_periods or period in _ROUND_PERIODS:
        return period
    faster_period = max((known for known in known_periods if known < period), default=0.0)
    if period <= _MAX_PEER_PERIOD_RATIO * faster_period:
        return faster_period
    odd_period_count = sum(known not in _ROUND_PERIODS for known in known_periods)
    if site_node_count <= _SMALL_SITE_NODE_COUNT or odd_period_count < _MAX_ODD_PERIOD_COUNT:
        return period
    if period <= _MAX_SLOWER_NODE_RATIO * faster_period:
        return faster_period
    return float(max(candidate for candidate in _ROUND_PERIODS if candidate < period))


def _get_gaps(times: Collection[float], min_gap: float = BURST_SECONDS) -> list[float]:
    """Return the gaps between wake-ups, without repeats and outages, which say nothing about the period."""
    wakeup_times = get_wakeup_times(times, min_gap)
    if len(times) > _MAX_BURST_READING_COUNT * len(wakeup_times):
        # These are not repeated frames: the period itself is shorter than a burst.
        wakeup_times = get_wakeup_times(times, MIN_PERIOD_SECONDS / 2)
    if len(wakeup_times) < 2:
        return []
    median_gap = statistics.median_high(compute_gaps(wakeup_times))
    gaps = compute_gaps(get_wakeup_times(wakeup_times, median_gap / _REPEAT_GAP_DIVISOR))
    return [gap for gap in gaps if gap <= median_gap * _OUTAGE_GAP_FACTOR]


def _find_exact_period(estimate: float, gaps: list[float]) -> float | None:
    """Return the period near `estimate` of which every gap is a multiple, if there is one."""
    counts = [max(round(gap / estimate), 1) for gap in gaps]
    period = sum(gaps) / sum(counts)
    max_error = max(abs(gap - count * period) for gap, count in zip(gaps, counts, strict=True))
    is_exact = len(gaps) > 1 and max_error <= _MAX_EXACT_JITTER * period
    return period if is_exact and MIN_PERIOD_SECONDS <= period <= MAX_PERIOD_SECONDS else None


def _find_likeliest_period(gaps: list[float], known_periods: Collection[float]) -> tuple[float, float]:
    """Return the likeliest period, and its log odds against the likeliest one of another cadence."""
    trials = statistics.median_high(gaps) * _TRIAL_FACTORS
    round_periods = [period for period in _ROUND_PERIODS if trials[0] <= period <= trials[-1]]
    periods = np.concatenate([trials, round_periods, list(known_periods)])
    scores = _compute_log_likelihood(np.array(gaps), periods, min_jitter=_MIN_JITTER_FRACTION * min(gaps))
    scores[len(trials) :] += [_ROUND_LOG_PRIOR] * len(round_periods) + [_KNOWN_LOG_PRIOR] * len(known_periods)
    best = scores.argmax()
    is_other_cadence = np.abs(np.log(periods / periods[best])) > _SAME_CADENCE_LOG_RATIO
    return float(periods[best]), float(scores[best] - scores[is_other_cadence].max())


def _compute_log_likelihood(gaps: Float64Array, periods: Float64Array, min_jitter: float) -> Float64Array:
    ratios = gaps / periods[:, None]
    counts = np.maximum(np.rint(ratios), 1)
    error = np.abs(gaps - counts * periods[:, None]).mean(axis=1)
    jitter = np.maximum(error, min_jitter)
    mean_count = counts.mean(axis=1)
    loss = np.maximum(1 - 1 / mean_count, 1e-9)
    per_gap: Float64Array = (mean_count - 1) * np.log(loss) - np.log(mean_count * jitter) - error / jitter
    return len(gaps) * per_gap


def _find_nearest(period: float, candidates: Iterable[float]) -> float:
    return float(min(candidates, key=lambda candidate: _get_log_ratio(period, candidate)))


def _get_log_ratio(first: float, second: float) -> float:
    return abs(math.log(first / second))

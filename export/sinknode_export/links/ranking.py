"""Orders each source's targets, and writes the result as text and as a table."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sinknode.names import escape_formula
from sinknode.types import IndexArray
from sinknode_export.links.prediction import LinkPrediction
from sinknode_export.links.table import RankOrder
from sinknode_export.tables import write_csv

# "Lowest" comes first, as in "delivery time" and "loss probability".
_ORDER_PATTERNS: dict[RankOrder, re.Pattern[str]] = {
    "lowest": re.compile(r"latency|delay|jitter|loss|error|cost|hops|\b(rtt?|etx|per|ber|response ?time)\b"),
    "highest": re.compile(r"throughput|bandwidth|quality|success|\b(rssi|snr|lqi|prr|pdr|probability)\b"),
}


def infer_rank_order(metric: str) -> RankOrder | None:
    """Return whether the highest or the lowest value is best, or None if the metric's name does not say."""
    words = re.sub(r"[\W_]+", " ", metric.lower())
    return next((order for order, pattern in _ORDER_PATTERNS.items() if pattern.search(words)), None)


def rank_targets(prediction: LinkPrediction, source: int, metric: int, order: RankOrder) -> IndexArray:
    """Return the target indices of `source` in `order`, with unknown values last."""
    values = prediction.values[source, :, metric]
    indices = np.argsort(-values if order == "highest" else values, kind="stable")
    return indices[indices != source] if prediction.links.mesh else indices


def format_top_targets(
    prediction: LinkPrediction, metric: int, order: RankOrder, count: int
) -> Iterator[str]:
    links = prediction.links
    yield f"Targets with the {order} {links.metrics[metric]} (~ marks a prediction)"
    for source, name in enumerate(links.sources):
        values, measured = prediction.values[source, :, metric], prediction.measured[source, :, metric]
        best = [
            f"{links.targets[target]} ({'' if measured[target] else '~'}{values[target]:.4g})"
            for target in rank_targets(prediction, source, metric, order)[:count]
            if math.isfinite(values[target])
        ]
        yield f"  {name}: {', '.join(best) or 'unknown'}"


def write_predictions(path: Path, prediction: LinkPrediction, metric: int, order: RankOrder) -> None:
    links = prediction.links
    targets = [escape_formula(target) for target in links.targets]
    column_names = [escape_formula(name + suffix) for name in links.metrics for suffix in ("", "_basis")]

    def iter_rows() -> Iterator[list[str]]:
        for source, name in enumerate(map(escape_formula, links.sources)):
            values, measured = prediction.values[source].tolist(), prediction.measured[source].tolist()
            for rank, target in enumerate(rank_targets(prediction, source, metric, order).tolist(), 1):
                cells = [
                    cell
                    for pair in map(_format_cells, values[target], measured[target], strict=True)
                    for cell in pair
                ]
                yield [name, targets[target], "" if math.isnan(values[target][metric]) else str(rank), *cells]

    write_csv(path, ["source", "target", f"rank_from_{order}", *column_names], iter_rows())


def _format_cells(value: float, measured: bool) -> tuple[str, str]:
    if math.isnan(value):
        return "", "unknown"
    return (repr(value), "measured") if measured else (f"{value:.6g}", "predicted")

"""Scores as a bar chart."""

from pathlib import Path

from matplotlib.figure import Figure

from sinknode.files import open_atomic
from sinknode_export.evaluation.evaluator import Scores
from sinknode_export.evaluation.report import label_scores


def plot_scores(path: Path, scores: dict[str, Scores]) -> None:
    """Write a PNG with a panel per figure and a bar per method. The first method is highlighted."""
    columns = [label_scores(values) for values in scores.values()]
    colors = ["#1f6fb2", *["#9aa5b1"] * (len(scores) - 1)]
    figure = Figure(figsize=(11, 2 + 1.2 * len(scores)), layout="constrained")
    for axes, label in zip(figure.subplots(3, 4, sharey=True).flat, columns[0], strict=True):
        axes.bar_label(
            axes.barh(list(scores), [column[label] for column in columns], color=colors), fmt=" %.3g"
        )
        axes.set_title(label, fontsize=9)
        axes.set(xticks=[], ylim=(len(scores) - 0.4, -0.6))
        axes.margins(x=0.3)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with open_atomic(path) as file:
        figure.savefig(file, format="png", dpi=90)

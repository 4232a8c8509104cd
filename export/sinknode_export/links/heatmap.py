"""Draws predicted links: one panel per metric, with a row per source and a column per target."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from sinknode.files import open_atomic
from sinknode_export.links.prediction import LinkPrediction

MAX_TICK_COUNT = 60
MAX_LABEL_LENGTH = 20
# A positive metric that spans more than this factor gets a logarithmic colour scale.
LOG_SCALE_RATIO = 100


def draw_heatmap(path: Path, prediction: LinkPrediction) -> None:
    links = prediction.links
    figure = Figure(figsize=(9, 7.5 * len(links.metrics)), layout="constrained")
    colormap = colormaps["viridis"].with_extremes(bad="lightgrey")
    for metric, axes in enumerate(figure.subplots(len(links.metrics), squeeze=False)[:, 0]):
        values = prediction.values[..., metric]
        is_logarithmic = 0 < np.nanmin(values) * LOG_SCALE_RATIO < np.nanmax(values)
        figure.colorbar(axes.imshow(values, colormap, LogNorm() if is_logarithmic else None, aspect="auto"))
        legend = "grey: unknown"
        if max(values.shape) <= MAX_TICK_COUNT:
            sources, targets = np.nonzero(prediction.measured[..., metric])
            axes.scatter(targets, sources, s=6, color="white", edgecolors="black", linewidths=0.3)
            legend += ", dots: measured"
        axes.set_title(f"{links.metrics[metric]} ({legend})", parse_math=False)
        axes.set(xlabel="target", ylabel="source")
        for axis, names, rotation in ((axes.xaxis, links.targets, 90), (axes.yaxis, links.sources, 0)):
            ticks = range(0, len(names), -(-len(names) // MAX_TICK_COUNT))
            labels = [names[tick][:MAX_LABEL_LENGTH] for tick in ticks]
            axis.set_ticks(ticks, labels, fontsize=7, rotation=rotation, parse_math=False)
    with open_atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:])

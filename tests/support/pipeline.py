"""Small sites for the pipeline's tests, and the bundled model's output for them."""

from dataclasses import replace

import numpy as np

from sinknode_export.evaluation.runner import build_pipeline_method
from sinknode_sim.site import SiteDataset
from support.bundled_models import load_bundled_models
from support.synthetic_lab import generate_lab_site


def make_room_site(slots=700, nodes=8, seed=0):
    """Return a site with temperature alone, and its grid. Node 0, which tests modify, loses no packet."""
    rng = np.random.default_rng(seed)
    site = generate_lab_site(rng, slots, nodes)
    grid = site.grids["temperature"]
    observed = np.flatnonzero(~np.isnan(grid[:, 0]))
    grid[:, 0] = np.interp(np.arange(slots), observed, grid[observed, 0]).round(2)
    return replace(site, grids={"temperature": grid}), grid


def make_lone_site(period, **series):
    """Return a site of one node, with one keyword argument of values for each quantity."""
    return SiteDataset(
        period, 0.0, ["lone"], {name: np.array(values, float)[:, None] for name, values in series.items()}
    )


def run_pipeline(site, lag=2):
    """Return the output, with arrays of (slots, nodes) for the site's first quantity."""
    output = build_pipeline_method(load_bundled_models(), lag)(site)
    return replace(
        output, **{name: getattr(output, name)[:, 0] for name in ("value", "margin", "altered", "suspect")}
    )


def select_messages(output, site, kind, state="open"):
    """Return each such message, with the number of slots that had ended when it was sent."""
    selected = [message for message in output.messages if (message.kind, message.state) == (kind, state)]
    return [(round((message.time.timestamp() - site.start) / site.period), message) for message in selected]

"""Features of injected faults: the training set of the bundled cause classifier.

The features are those that the pipeline computes, so they include its errors in a fault's start and end.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sinknode.incidents.cause_features import CAUSES
from sinknode.models import Models
from sinknode.types import Float32Array
from sinknode_export.classify.dataset import LabelledDataset
from sinknode_export.datasets.healthy_site import Behavior
from sinknode_export.datasets.synthetic import generate_site
from sinknode_export.evaluation.runner import build_pipeline_method
from sinknode_sim.injection.injector import Injector
from sinknode_sim.injection.matching import match_incidents
from sinknode_sim.signals import sample_log_uniform
from sinknode_sim.site import SiteDataset

EXAMPLE_COUNT, SEED = 5000, 1
SLOT_COUNT, WARMUP_SLOTS, NODE_COUNT = 1600, 200, 48
FAULTS_PER_NODE = 1.25


class _FeatureRecorder:
    """Replaces the cause classifier. The cause that it returns is the index of the recorded features."""

    def __init__(self) -> None:
        self.rows: list[Float32Array] = []

    def run(self, _output_names: None, inputs: dict[str, Float32Array]) -> tuple[list[int], list[float]]:
        self.rows.append(inputs["features"][0])
        return [len(self.rows) - 1], [0.0]


def generate_fault_examples(count: int = EXAMPLE_COUNT, seed: int = SEED) -> LabelledDataset:
    """Return `count` examples from generated sites. The bundled classifier uses the defaults."""
    rng = np.random.default_rng(seed)
    examples: list[tuple[Float32Array, str]] = []
    while len(examples) < count:
        examples += inject_fault_examples(_generate_smooth_site(rng), rng)
    features, causes = zip(*examples[:count], strict=True)
    return LabelledDataset(np.array(features, np.float64), np.array(causes))


def _generate_smooth_site(rng: np.random.Generator) -> SiteDataset:
    """Return a site without switching signals, in which most faults would be undetectable."""
    while True:
        site = generate_site(rng, SLOT_COUNT, NODE_COUNT, block_count=1, has_twins=False)
        [block] = site.blocks
        if (block.behaviors == Behavior.SMOOTH).all():
            return SiteDataset(site.period_seconds, 0, list(map(str, block.nodes)), {"value": block.values})


def inject_fault_examples(site: SiteDataset, rng: np.random.Generator) -> Iterator[tuple[Float32Array, str]]:
    """Inject faults into `site`, and yield the features and the true cause at each classification of one."""
    injector = Injector(site, rng, warmup_slots=WARMUP_SLOTS)
    for cause in rng.choice(CAUSES, round(FAULTS_PER_NODE * len(site.nodes))).tolist():
        min_slots, max_slots = (250, 1200) if cause == "drift" else (30, 400)
        injector.add_fault(cause, int(sample_log_uniform(rng, min_slots, max_slots)))
    models = Models.load()
    models.causes = recorder = _FeatureRecorder()
    messages = build_pipeline_method(models)(replace(site, grids=injector.reported)).messages
    row_indices: defaultdict[str, set[int]] = defaultdict(set)
    for message in messages:
        if message.cause:
            row_indices[message.id].add(int(message.cause))
    for match in match_incidents(injector.injections, messages, site).matches:
        for index in sorted(row_indices[match.message.id]) if match.message else ():
            yield recorder.rows[index], match.injection.cause

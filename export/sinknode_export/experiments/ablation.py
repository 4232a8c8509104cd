"""The model with each network replaced by its classical counterpart, on the same inputs."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from sinknode.models import BUNDLED_MODEL_DIRECTORY, PIPELINE_FILE, Models, read_files
from sinknode_export.evaluation.evaluator import Evaluator
from sinknode_export.evaluation.runner import Method, build_pipeline_method
from sinknode_export.networks.cleaner import CleanerOutput, get_cleaner_data
from sinknode_export.networks.completer import INTERPOLATED_CANDIDATE, CompleterOutput, compute_terms
from sinknode_export.networks.context import SlotContext
from sinknode_export.networks.detector import DetectorOutput, TrendDeviations, get_detector_data
from sinknode_export.networks.layers import apply_operator
from sinknode_export.networks.onnx_io import export_model, load_weights, replace_weights
from sinknode_export.networks.operators import AdmmState, admm_layer, ista_layer, soft_threshold
from sinknode_export.networks.peer_prediction import PeerPrediction

_ITERATION_COUNT = 8
_THRESHOLDS = (3.0, 6.0, 12.0)  # in units of each series' scale
_CERTAIN_LOGIT = 20


class Switch(nn.Module):
    """A network beside its counterpart, so that one export serves all variants. 0 selects the network."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        # The exporter merges initializers of equal value.
        self.network, self.threshold = network, nn.Parameter(2 + torch.rand(1, 1))

    def select_output(self, learnt: Tensor, classical: Tensor) -> Tensor:
        return torch.where(self.threshold > 0, classical, learnt)


class Ista(Switch):
    """ISTA with one fixed threshold. The network still supplies the features of the other two."""

    def forward(self, context: SlotContext) -> CleanerOutput:
        data = get_cleaner_data(context)
        low_rank = sparse = data * 0
        for _ in range(_ITERATION_COUNT):
            completed = data + (low_rank + sparse) * (1 - context.is_observed)
            low_rank, sparse = ista_layer(
                completed, low_rank, sparse, *_build_proximal_operators(context, self.threshold / 2)
            )
        logits, embedding, state = self.network(context)
        return CleanerOutput(self.select_output(logits, _convert_to_logits(sparse)), embedding, state)


class Admm(Switch):
    def forward(
        self, context: SlotContext, peers: PeerPrediction, deviations: TrendDeviations, embedding: Tensor
    ) -> DetectorOutput:
        data = get_detector_data(context, deviations)
        admm = AdmmState(*[data * 0] * 4)
        for _ in range(_ITERATION_COUNT):
            admm = admm_layer(
                data, admm, *_build_proximal_operators(context, self.threshold), eta=1, gamma=1, mix=0.5, xi=1
            )
        logits, state = self.network(context, peers, deviations, embedding)
        return DetectorOutput(self.select_output(logits, _convert_to_logits(admm.events[1:])), state)


class PeerRegression(Switch):
    """The regression on the peers, interpolated linearly towards the next reading."""

    def forward(self, context: SlotContext, peers: PeerPrediction, embedding: Tensor) -> CompleterOutput:
        interpolated = compute_terms(context, peers)[INTERPOLATED_CANDIDATE : INTERPOLATED_CANDIDATE + 1]
        correction, log_margin = self.network(context, peers, embedding)
        return CompleterOutput(self.select_output(correction, interpolated), log_margin)


class Ablation:
    def __init__(self) -> None:
        self._files = read_files(BUNDLED_MODEL_DIRECTORY)
        self._model = model = load_weights(self._files[PIPELINE_FILE])
        self._switches = ista, regression, admm = (
            Ista(model.cleaner),
            PeerRegression(model.completer),
            Admm(model.detector),
        )
        model.cleaner, model.completer, model.detector = self._switches
        self._graph = export_model(model)
        self._network = build_pipeline_method(Models.load())
        self._ista = [self._build_variant(ista, threshold) for threshold in _THRESHOLDS]
        self._regression = self._build_variant(regression, 1)
        self._admm = [self._build_variant(admm, threshold) for threshold in _THRESHOLDS]

    def score_site(self, evaluator: Evaluator) -> Iterator[list[str | float]]:
        """Yield each task's score with its network, and with the counterpart at its best threshold."""
        faults = [evaluator.score_faults(method).flagged_f1 for method in (self._network, *self._ista)]
        yield ["Faults, F1: ISTA-Net, ISTA", faults[0], max(faults[1:])]
        network, classical = evaluator.score_gaps(self._network), evaluator.score_gaps(self._regression)
        yield ["Single losses, error / hold-last: DCAE, regression", network.single, classical.single]
        yield ["Outages, error / hold-last: DCAE, regression", network.outage, classical.outage]
        events = [evaluator.score_events(method).f1 for method in (self._network, *self._admm)]
        yield ["Events, F1: ADMM-Net, ADMM", events[0], max(events[1:])]

    def _build_variant(self, selected: Switch, threshold: float) -> Method:
        """Return the pipeline with the counterpart of `selected`, and the other two networks."""
        for switch in self._switches:
            nn.init.constant_(switch.threshold, threshold if switch is selected else 0)
        files = self._files | {PIPELINE_FILE: replace_weights(self._graph, self._model)}
        return build_pipeline_method(Models(BUNDLED_MODEL_DIRECTORY, files))


def _build_proximal_operators(
    context: SlotContext, threshold: Tensor
) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
    def project_low_rank(columns: Tensor) -> Tensor:
        # The sum has the symbolic shape of its first term. Otherwise that shape's expression would nest with
        # each iteration, and the export would take exponential time.
        return context.has_scale * 0 + apply_operator(columns, context.operators.projector)

    return project_low_rank, partial(soft_threshold, threshold=threshold)


def _convert_to_logits(sparse: Tensor) -> Tensor:
    return (sparse.sign().abs() * 2 - 1) * _CERTAIN_LOGIT

"""Runs the model in closed loop over a batch of rows, one peer refit interval at a time.

The model's decisions determine its next statistics, so only closed-loop runs train it on the states that
follow its errors. Inputs and state are in fixed buffers, so that a step can be captured in a CUDA graph.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from sinknode.pipeline.peer_fit import (
    EXPERT_HORIZONS_SLOTS,
    REFIT_INTERVAL_SLOTS,
    PeerOperators,
    fit_peer_operators,
    update_covariance,
)
from sinknode_export.networks.context import SiteInputs, SlotInputs
from sinknode_export.networks.slot_model import SlotModel
from sinknode_export.networks.tensors import (
    OPEN_SLOT_COUNT,
    Attributes,
    Counters,
    State,
    create_state,
    unstack_fields,
)
from sinknode_export.training.losses import Predictions, Targets, compute_losses, select_predictions
from sinknode_export.training.streams import COLUMN_COUNT, LABEL_SCALE, ColumnConstants

CHUNK_SLOT_COUNT = REFIT_INTERVAL_SLOTS + OPEN_SLOT_COUNT - 1


class Rollout:
    def __init__(self, model: SlotModel, row_count: int, is_compiled: bool) -> None:
        self._model, self._row_count = model, row_count
        device = next(model.parameters()).device
        series_count, expert_count = row_count * COLUMN_COUNT, len(EXPERT_HORIZONS_SLOTS)
        self._state = create_state(series_count, device)
        with device:
            self._values = torch.zeros(CHUNK_SLOT_COUNT, 2, series_count)
            self._labels = torch.zeros(CHUNK_SLOT_COUNT, 5, series_count)
            self._constants = torch.ones(len(ColumnConstants._fields), series_count)
            self._samples = torch.zeros(expert_count, series_count, REFIT_INTERVAL_SLOTS)
            self._covariance = torch.zeros(expert_count, row_count, COLUMN_COUNT, COLUMN_COUNT)
            self._is_forced = torch.zeros(1, series_count)
        self._site_tensors = [tensor.contiguous() for tensor in self._fit_site()]
        self._step: Callable[..., tuple[Predictions, Tensor, State]] = self._run_slot
        self._compute_losses = compute_losses
        if is_compiled:
            self._step = torch.compile(
                self._run_slot, dynamic=False, options={"cpp.use_decompose_tanh": True}
            )
            self._compute_losses = torch.compile(compute_losses, dynamic=False)

    @torch.no_grad()
    def load_chunk(
        self, values: Tensor, labels: Tensor, constants: Tensor, is_new: Tensor, forced_fraction: float
    ) -> None:
        """Set the next slots, given as the fields of `Row` with rows as the first axis, and refit the peers.

        Rows where `is_new` is True start from an empty state. In `forced_fraction` of the rows, the labels
        replace the cleaner's decisions.
        """
        for buffer, source in ((self._values, values), (self._labels, labels), (self._constants, constants)):
            buffer.copy_(source.movedim(0, -2).flatten(-2))
        is_kept = (~is_new).repeat_interleave(COLUMN_COUNT)
        for tensor in self._state:
            tensor.mul_(is_kept)
        samples = self._samples.view(-1, self._row_count, COLUMN_COUNT, REFIT_INTERVAL_SLOTS)
        self._covariance = update_covariance(self._covariance, samples) * ~is_new[:, None, None]
        for buffer, source in zip(self._site_tensors, self._fit_site(), strict=True):
            buffer.copy_(source)
        forced_count = round(forced_fraction * self._row_count) * COLUMN_COUNT
        self._is_forced[:, :forced_count], self._is_forced[:, forced_count:] = 1, 0

    def run_chunk(self) -> tuple[Tensor, Callable[[], None]]:
        """Return `compute_losses` of the loaded slots, and a function that carries the state forward."""
        constants = ColumnConstants(*self._constants[:, None])
        reported, true_values = self._values.unbind(1)
        fault, onset_size, is_event, is_unscored, is_held = self._labels.unbind(1)
        is_open = torch.arange(OPEN_SLOT_COUNT, device=reported.device)[:, None] <= constants.lookahead_slots
        readings, fault = _unfold_slots(reported), _unfold_slots(fault) / LABEL_SCALE
        is_observed = (~readings.isnan() & is_open).float()
        slots = SlotInputs(
            readings.nan_to_num().double() * is_observed,
            is_observed,
            _unfold_slots(is_held) * is_open,
            is_observed * 0,
        )
        forced_rejection = torch.where(self._is_forced > 0, (fault > 0.75).float(), -1.0)
        attributes, membership, *operators = self._site_tensors
        site = SiteInputs(attributes, membership, PeerOperators(*operators))
        state = State._make(tensor.clone() for tensor in self._state)
        state.cleaner.requires_grad_(), state.detector.requires_grad_()
        steps, samples = [], []
        for index in range(REFIT_INTERVAL_SLOTS):
            slot = SlotInputs._make(tensor[index] for tensor in slots)
            step, sample, state = self._step(slot, site, state, forced_rejection[index])
            state = State._make(tensor.contiguous() for tensor in state)
            steps.append(step)
            samples.append(sample)

        def select_newest(labels: Tensor) -> Tensor:
            newest = constants.lookahead_slots.long().expand(REFIT_INTERVAL_SLOTS, 1, -1)
            return _unfold_slots(labels).gather(1, newest)

        targets = Targets(
            fault,
            true_values[:REFIT_INTERVAL_SLOTS, None],
            torch.maximum(is_event, is_unscored)[:REFIT_INTERVAL_SLOTS, None],
            select_newest(onset_size),
            select_newest(is_event),
            select_newest(is_unscored),
            constants.mean_step,
        )

        @torch.no_grad()
        def carry_state() -> None:
            for buffer, tensor in zip(self._state, state, strict=True):
                buffer.copy_(tensor.nan_to_num(0, 0, 0))
            self._samples.copy_(torch.stack(samples, -1).nan_to_num())

        predictions = Predictions._make(map(torch.stack, zip(*steps, strict=True)))
        return self._compute_losses(predictions, targets), carry_state

    def _run_slot(
        self, slot: SlotInputs, site: SiteInputs, state: State, forced_rejection: Tensor
    ) -> tuple[Predictions, Tensor, State]:
        prediction = self._model(slot, site, state, forced_rejection)
        return select_predictions(prediction), prediction.peers.samples, prediction.state

    def _fit_site(self) -> list[Tensor]:
        """Return the attributes, the node membership and the fields of `PeerOperators`."""
        by_row = (self._row_count, COLUMN_COUNT)
        constants = ColumnConstants(*self._constants.view(-1, *by_row))
        counters = unstack_fields(Counters, self._state.counters)
        same_block = (constants.block[..., None] == constants.block[:, None]).float()
        coordinates = torch.stack([constants.x, constants.y], -1)
        reading_count, age = counters.reading_count.view(by_row), counters.age.view(by_row)
        operators = fit_peer_operators(torch, self._covariance, reading_count, age, same_block, coordinates)
        membership = (constants.node[..., None] == torch.arange(COLUMN_COUNT, device=age.device)).float()
        attributes = Attributes(
            is_inertial=constants.is_inertial,
            is_switching=constants.is_switching,
            lookahead_slots=constants.lookahead_slots,
            has_location=(~constants.x.isnan()).float(),
            sibling_count=(constants.node[..., None] == constants.node[:, None]).sum(-1) - 1.0,
            period_seconds=constants.period_seconds,
        )
        return [torch.stack(attributes).flatten(1), membership, *operators]


def _unfold_slots(values: Tensor) -> Tensor:
    """Return (slots, open slots, series) from (chunk slots, series)."""
    return values.unfold(0, OPEN_SLOT_COUNT, 1).transpose(1, 2).contiguous()

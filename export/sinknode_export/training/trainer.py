"""Trains the model by truncated backpropagation through time, with checkpoints that resume."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor

from sinknode.errors import InputError
from sinknode.pipeline.peer_fit import REFIT_INTERVAL_SLOTS
from sinknode_export.datasets.healthy_site import HealthySite
from sinknode_export.networks.slot_model import SlotModel
from sinknode_export.reporting import ProgressCallback
from sinknode_export.training.optimizer import MuonAdam
from sinknode_export.training.rollout import CHUNK_SLOT_COUNT, Rollout
from sinknode_export.training.row_workers import generate_rows
from sinknode_export.training.streams import Row

_LOSS_WEIGHTS = (1.0, 4.0, 1.0)  # cleaner, detector, completer
_CHECKPOINT_COUNT = 20
_WARM_UP_STEPS = 100
_AVERAGED_FRACTION = 0.03
"""The returned weights are a moving average over about this fraction of the steps."""


@dataclass(frozen=True)
class TrainingConfig:
    step_count: int
    batch_row_count: int
    pool_row_count: int
    """Distinct rows that batches are drawn from."""
    seed: int
    stream_slot_count: int = 4096
    learning_rate: float = 3e-3
    real_fraction: float = 0.55
    forced_fraction: float = 0.06
    """The fraction of the steps in which labels replace some cleaner decisions (teacher forcing)."""
    is_compiled: bool = True


@contextmanager
def _configure_cpu() -> Iterator[None]:
    """Use one thread, as the tensors are too small to gain from more, and no slow subnormal numbers."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(thread_count)


@_configure_cpu()
def train_model(
    model: SlotModel,
    sites: list[HealthySite],
    config: TrainingConfig,
    checkpoint_path: Path,
    on_progress: ProgressCallback,
) -> None:
    """Train `model` in place, on a GPU if there is one. Resumes from `checkpoint_path` if it exists."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(config.seed)
    start_time = time.monotonic()
    seeds = [(config.seed, index) for index in range(config.pool_row_count)]
    with generate_rows(seeds, sites, config.stream_slot_count, config.real_fraction) as rows:
        step = _TrainingStep(model.to(device), config)  # compiles while the workers generate
        first_step = step.load_checkpoint(checkpoint_path)
        batches = _BatchSampler(rows, config, device)
    for index in range(first_step, config.step_count):
        progress = index / config.step_count
        forced_fraction = max(1 - progress / config.forced_fraction, 0) if config.forced_fraction else 0
        step.rollout.load_chunk(*batches.sample_chunk(), forced_fraction)
        step.run(config.learning_rate * min((index + 1) / _WARM_UP_STEPS, 1, 0.01 + 1.4 * (1 - progress)))
        if (index + 1) % max(config.step_count // _CHECKPOINT_COUNT, 1) == 0:
            elapsed = time.monotonic() - start_time
            on_progress(f"step {index + 1:,} of {config.step_count:,}, {elapsed:.0f} s: {step.pop_summary()}")
            step.save_checkpoint(checkpoint_path, index + 1)
    step.apply_average()
    model.cpu()


class _TrainingStep:
    def __init__(self, model: SlotModel, config: TrainingConfig) -> None:
        self._config, self._parameters = config, list(model.parameters())
        self.rollout = Rollout(model, config.batch_row_count, config.is_compiled)
        self._optimizer = MuonAdam(self._parameters)
        self._average = [parameter.detach().clone() for parameter in self._parameters]
        self._learning_rate = self._average[0].new_zeros(())
        self._loss_weights = self._average[0].new_tensor(_LOSS_WEIGHTS)
        self._totals, self._total_count = self._average[0].new_zeros(5), 0
        self._run = self._capture_graph() if self._totals.is_cuda else self._compute_and_apply
        self._run()
        for tensor in (*self._optimizer.state, self._totals):
            tensor.zero_()

    def run(self, learning_rate: float) -> None:
        self._learning_rate.fill_(learning_rate)
        self._run()
        self._total_count += 1

    def pop_summary(self) -> str:
        cleaner, detector, completer, recall, rejected = (self._totals / self._total_count).tolist()
        self._totals.zero_()
        self._total_count = 0
        return (
            f"loss of cleaner {cleaner:.4f}, detector {detector:.4f}, completer {completer:.4f}; "
            f"rejected {recall:.1%} of faulty and {rejected:.3%} of healthy readings"
        )

    def save_checkpoint(self, path: Path, step_count: int) -> None:
        partial_path = path.with_suffix(".part")
        torch.save(
            {"config": asdict(self._config), "step_count": step_count, "tensors": self._list_tensors()},
            partial_path,
        )
        partial_path.replace(path)

    @torch.no_grad()
    def load_checkpoint(self, path: Path) -> int:
        """Return the number of steps already done."""
        if not path.exists():
            return 0
        checkpoint = torch.load(path, map_location="cpu")
        if checkpoint["config"] != asdict(self._config):
            raise InputError(
                f"{path} was written with other options ({checkpoint['config']}); delete it to start again"
            )
        for tensor, stored in zip(self._list_tensors(), checkpoint["tensors"], strict=True):
            tensor.copy_(stored)
        return int(checkpoint["step_count"])

    @torch.no_grad()
    def apply_average(self) -> None:
        for parameter, average in zip(self._parameters, self._average, strict=True):
            parameter.copy_(average)

    def _list_tensors(self) -> list[Tensor]:
        return [tensor.detach() for tensor in (*self._average, *self._parameters, *self._optimizer.state)]

    def _compute_and_apply(self) -> None:
        losses, carry_state = self.rollout.run_chunk()
        gradients = torch.autograd.grad((losses[:3] * self._loss_weights).sum(), self._parameters)
        carry_state()
        self._optimizer.apply_gradients(gradients, self._learning_rate)
        with torch.no_grad():
            self._totals += losses.nan_to_num()
            rate = min(1 / (_AVERAGED_FRACTION * self._config.step_count), 1)
            for average, parameter in zip(self._average, self._parameters, strict=True):
                average.lerp_(parameter, rate)

    def _capture_graph(self) -> Callable[[], None]:
        """Return a replay of the step. Launching its thousands of small kernels from Python is far slower."""
        stream = torch.Stream("cuda")
        stream.wait_stream(torch.accelerator.current_stream())
        with stream:
            self._compute_and_apply()
            self._compute_and_apply()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self._compute_and_apply()
        return graph.replay


class _BatchSampler:
    """Yields consecutive chunks of a random pool row to each batch row, and samples a new one at its end."""

    def __init__(self, rows: Iterator[Row], config: TrainingConfig, device: torch.device) -> None:
        self._pool: list[Tensor] = []
        for index, row in enumerate(rows):
            arrays = [torch.from_numpy(array) for array in row]
            self._pool = self._pool or [
                array.new_empty(config.pool_row_count, *array.shape, device=device) for array in arrays
            ]
            for tensor, array in zip(self._pool, arrays, strict=True):
                tensor[index] = array
        self._last_start = config.stream_slot_count - CHUNK_SLOT_COUNT
        self._offsets = torch.arange(CHUNK_SLOT_COUNT, device=device)
        self._rows = torch.zeros(config.batch_row_count, dtype=torch.long, device=device)
        self._starts = torch.zeros_like(self._rows)
        self._is_first_chunk = True

    def sample_chunk(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the next slots of each batch row, as the fields of `Row`, and a mask of the new rows."""
        values, labels, constants = self._pool
        is_new = (self._starts > self._last_start) | self._is_first_chunk
        # Some rows start late, which staggers the batch and varies the first readings of a series.
        late_starts = torch.randint_like(self._starts, self._last_start)
        is_late = (torch.rand_like(late_starts, dtype=torch.float32) < 0.25) | self._is_first_chunk
        self._rows = torch.where(is_new, torch.randint_like(self._rows, len(values)), self._rows)
        starts = torch.where(is_new, late_starts * is_late, self._starts)
        self._starts, self._is_first_chunk = starts + REFIT_INTERVAL_SLOTS, False
        cells = self._rows[:, None], starts[:, None] + self._offsets
        return values[cells], labels[cells], constants[self._rows], is_new

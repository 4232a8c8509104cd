"""Builds the engine from a config and options, and runs it over a trace."""

from collections import Counter
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Literal

import msgspec

from sinknode.config import load_config, parse_period
from sinknode.engine.core import Engine
from sinknode.models import Models
from sinknode.names import normalize_keys
from sinknode.records import CleanSlot, Output, ReadingBatch
from sinknode.sources.config import load_sources
from sinknode.traces.locations import read_locations
from sinknode.traces.trace import Trace
from sinknode.types import Locations

PathArgument = str | PathLike[str]

_OUTPUT_BATCH_ROW_COUNT = 16_384
_OUTPUT_BATCH_LENGTH = 1024


class EngineSetup:
    """The config at the path `config`, or the default one, overridden by each argument that is not None."""

    def __init__(
        self,
        config: PathArgument | None,
        period: float | str | None,
        lag: int | None,
        locations: PathArgument | Locations | None,
        models: PathArgument | None,
        clock: Literal["wall", "data"] = "data",
    ) -> None:
        self.config = load_config(
            Path(config) if config else None,
            period=parse_period(period) if isinstance(period, str) else period,
            lag=lag,
            models=Path(models) if models else None,
            clock=clock,
        )
        self.settings = self.config.build_settings()
        if locations:
            coordinates = locations if isinstance(locations, dict) else read_locations(Path(locations))
            self.settings = msgspec.structs.replace(self.settings, locations=normalize_keys(coordinates))
        self.sources = None if self.config.sources is None else load_sources(self.config.sources)
        """None unless the config names sources."""
        self.models = Models.load(self.config.models)


class TraceRun:
    """One pass of a new engine over `trace`."""

    def __init__(self, setup: EngineSetup, trace: Trace) -> None:
        self.settings = msgspec.structs.replace(setup.settings, sources=trace.build_source_settings())
        self._engine, self._trace = Engine(self.settings, setup.models), trace

    @property
    def drops(self) -> Counter[str]:
        """The values that the reader or the engine left out, by cause."""
        return self._trace.drops + self._engine.drops

    def iter_output_batches(
        self, on_progress: Callable[[int], None] = lambda count: None
    ) -> Iterator[list[Output]]:
        """Yield the outputs in order, in lists of some thousand rows. `on_progress` receives value counts."""
        outputs: list[Output] = []
        row_count = 0
        for output in self._iter_outputs(on_progress):
            outputs.append(output)
            row_count += len(output.nodes) if isinstance(output, CleanSlot) else 0
            if row_count >= _OUTPUT_BATCH_ROW_COUNT or len(outputs) >= _OUTPUT_BATCH_LENGTH:
                yield outputs
                outputs, row_count = [], 0
        yield outputs

    def _iter_outputs(self, on_progress: Callable[[int], None]) -> Iterator[Output]:
        for item in self._trace.iter_inputs():
            if isinstance(item, ReadingBatch):
                yield from self._engine.receive_batch(item)
                on_progress(len(item))
            else:
                yield from self._engine.receive(item)
        yield from self._engine.finish()

"""Runs the models in onnxruntime."""

import hashlib
import logging
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from sinknode.errors import InputError
from sinknode.models.manifest import (
    BUNDLED_MODEL_DIRECTORY,
    CAUSES_FILE,
    FORMAT_VERSION,
    PIPELINE_FILE,
    read_files,
    read_format_version,
)

# Official builds report to their maker unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

LOOKAHEAD = 2
"""The most slots that the classification of a reading waits for."""
MAX_ESTIMATE_AGE_SLOTS = 240
"""Slots without a trusted reading after which nothing is estimated."""
STATE_PREFIX, NEXT_STATE_PREFIX = "state_", "next_state_"

_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
_logger = logging.getLogger(__name__)

type Tensors = dict[str, np.ndarray]


class PipelineGraph:
    """The stateful graph. Its state tensors are opaque here: each is (channels, series) and starts as 0."""

    def __init__(self, graph: bytes, path: Path) -> None:
        self.checksum = hashlib.sha256(graph).hexdigest()
        self.session = open_session(graph, path)
        self._state_inputs = [
            port for port in self.session.get_inputs() if port.name.startswith(STATE_PREFIX)
        ]
        self._output_names = [port.name for port in self.session.get_outputs()]

    def create_state(self, series_count: int) -> Tensors:
        return {
            port.name: np.zeros((port.shape[0], series_count), _DTYPES[port.type])
            for port in self._state_inputs
        }

    def run(self, inputs: Tensors, state: Tensors) -> Tensors:
        """Return the outputs for consecutive slots, and advance `state` in place."""
        outputs = dict(
            zip(self._output_names, self.session.run(self._output_names, inputs | state), strict=True)
        )
        # Outputs that were kept would fragment onnxruntime's memory arena.
        for name, tensor in state.items():
            tensor[:] = outputs.pop(NEXT_STATE_PREFIX + name.removeprefix(STATE_PREFIX))
        return outputs


class Models:
    def __init__(self, directory: Path, files: dict[str, bytes]) -> None:
        self._directory, self._files = directory, files
        self.pipeline = PipelineGraph(self._get_file(PIPELINE_FILE), directory / PIPELINE_FILE)

    @classmethod
    def load(cls, directory: Path | None = None) -> Self:
        """Load and validate the models in `directory`, by default the bundled ones."""
        if directory is None:
            return cls(BUNDLED_MODEL_DIRECTORY, read_files(BUNDLED_MODEL_DIRECTORY))
        models, bundled = cls(directory, read_files(directory)), cls.load()
        sessions = {
            PIPELINE_FILE: (models.pipeline.session, bundled.pipeline.session),
            CAUSES_FILE: (models.causes, bundled.causes),
        }
        for name, (session, expected) in sessions.items():
            if _get_signature(session) != _get_signature(expected):
                raise InputError(f"{directory / name} has other inputs or outputs than sinknode needs")
        if read_format_version(directory) < FORMAT_VERSION:
            _logger.warning(
                "%s has model format 1: its cause classifier is used, and the bundled model replaces its "
                "three networks. To adapt that to your site, run: "
                "sinknode train TRACE --models %s --out NEW_DIRECTORY",
                directory,
                directory,
            )
        return models

    @cached_property
    def causes(self) -> Any:
        """The session that classifies the cause of a fault."""
        return open_session(self._get_file(CAUSES_FILE), self._directory / CAUSES_FILE)

    def _get_file(self, name: str) -> bytes:
        if name not in self._files:
            raise InputError(f"the models in {self._directory} are incomplete: the manifest lacks {name}")
        return self._files[name]


def open_session(graph: bytes, path: Path) -> Any:
    """Return a session with one thread that never spins: by default, a tiny model keeps two cores busy."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no narrower common base
        raise InputError(f"{path} cannot be loaded: {error}") from error


def _get_signature(session: Any) -> list[tuple[str, str, list[int | None]]]:
    """Return the name, type and fixed dimensions of each input and output, except the state tensors."""
    return [
        (port.name, port.type, [size if isinstance(size, int) else None for size in port.shape])
        for port in (*session.get_inputs(), *session.get_outputs())
        if not port.name.startswith((STATE_PREFIX, NEXT_STATE_PREFIX))
    ]

"""The trained models: their files, their manifest and their onnxruntime sessions."""

from sinknode.models.manifest import (
    BUNDLED_MODEL_DIRECTORY,
    MANIFEST,
    PIPELINE_FILE,
    read_files,
    read_manifest,
    write_models,
)
from sinknode.models.runtime import LOOKAHEAD, MAX_ESTIMATE_AGE_SLOTS, Models, PipelineGraph, open_session

__all__ = [
    "BUNDLED_MODEL_DIRECTORY",
    "LOOKAHEAD",
    "MANIFEST",
    "MAX_ESTIMATE_AGE_SLOTS",
    "PIPELINE_FILE",
    "Models",
    "PipelineGraph",
    "open_session",
    "read_files",
    "read_manifest",
    "write_models",
]

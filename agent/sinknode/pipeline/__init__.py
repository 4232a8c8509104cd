"""A slot's path through the model, clean (ISTA-Net), complete (DCAE) and detect (ADMM-Net), to incidents."""

from sinknode.models import LOOKAHEAD, MAX_ESTIMATE_AGE_SLOTS
from sinknode.pipeline.core import Pipeline, PipelineState, SlotBatchResult

__all__ = ["LOOKAHEAD", "MAX_ESTIMATE_AGE_SLOTS", "Pipeline", "PipelineState", "SlotBatchResult"]

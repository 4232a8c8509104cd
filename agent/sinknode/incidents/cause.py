"""Classifies the cause of one fault from its readings, and again as more of them arrive."""

from typing import Any

import msgspec
import numpy as np

from sinknode.incidents.cause_features import FEATURE_NAMES, MAX_FAULT_SLOTS, compute_cause_features

# A fault that is never repaired never closes, so its cause cannot wait for the closing message.
_CLASSIFICATION_SLOT_COUNTS = (32, MAX_FAULT_SLOTS)


class CauseEstimator(msgspec.Struct):
    before: list[float]
    during: list[float]
    """Raw readings by slot, NaN where there was none."""
    faulty_slots: int
    """The length of the part of `during` that ends with its last faulty reading."""
    cause: str = ""
    confidence: float = 0.0

    def update(self, reading: float, is_faulty: bool, classifier: Any) -> None:
        """Append the series' next slot. `classifier` is the onnxruntime session of causes.onnx."""
        if len(self.during) >= MAX_FAULT_SLOTS:
            return
        self.during.append(reading)
        if is_faulty:
            self.faulty_slots = len(self.during)
        if len(self.during) in _CLASSIFICATION_SLOT_COUNTS:
            self.classify(classifier)

    def classify(self, classifier: Any) -> dict[str, float]:
        """Set `cause` and `confidence`, and return the features that they follow from."""
        during = np.array(self.during[: self.faulty_slots])
        features = compute_cause_features(np.array(self.before), during).round(3)
        causes, confidences = classifier.run(None, {"features": features[None].astype(np.float32)})
        self.cause, self.confidence = str(causes[0]), round(float(confidences[0]), 2)
        return dict(zip(FEATURE_NAMES, features.tolist(), strict=True))

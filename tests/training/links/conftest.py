import pytest

from sinknode_export.links import training


@pytest.fixture(autouse=True)
def shrink_training(monkeypatch):
    monkeypatch.setattr(training, "MIN_STEPS", 120)
    monkeypatch.setattr(training, "MAX_NETWORK_COUNT", 1)

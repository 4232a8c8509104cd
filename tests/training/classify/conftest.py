import pytest

from sinknode_export.classify import boosting, feature_selection, model_selection


@pytest.fixture(autouse=True)
def shrink_classifiers(monkeypatch):
    monkeypatch.setattr(model_selection, "TREE_COUNT", 7)
    monkeypatch.setattr(boosting, "ROUND_COUNT", 12)
    monkeypatch.setattr(feature_selection, "GENERATION_COUNT", 3)

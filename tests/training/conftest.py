import pytest

from cefrflow.annotators.features import trainer as features
from cefrflow.training import metrics, plots


@pytest.fixture
def quick(monkeypatch):
    """Pictures, resampling and trees take most of a tiny run's time. test_evaluation.py covers them."""
    for name in ("confusion_matrix", "reliability", "importance"):
        monkeypatch.setattr(plots, name, lambda *_: None)
    monkeypatch.setattr(metrics, "_RESAMPLES", 5)
    monkeypatch.setattr(features, "_TREES", 20)

"""One operator for each step of a pipeline, and one for training, usable in any DAG. See docs/operators.md."""

from cefrflow.operators.assets import AnnounceOperator, dataset_asset
from cefrflow.operators.steps import (
    AnnotateOperator,
    GateOperator,
    IngestOperator,
    PlanOperator,
    PublishOperator,
    UpkeepOperator,
)
from cefrflow.operators.training import TrainOperator

__all__ = [
    "AnnotateOperator",
    "AnnounceOperator",
    "GateOperator",
    "IngestOperator",
    "PlanOperator",
    "PublishOperator",
    "TrainOperator",
    "UpkeepOperator",
    "dataset_asset",
]

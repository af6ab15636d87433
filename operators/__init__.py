"""One operator for each step of a pipeline, and one for training, usable in any DAG. See docs/operators.md."""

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
    "GateOperator",
    "IngestOperator",
    "PlanOperator",
    "PublishOperator",
    "TrainOperator",
    "UpkeepOperator",
]

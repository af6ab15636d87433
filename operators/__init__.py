"""One operator for each step of a pipeline, usable in any DAG. docs/operators.md has an example."""

from cefrflow.operators.steps import (
    AnnotateOperator,
    GateOperator,
    IngestOperator,
    PlanOperator,
    PublishOperator,
    UpkeepOperator,
)

__all__ = ["AnnotateOperator", "GateOperator", "IngestOperator", "PlanOperator", "PublishOperator", "UpkeepOperator"]

"""What every annotator is: its settings, and what its raw outputs mean. Nothing here needs a loaded model."""

import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cefrflow.annotators.calibration import Calibration
from cefrflow.checkpoints import Checkpoint
from cefrflow.errors import ConfigError

if TYPE_CHECKING:
    from cefrflow.annotators.loaded import Loaded
    from cefrflow.engine.hardware import Hardware

log = logging.getLogger(__name__)
Raw = NDArray[np.float32]
Checkpoints = dict[str, Checkpoint]
FLAGS_TYPE = pa.list_(pa.string())


@dataclass(frozen=True, kw_only=True)
class Annotator(ABC):
    kind: ClassVar[str]
    method: ClassVar[str]  # for the dataset card
    column_notes: ClassVar[dict[str, str]]  # for the dataset card
    counted_column: ClassVar[str]  # whose distribution the card and the report show
    tolerance: ClassVar[float]  # of `errors`, in any arithmetic narrower than float32
    worst_to_usual: ClassVar[float] = 4.0  # a corpus's largest error, over its root mean square
    is_grader: ClassVar[bool] = True
    reads_question: ClassVar[bool] = False
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}

    model: str
    revision: str | None = None
    max_tokens: int | None = None
    precision: Literal["auto", "int8", "bf16", "fp32"] = "auto"
    device: str = "auto"
    batch_tokens: int | None = None
    compile: Literal["auto", "always", "never"] = "auto"
    fitted: Calibration | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self))
        for key in (setting.name for setting in fields(self) if setting.init):
            object.__setattr__(self, key, _checked(key, getattr(self, key), hints[key]))
        if not self.model.strip():
            raise ConfigError("model must be a Hub name or a folder.")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise ConfigError("device must be auto, cpu, cuda or a numbered GPU such as cuda:1.")
        for key in ("max_tokens", "batch_tokens"):
            if (count := getattr(self, key)) is not None and count < 1:
                raise ConfigError(f"{key} must be a whole number, at least 1.")

    @property
    def roles(self) -> list[str]:
        """The input columns that it uses."""
        return ["text", *["question"] * self.reads_question, *["label"] * (not self.is_grader)]

    @property
    def usual_language(self) -> str:
        """What the model reads, where that is known."""
        return "any"

    def locate(self) -> Checkpoints:
        """Every checkpoint that a result depends on, by role."""
        return {"model": Checkpoint.locate(self.model, self.revision)}

    def defining_settings(self) -> dict[str, Any]:
        """The settings that change a result. The checkpoints' contents are fingerprinted in place of their names."""
        elsewhere = {"model", "base", "revision", "device", "batch_tokens", "compile", "calibration", "fitted"}
        return {key: value for key, value in asdict(self).items() if key not in elsewhere and value is not None}

    def calibrated(self, own: dict[str, Any] | None, identity: str) -> Self:
        """Ready to turn raw outputs into columns. `own` came with the model, and `identity` tells which that is."""
        return self

    def runs_network(self, checkpoints: Checkpoints) -> bool:
        """In this process."""
        return True

    def load(self, checkpoints: Checkpoints) -> "Loaded":
        from cefrflow.engine.self_check import load_proven

        build, loaded = partial(self.build, checkpoints), None
        if not self.runs_network(checkpoints):
            return load_proven(build, "cpu", "fp32")
        if self.precision in ("auto", "int8"):
            from cefrflow.annotators.int8_trial import load_in_int8

            loaded = load_in_int8(self, build)
        loaded = loaded or load_proven(build, self.device, "auto" if self.precision == "int8" else self.precision)
        log.info("%s runs on %s", self.model, loaded.described)
        return loaded

    @abstractmethod
    def build(self, checkpoints: Checkpoints, hardware: "Hardware") -> "Loaded":
        """The one place that may import torch."""

    @abstractmethod
    def outputs(self, raw: Raw, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        """The annotator's own columns."""

    @abstractmethod
    def label_column(self, labels: Sequence[str | None]) -> dict[str, pa.Array]:
        """The input's labels, normalised."""

    @abstractmethod
    def errors(self, raw: Raw, exact: Raw) -> NDArray[Any]:
        """How far each result is from the exact one."""

    def likely_worst(self, raw: Raw, exact: Raw) -> float:
        """About the largest error in a corpus, to judge by these few results."""
        return self.worst_to_usual * root_mean_square(self.errors(raw, exact))

    def margins(self, raw: Raw) -> NDArray[Any]:
        """How far each result is from being another grade."""
        return np.full(len(raw), np.inf)

    def shifts(self, raw: Raw, exact: Raw) -> NDArray[Any]:
        """How far each margin is from the exact one."""
        return np.zeros(len(raw))

    def doubt(self, raw: Raw) -> NDArray[Any]:
        """Higher where a grade is more likely to be wrong."""
        return np.zeros(len(raw))

    def results(self, raw: Raw, tokens: Sequence[int], flags: Sequence[Sequence[str]]) -> dict[str, pa.Array]:
        """Raw outputs as columns. A row that is not finite is a failed text: it gets nulls, and keeps its flags."""
        scored = np.isfinite(raw).all(axis=1)
        flag_lists = pa.array(flags, FLAGS_TYPE)
        flagged = pc.list_value_length(flag_lists).to_numpy() > 0
        if scored.all():
            columns = self.outputs(raw, flagged)
        else:
            rows = pa.array(np.cumsum(scored) - 1, mask=~scored)
            columns = {name: column.take(rows) for name, column in self.outputs(raw[scored], flagged[scored]).items()}
        return columns | {"tokens": pa.array(tokens, pa.int32()), "flags": flag_lists}


def _checked(key: str, value: Any, hint: Any) -> Any:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = int(value) if isinstance(value, np.integer) else value
    if get_origin(hint) is Literal:
        if value not in get_args(hint):
            raise ConfigError(f"{key} must be one of {', '.join(get_args(hint))}.")
    elif not isinstance(value, hint):
        raise ConfigError(f"{key} must be {'a whole number' if isinstance(1, hint) else 'text'}, not {value!r}.")
    return value


def root_mean_square(values: NDArray[Any]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def fixed_lists(rows: NDArray[np.floating[Any]]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(rows.astype(np.float32, copy=False).ravel(), rows.shape[1])

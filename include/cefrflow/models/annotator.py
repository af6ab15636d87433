"""What every annotator is: its settings, and what its raw outputs mean. Nothing here needs a loaded model."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cefrflow.errors import ConfigError
from cefrflow.grading.calibration import Calibration
from cefrflow.grading.levels import parse_level
from cefrflow.hub.checkpoints import Checkpoint

Raw = NDArray[np.float32]
Checkpoints = dict[str, Checkpoint]
FLAGS_TYPE = pa.list_(pa.string())


@dataclass(frozen=True, kw_only=True)
class Annotator(ABC):
    kind: ClassVar[str]
    method: ClassVar[str]  # for the dataset card
    column_notes: ClassVar[dict[str, str]]  # for the dataset card
    counted_column: ClassVar[str] = "cefr_level"  # whose distribution the card and the report show
    # Of `errors`, in any arithmetic narrower than float32. This one is a cosine of 0.999.
    tolerance: ClassVar[float] = (2 - 2 * 0.999) ** 0.5
    worst_to_usual: ClassVar[float] = 4.0  # a corpus's largest error, over its root mean square
    version: ClassVar[str] = ""  # of a kind whose model is its own code. A new one has every text computed again
    tries_int8: ClassVar[bool] = True  # it needs `errors` that cover the whole result
    is_grader: ClassVar[bool] = False
    reads_question: ClassVar[bool] = False
    grades_essays: ClassVar[bool] = False  # so a text that is no honest attempt is flagged
    grades_sentences: ClassVar[bool] = False  # so it grades each of a text's, and combines them
    implementation: ClassVar[str]  # `module:Class` of its Loaded, which is imported only to compute
    trainers: ClassVar[dict[str, str]] = {}  # `module:name` of each Trainer, by the name that `cefrflow train` takes
    # The columns of a stored result. `outputs` turns `raw` into columns. Others are published as they are.
    stored: ClassVar[dict[str, pa.DataType]] = {"raw": pa.list_(pa.float32())}
    # Each setting is in one of these three. A checkpoint's contents define a result, and its name does not.
    defining: ClassVar[tuple[str, ...]] = ("max_tokens", "precision")
    locating: ClassVar[tuple[str, ...]] = ("model", "revision")
    incidental: ClassVar[tuple[str, ...]] = ("device", "batch_tokens", "compile")
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}

    model: str
    revision: str | None = None
    max_tokens: int | None = None
    precision: Literal["auto", "int8", "bf16", "fp32"] = "auto"
    device: str = "auto"
    batch_tokens: int | None = None
    compile: Literal["auto", "always", "never"] = "auto"
    # These come with the model.
    fitted: Calibration | None = field(default=None, init=False)
    criteria: tuple[str, ...] = field(default=(), init=False)

    def __post_init__(self) -> None:
        for key, hint in self.setting_types().items():
            object.__setattr__(self, key, _checked(key, getattr(self, key), hint))
            if key not in (*self.defining, *self.locating, *self.incidental):
                raise ConfigError(f"The kind {self.kind} must list {key} as defining, locating or incidental.")
        if not self.model.strip():
            raise ConfigError("model must be a Hub name or a folder.")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise ConfigError("device must be auto, cpu, cuda or a numbered GPU such as cuda:1.")
        for key in ("max_tokens", "batch_tokens"):
            if (count := getattr(self, key)) is not None and count < 1:
                raise ConfigError(f"{key} must be a whole number, at least 1.")

    @classmethod
    def setting_types(cls) -> dict[str, Any]:
        hints = get_type_hints(cls)
        return {setting.name: hints[setting.name] for setting in fields(cls) if setting.init}

    @property
    def details(self) -> dict[str, pa.DataType]:
        """The stored columns besides `raw`."""
        rated = {"criteria": pa.struct([(name, pa.float32()) for name in self.criteria])} if self.criteria else {}
        return {name: kind for name, kind in self.stored.items() if name != "raw"} | rated

    @property
    def notes(self) -> dict[str, str]:
        """On its columns."""
        return self.column_notes

    @property
    def roles(self) -> list[str]:
        """The input columns that it uses."""
        return ["text", *["question"] * (self.reads_question or self.grades_essays), *["label"] * (not self.is_grader)]

    @property
    def usual_language(self) -> str:
        """What the model reads, where that is known."""
        return "any"

    def locate(self) -> Checkpoints:
        """Every checkpoint that a result depends on, by role. A kind that has none gives its `version` instead."""
        if self.version:
            return {"model": Checkpoint(self.model, self.version)}
        return {"model": Checkpoint.locate(self.model, self.revision)}

    def defining_settings(self) -> dict[str, Any]:
        return {key: value for key in self.defining if (value := getattr(self, key)) is not None}

    def calibrated(self, own: dict[str, Any] | None, identity: str, criteria: Sequence[str] = ()) -> Self:
        """Ready to turn raw outputs into columns. `own` came with the model, and `identity` tells which that is."""
        return self

    def runs_network(self, checkpoints: Checkpoints) -> bool:
        """In this process."""
        return not self.version

    @abstractmethod
    def outputs(self, raw: Raw, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        """The annotator's own columns."""

    def label_column(self, labels: Sequence[str | None]) -> dict[str, pa.Array]:
        """The input's labels, normalised."""
        return {"cefr_level": pa.array([parse_level(label) for label in labels], pa.string())}

    def errors(self, raw: Raw, exact: Raw) -> NDArray[Any]:
        """How far each result is from the exact one."""
        return np.asarray(np.linalg.norm(raw - exact, axis=1) / np.linalg.norm(exact, axis=1))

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

    def results(
        self, raw: Raw, tokens: Sequence[int], flags: Sequence[Sequence[str]], **details: Any
    ) -> dict[str, pa.Array]:
        """What is stored, as users get it. A row that is not finite has failed: it gets nulls, and keeps its flags."""
        scored = np.isfinite(raw).all(axis=1)
        flag_lists = pa.array(flags, FLAGS_TYPE)
        flagged = pc.list_value_length(flag_lists).to_numpy() > 0
        if scored.all():
            columns = self.outputs(raw, flagged)
        else:
            rows = pa.array(np.cumsum(scored) - 1, mask=~scored)
            columns = {name: column.take(rows) for name, column in self.outputs(raw[scored], flagged[scored]).items()}
        columns |= {name: pa.array(cells, self.details[name]) for name, cells in details.items()}
        return columns | {"tokens": pa.array(tokens, pa.int32()), "flags": flag_lists}


def _checked(key: str, value: Any, hint: Any) -> Any:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = int(value) if isinstance(value, np.integer) else value
    if get_origin(hint) is Literal:
        if value not in get_args(hint):
            raise ConfigError(f"{key} must be one of {', '.join(get_args(hint))}.")
    elif not isinstance(value, get_origin(hint) if get_origin(hint) in (list, tuple, dict) else hint):
        wanted = {int: "a whole number", str: "text"}.get((get_args(hint) or [hint])[0], hint)
        raise ConfigError(f"{key} must be {wanted}, not {value!r}.")
    return value


def root_mean_square(values: NDArray[Any]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def fixed_lists(rows: NDArray[np.floating[Any]]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(rows.astype(np.float32, copy=False).ravel(), rows.shape[1])

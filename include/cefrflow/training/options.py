"""The choices in training. The CLI and the DAG both take theirs from here, so it imports nothing heavy."""

from typing import Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError

from cefrflow.config.settings import Labels, Section
from cefrflow.errors import ConfigError

KINDS = ("prototype", "band", "features", "probe")


class Options(Section):
    """None leaves the choice to the trainer."""

    base: str | None = None
    frozen: bool = False
    recipe: Literal["ordinal", "published", "logistic", "forest"] | None = None
    layer: int | None = None
    blocks: int | None = Field(default=None, ge=1)
    epochs: int | None = Field(default=None, ge=1)
    learning_rate: float | None = Field(default=None, gt=0, lt=1)
    prototypes: int | None = Field(default=None, ge=1, le=10)
    seed: int = Field(default=0, ge=0, lt=2**32)
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Literal["auto", "bf16", "fp32"] = "auto"

    @classmethod
    def given(cls, values: dict[str, Any]) -> Self:
        """From those of `values` that are options, and are set."""
        try:
            return cls.model_validate(
                {key: values[key] for key in cls.model_fields if values.get(key) not in (None, "")}
            )
        except ValidationError as error:
            raise ConfigError("; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())) from None


def parse_labels(spelled: str | None) -> dict[str, str]:
    """`1=A1,2=A2`"""
    pairs = [pair.rpartition("=") for pair in (spelled or "").split(",") if pair.strip()]
    try:
        return TypeAdapter(Labels).validate_python({given.strip(): grade.strip() for given, _, grade in pairs})
    except ValidationError:
        raise ConfigError("labels: write each label with its level or band, such as 1=A1,2=A2.") from None

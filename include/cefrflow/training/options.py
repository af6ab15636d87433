"""The choices in training. The command's options and the DAG's form are both made from these records."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from cefrflow.errors import ConfigError


def option(default: Any, about: str, metavar: str | None = None, **rules: Any) -> Any:
    """`rules` are those of a pydantic field."""
    return field(default=default, metadata={"description": about, **rules} | ({"metavar": metavar} if metavar else {}))


@dataclass(frozen=True)
class Choices:
    @classmethod
    def given(cls, values: Mapping[str, Any]) -> Self:
        """Checked, from those of `values` that it has a field for, and that are set."""
        from pydantic import TypeAdapter, ValidationError  # here, so that --help need not wait for it

        chosen = {each.name: values[each.name] for each in fields(cls) if values.get(each.name) not in (None, "")}
        try:
            return TypeAdapter(cls).validate_python(chosen)
        except ValidationError as error:
            raise ConfigError("; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())) from None


@dataclass(frozen=True)
class Options(Choices):
    """None leaves the choice to the trainer."""

    base: str | None = option(None, "A Hub name or a folder. For features, none goes without. Default: by the kind.")
    frozen: bool = option(False, "Fit the head only.")
    recipe: str | None = option(None, "prototype, band: ordinal or published. features: ordinal, logistic or forest.")
    layer: int | None = option(None, "Pool this one of the base's layers.")
    blocks: int | None = option(None, "Tune only so many of the top blocks.", ge=1)
    epochs: int | None = option(None, "Default: by the number of texts.", ge=1)
    learning_rate: float | None = option(None, "Of the tuned weights.", gt=0, lt=1)
    criteria: str | None = option(None, "band, features: a rubric's columns, to learn as well.", "A,B")
    by: str | None = option(None, "Also give each group's held-out scores and bias.", "COLUMN")
    prototypes: int | None = option(None, "For each level. Default: 3.", ge=1, le=10)
    seed: int = option(0, "The same seed gives the same model.", ge=0, lt=2**32)
    device: str = option("auto", "cpu, cuda or cuda:N.", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Literal["auto", "bf16", "fp32"] = option("auto", "Of the products.")


@dataclass(frozen=True)
class Layout(Choices):
    """How to read files of texts."""

    text_column: str | None = option(None, "Default: text, sentence or essay.")
    question_column: str | None = option(None, "Default: question or prompt.")
    label_column: str | None = option(None, "Default: label, level, cefr_level, band or overall.")
    encoding: str | None = option(None, "For text that is not UTF-8, UTF-16, Windows-1252, Mac Roman or CP850.")


@dataclass(frozen=True)
class LabelledLayout(Layout):
    learner_column: str | None = option(None, "Default: learner or student. Their texts stay together.")
    labels: str | None = option(None, "The levels of labels that are numbers or words.", "1=A1,2=A2")


@dataclass(frozen=True)
class Sharing(Choices):
    push: str | None = option(None, "A Hub repo, which is created private.", "OWNER/NAME")
    public: bool = option(False, "Allow a repo that is public. It never makes one public.")

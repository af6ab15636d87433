"""The form that Airflow shows for a training run."""

from typing import Any

from airflow.sdk import Param
from pydantic import TypeAdapter

from cefrflow.models.kinds import trainers
from cefrflow.training.options import Choices, LabelledLayout, Options, Sharing

_TEXTS = "Labelled texts"
_SECTIONS: dict[str, type[Choices]] = {_TEXTS: LabelledLayout, "Tuning": Options, "Hugging Face Hub": Sharing}


def training_params(pipelines: list[str]) -> dict[str, Any]:
    def optional(kind: str, description: str, **rules: Any) -> Param:
        return Param(None, type=["null", kind], description=description, **rules)

    kinds = list(trainers())
    params = {
        "kind": Param(kinds[0], enum=kinds, type="string"),
        "name": optional(
            "string",
            "A new folder under models/, beside cefrflow.yaml. Default: KIND-TIMESTAMP.",
            pattern=r"^\w[\w.-]{0,99}$",
        ),
        "sources": optional(
            "array", "One a line: files, folders, URLs or hub:OWNER/NAME.", section=_TEXTS, items={"type": "string"}
        ),
        "pipeline": optional(
            "string", "Its labels and teachers' corrections.", section=_TEXTS, enum=[None, *pipelines]
        ),
    }
    for section, choices in _SECTIONS.items():
        for name, schema in TypeAdapter(choices).json_schema()["properties"].items():
            # Airflow's form knows a list of types, and not anyOf.
            if alternatives := schema.pop("anyOf", None):
                schema |= alternatives[0] | {"type": ["null", alternatives[0]["type"]]}
            params[name] = Param(**schema, section=section)
    return params

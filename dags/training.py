"""The form that Airflow shows for a training run."""

from typing import Any

from airflow.sdk import Param

from cefrflow.training.options import KINDS


def training_params(pipelines: list[str]) -> dict[str, Any]:
    def optional(kind: str, section: str, description: str, **rules: Any) -> Param:
        return Param(None, type=["null", kind], section=section, description=description, **rules)

    data, tuning, hub = "Labelled texts", "Tuning", "Hugging Face Hub"
    return {
        "kind": Param(KINDS[0], enum=list(KINDS), type="string"),
        "base": Param(None, type=["null", "string"], description="A Hub name or a folder. Default: the published one."),
        "name": Param(
            None,
            type=["null", "string"],
            pattern=r"^\w[\w.-]{0,99}$",
            description="A new folder under models/, beside cefrflow.yaml. Default: KIND-TIMESTAMP.",
        ),
        "sources": optional(
            "array", data, "One a line: files, folders, URLs or hub:OWNER/NAME.", items={"type": "string"}
        ),
        "pipeline": optional("string", data, "Its labels and teachers' corrections.", enum=[None, *pipelines]),
        **{
            f"{role}_column": optional("string", data, "If it has no usual name.")
            for role in ("text", "question", "label", "learner")
        },
        "labels": optional("string", data, "The levels of labels that are numbers or words: 1=A1,2=A2."),
        "frozen": Param(False, type="boolean", section=tuning, description="Fit the head only."),
        "recipe": optional("string", tuning, "prototype: ordinal or published. features: ordinal, logistic or forest."),
        "layer": optional("integer", tuning, "Which of the base's layers to pool."),
        "blocks": optional("integer", tuning, "Tune only so many of the top blocks.", minimum=1),
        "epochs": optional("integer", tuning, "Default: by the number of texts.", minimum=1),
        "learning_rate": optional("number", tuning, "Of the tuned weights."),
        "prototypes": optional("integer", tuning, "For each level. Default: 3.", minimum=1),
        "seed": Param(0, type="integer", minimum=0, section=tuning),
        "push": optional("string", hub, "OWNER/NAME. The repo is created private."),
        "public": Param(False, type="boolean", section=hub, description="Allow a repo that is public."),
    }

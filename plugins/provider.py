"""The provider entry point: cefrflow's connection type and its section of airflow.cfg."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "cefrflow",
        "name": "cefrflow",
        "description": "Annotates learner text and publishes it to the Hugging Face Hub.",
        "connection-types": [
            {
                "connection-type": "huggingface",
                "hook-name": "Hugging Face Hub",
                "hook-class-name": "cefrflow.plugins.hook.HuggingFaceHook",
                "ui-field-behaviour": {
                    "hidden-fields": ["host", "schema", "login", "port", "extra"],
                    "relabeling": {"password": "Access token"},
                },
            }
        ],
        "config": {
            "cefrflow": {
                "description": "Where shards run. The pool must exist: Airflow waits for a missing one for ever.",
                "options": {
                    "gpu_pool": _option("The pool that annotate tasks take a slot in.", "default_pool"),
                    "gpu_queue": _option("The queue that GPU workers listen on.", "default"),
                },
            }
        },
    }


def _option(description: str, default: str) -> dict[str, str | None]:
    return {"description": description, "type": "string", "default": default, "example": "gpu", "version_added": None}

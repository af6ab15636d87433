"""Picks ours among a vLLM server's models. An `id` is any name that its operator likes; `root` is what it loaded."""

import filecmp
import re
from pathlib import Path
from typing import Any

from cefrflow.engine.recipe import Recipe
from cefrflow.engine.weights import read_tensors
from cefrflow.errors import ModelError, some
from cefrflow.hub.checkpoints import Checkpoint

_ADAPTER_FILE = "adapter_model.safetensors"


def choose_model(server: str, listed: list[dict[str, Any]], recipe: Recipe, served_as: str | None) -> str:
    served, adapter = {model["id"]: model for model in listed}, recipe.adapter
    assert adapter, "only band has an endpoint"
    adapters = [name for name, model in served.items() if model.get("parent")]
    ours = [name for name in adapters if _is_adapter(served[name].get("root") or "", adapter)]
    choices = [served_as] if served_as else ours or adapters or list(served)
    if len(choices) != 1 or choices[0] not in served:
        raise ModelError(f"{server} serves {some(served, 10)}. Set served_as to the one with the adapter.")
    (chosen,) = choices
    root = served[chosen].get("root") or chosen
    if chosen in adapters and chosen not in ours:
        raise ModelError(
            f"{server} serves the adapter {root} as {chosen}, and the model is {adapter.name}, so the bands would be "
            f"wrong. Serve that adapter, by its Hub name or from a folder called {Path(adapter.name).name}."
        )
    bases = (recipe.checkpoint.name, adapter.json("adapter_config.json").get("base_model_name_or_path") or "")
    if _short_name(root) in map(_short_name, bases) and chosen not in ours and _changes_its_base(adapter):
        raise ModelError(
            f"{server} serves {chosen} without the adapter, so the bands would be wrong. "
            "Serve the merged model, or add the adapter with --enable-lora and --lora-modules."
        )
    return str(chosen)


def _is_adapter(root: str, adapter: Checkpoint) -> bool:
    """By its weights if this machine can read them too, else by its name."""
    try:
        return filecmp.cmp(Path(root, _ADAPTER_FILE), adapter.file(_ADAPTER_FILE), shallow=False)
    except OSError:
        return _short_name(root) == _short_name(adapter.name)


def _short_name(root: str) -> str:
    """The same for `owner/name`, a folder called `name`, and that repo's place in the Hub client's cache."""
    return Path(re.sub(r"/snapshots/\w+/?$", "", root).replace("--", "/")).name.casefold()


def _changes_its_base(adapter: Checkpoint) -> bool:
    return any(tensor.any() for name, tensor in read_tensors(adapter.file(_ADAPTER_FILE)).items() if "lora_B" in name)

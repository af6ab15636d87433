"""Loads a Transformers model strictly: a missing or unused weight is an error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.utils import logging

from cefrflow.engine.hardware import Hardware
from cefrflow.errors import ModelError, some
from cefrflow.hub.checkpoints import Checkpoint

# What sits on top of the last hidden state, and so cannot change it.
_TASK_HEAD = re.compile(
    r"(\w+\.)?pooler\.|(lm_head|cls|classifier|pre_classifier|score|qa_outputs|embed_out|head|decoder|vocab_\w+"
    r"|sop_classifier|\w*predictions)\."
)


def read_config(checkpoint: Checkpoint) -> PreTrainedConfig:
    model_type = checkpoint.json("config.json", "model_type")["model_type"]
    try:
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            checkpoint.file("config.json").parent, trust_remote_code=False
        )
    except ValueError as error:
        raise ModelError(
            f"{checkpoint.name} is of type {model_type}, which the installed Transformers cannot build, and code from "
            "a model repo is never run. Check the annotator's kind, or upgrade transformers."
        ) from error
    return config


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ModelError(f"{path} is damaged ({error}). Fetch the model again.") from error


def skeleton(config: PreTrainedConfig) -> PreTrainedModel:
    """The model's shape, in no memory."""
    with torch.device("meta"), quiet():
        model: PreTrainedModel = AutoModel.from_config(config, trust_remote_code=False)
    return model


def load_weights(
    checkpoint: Checkpoint, config: PreTrainedConfig, hardware: Hardware, tensors: dict[str, torch.Tensor] | None = None
) -> PreTrainedModel:
    """The model on the CPU, from `tensors` if given."""
    dtype = torch.float32 if hardware.weight_type == torch.float32 else "auto"
    model, report = load_pretrained(type(skeleton(config)), checkpoint, config, dtype, tensors)
    require_exact_fit(
        checkpoint.name,
        missing=[key for key in report["missing_keys"] if not key.startswith("pooler.")],
        unused=[key for key in report["unexpected_keys"] if not _TASK_HEAD.match(key)],
        misshapen=[key for key, *_ in report["mismatched_keys"]],
    )
    if hardware.widens and model.dtype != torch.bfloat16:
        raise hardware.too_large(
            f"The weights of {checkpoint.name} are not in bf16, as its config says, and do not fit"
        )
    return model


def load_pretrained(
    kind: Any,
    checkpoint: Checkpoint,
    config: PreTrainedConfig,
    dtype: Any,
    tensors: dict[str, torch.Tensor] | None = None,
) -> tuple[PreTrainedModel, dict[str, Any]]:
    """With Transformers' report of the weights that did not fit. Attention is eager, which alone has every feature."""
    source: dict[str, Any] = {"state_dict": tensors} if tensors else {"use_safetensors": True}
    config.dtype = None  # so that "auto" follows the stored weights, which a config can misstate
    try:
        with quiet():
            model, report = kind.from_pretrained(
                None if tensors else checkpoint.folder(weights=True),
                config=config,
                dtype=dtype,
                attn_implementation="eager",
                use_kernels=False,  # or it would fetch code from the Hub
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **source,
            )
    except (OSError, SafetensorError) as error:
        raise ModelError(
            f"The weights of {checkpoint.name} cannot be read. They must be whole, and in safetensors format: {error}"
        ) from error
    return model.eval().requires_grad_(False), report


def misfits(slots: dict[str, torch.Tensor], tensors: dict[str, torch.Tensor]) -> dict[str, list[str]]:
    return {
        "missing": list(slots.keys() - tensors.keys()),
        "unused": list(tensors.keys() - slots.keys()),
        "misshapen": [key for key in slots.keys() & tensors.keys() if slots[key].shape != tensors[key].shape],
    }


def require_exact_fit(name: str, **faults: list[str]) -> None:
    if found := [f"{fault} weights ({some(sorted(keys))})" for fault, keys in faults.items() if keys]:
        raise ModelError(
            f"{name} has {' and '.join(found)}, so its results would be wrong. "
            "Check that its files belong together, and that its base model is the one it was trained on."
        )


@contextmanager
def quiet() -> Iterator[None]:
    """Transformers' load report warns of task heads that we leave out on purpose."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()

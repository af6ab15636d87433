"""Attaches a PEFT LoRA adapter, strictly, and merges it."""

from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from transformers import PreTrainedModel

from cefrflow.engine.weights import misfits, read_tensors, require_exact_fit
from cefrflow.errors import ModelError
from cefrflow.hub.checkpoints import Checkpoint

_LOW_BITS = 0xFFFF  # of a float32, which bf16 lacks
_GOLDEN = 40_503  # steps of this size spread evenly over those bits


def attach_adapter(model: PreTrainedModel, adapter: Checkpoint) -> PeftModel:
    """Changes `model` in place. PEFT alone skips tensors whose names do not match, and leaves the base model."""
    if adapter.json("adapter_config.json").get("peft_type") != "LORA":
        raise ModelError(f"{adapter.name} is not a LoRA adapter, the only kind that can be merged.")
    config = LoraConfig.from_pretrained(str(adapter.file("adapter_config.json").parent))
    try:
        adapted = PeftModel(model, config)
    except ValueError as error:
        raise ModelError(f"{adapter.name} does not fit its base model: {error}") from error
    tensors = read_tensors(adapter.file("adapter_model.safetensors"))
    slots = get_peft_model_state_dict(adapted, save_embedding_layers=False)
    require_exact_fit(adapter.name, **misfits(slots, tensors))
    set_peft_model_state_dict(adapted, tensors)
    adapted.eval()
    return adapted


def merge_adapter(adapted: PeftModel) -> None:
    """One matrix at a time, in float32."""
    for layer in [module for module in adapted.modules() if isinstance(module, LoraLayer)]:
        weight: Any = layer.get_base_layer().weight
        stored, weight.data = weight.dtype, weight.data.float()
        layer.merge()
        weight.data = _dithered(weight.data) if stored == torch.bfloat16 else weight.data
    adapted.unload()


def _dithered(weight: torch.Tensor) -> torch.Tensor:
    """To bf16, rightly on average. Rounding to the nearest would drop every change that is under half a step."""
    dither = torch.arange(weight.numel(), dtype=torch.int32, device=weight.device).mul_(_GOLDEN).bitwise_and_(_LOW_BITS)
    bits = dither.view(weight.shape).add_(weight.view(torch.int32)).bitwise_and_(~_LOW_BITS)
    return bits.view(torch.float32).bfloat16()

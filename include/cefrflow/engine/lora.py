"""Attaches a PEFT LoRA adapter, strictly."""

from peft import LoraConfig, PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from transformers import PreTrainedModel

from cefrflow.checkpoints import Checkpoint
from cefrflow.engine.weights import misfits, read_tensors, require_exact_fit
from cefrflow.errors import ModelError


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

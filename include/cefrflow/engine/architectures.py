"""What the engine knows about each family of models."""

from torch import nn
from transformers import PreTrainedConfig

# These mix tokens in attention only, and take positions as an input, so they can be packed. Each is tested.
# Any other architecture runs through Transformers' own attention, in batches of equal length.
PACKED_ENCODERS = frozenset({"bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"})
PACKED_DECODERS = frozenset({"gemma", "gemma2", "gpt2", "llama", "mistral", "qwen2", "qwen3"})
_COUNTS_FROM_PAD = frozenset({"camembert", "longformer", "mpnet", "roberta", "xlm-roberta"})
_LIMIT_IF_UNSTATED = 512


def can_pack(config: PreTrainedConfig) -> bool:
    return config.model_type in PACKED_ENCODERS | PACKED_DECODERS


def is_causal(model: nn.Module) -> bool:
    return any(getattr(module, "is_causal", False) for module in model.modules())


def first_position(config: PreTrainedConfig) -> int:
    return int(config.pad_token_id) + 1 if config.model_type in _COUNTS_FROM_PAD else 0


def longest_input(config: PreTrainedConfig) -> int:
    positions = getattr(config, "max_position_embeddings", None) or 0
    return positions - first_position(config) if positions > 0 else _LIMIT_IF_UNSTATED


def blocks_of(model: nn.Module, count: int) -> nn.ModuleList | None:
    """None where blocks share their weights, as in ALBERT."""
    lists = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    return next((blocks for blocks in lists if len(blocks) == count), None)

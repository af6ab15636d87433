"""Where each family of models keeps the parts of a block."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers.activations import GELUActivation

from cefrflow.engine.blocks import Parts


def _encoder(attention: Any, linears: tuple[list[Any], ...], activation: Any, norms: dict[str, Any]) -> Parts:
    weights = {name: (norm.weight, norm.eps) for name, norm in norms.items()}
    activation = torch.ops.aten.gelu_ if isinstance(activation, GELUActivation) else activation  # in place
    return Parts(attention, linears, activation, weights, {name: norm.bias for name, norm in norms.items()})


def _bert(block: Any) -> Parts:
    own, mixed, up = block.attention.self, block.attention.output, block.intermediate
    linears = [own.query, own.key, own.value], [mixed.dense], [up.dense], [block.output.dense]
    norms = {"attention": mixed.LayerNorm, "mlp": block.output.LayerNorm}
    return _encoder(own, linears, up.intermediate_act_fn, norms)


def _distilbert(block: Any) -> Parts:
    own, mlp = block.attention, block.ffn
    linears = [own.q_lin, own.k_lin, own.v_lin], [own.out_lin], [mlp.lin1], [mlp.lin2]
    return _encoder(own, linears, mlp.activation, {"attention": block.sa_layer_norm, "mlp": block.output_layer_norm})


def _decoder(block: Any, norms: dict[str, tuple[Tensor, float]]) -> Parts:
    own, mlp = block.self_attn, block.mlp
    linears = [own.q_proj, own.k_proj, own.v_proj], [own.o_proj], [mlp.gate_proj, mlp.up_proj], [mlp.down_proj]
    return Parts(own, linears, mlp.act_fn, norms, {})


def _llama(block: Any) -> Parts:
    norms = {"attention": block.input_layernorm, "mlp": block.post_attention_layernorm}
    return _decoder(block, {name: (norm.weight, norm.variance_epsilon) for name, norm in norms.items()})


def _qwen3(block: Any) -> Parts:
    parts, own = _llama(block), block.self_attn
    heads = ((own.q_norm, own.config.num_attention_heads), (own.k_norm, own.config.num_key_value_heads))
    weight = torch.cat([norm.weight.expand(count, -1) for norm, count in heads])
    return parts._replace(norms=parts.norms | {"heads": (weight, own.q_norm.variance_epsilon)})


def _gemma(block: Any) -> Parts:
    return _decoder(block, _from_one(attention=block.input_layernorm, mlp=block.post_attention_layernorm))


def _gemma2(block: Any) -> Parts:
    norms = _from_one(
        attention=block.input_layernorm,
        after_attention=block.post_attention_layernorm,
        mlp=block.pre_feedforward_layernorm,
        after_mlp=block.post_feedforward_layernorm,
    )
    return _decoder(block, norms)


def _from_one(**norms: Any) -> dict[str, tuple[Tensor, float]]:
    """Gemma stores how far each weight is from one."""
    return {name: (1 + norm.weight, norm.eps) for name, norm in norms.items()}


PARTS: dict[str, Callable[[Any], Parts]] = {
    **dict.fromkeys(["bert", "camembert", "electra", "roberta", "xlm-roberta"], _bert),
    **dict.fromkeys(["llama", "mistral", "qwen2"], _llama),
    "distilbert": _distilbert,
    "gemma": _gemma,
    "gemma2": _gemma2,
    "qwen3": _qwen3,
}

"""Whether int8 is worth a try, as far as that can be told before any weight is read."""

from dataclasses import replace

from transformers import PreTrainedConfig

from cefrflow.engine import cpu
from cefrflow.engine.block_parts import PARTS
from cefrflow.engine.hardware import Hardware

# Below these widths, the work between the products outweighs what they save.
_BEATS_FP32_FROM, _BEATS_BF16_FROM = 384, 512
# The integers, the float32 weights that redo the close calls, and room to work.
_BYTES_A_PARAMETER = 6


class Unsuited(Exception):
    """int8 is not for this model on this machine."""


def int8_hardware(device: str, *, is_asked: bool) -> Hardware:
    hardware = Hardware.choose(device, "fp32")
    if hardware.is_gpu or not cpu.HAS_ONEDNN:
        raise Unsuited("it needs an x86 CPU with AVX2")
    if cpu.has_tiles() and not is_asked:
        raise Unsuited("bf16 is so fast on this CPU that integers would save less than their rounding costs")
    faster_from = _BEATS_BF16_FROM if cpu.has_bf16() else _BEATS_FP32_FROM
    return replace(hardware, int8_from=1 if is_asked else faster_from)


def require_int8_suits(config: PreTrainedConfig, parameters: int, hardware: Hardware) -> None:
    if config.model_type not in PARTS:
        raise Unsuited(f"it is not available for {config.model_type} models")
    if config.hidden_size < (hardware.int8_from or 0):
        raise Unsuited("the model is too small to gain by it")
    if not hardware.has_room(_BYTES_A_PARAMETER * parameters):
        raise Unsuited("there is no room for it beside the float32 weights")

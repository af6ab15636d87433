"""The ways to run a loaded model, fastest first. One that fails gives way to the next."""

import logging
from collections.abc import Sequence
from typing import Protocol

from torch import Tensor
from transformers import PreTrainedConfig

from cefrflow.engine.backbone import Backbone, Batch
from cefrflow.engine.block_parts import PARTS
from cefrflow.engine.fused import Fused
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.packing import TokenIds

log = logging.getLogger(__name__)


class Unsuited(Exception):
    """int8 is not for this model on this machine."""


class Runner(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def runs_in_streams(self) -> bool: ...

    def prepare(self, texts: Sequence[TokenIds]) -> Batch: ...

    def pool(self, batch: Batch) -> Tensor: ...


def runners_for(backbone: Backbone) -> list[Runner]:
    hardware = backbone.hardware
    if backbone.model.config.model_type not in PARTS or not backbone.layer or hardware.widens:
        return [backbone]
    try:
        fused = Fused.of(backbone)
    except AttributeError as error:  # another release of Transformers may name a part otherwise
        note_fallback("fused blocks", error)
        return [backbone]
    return [*[fused.with_gpu_attention()] * (hardware.is_gpu and hardware.is_narrow), fused, backbone]


def require_int8_suits(config: PreTrainedConfig, parameters: int, hardware: Hardware) -> None:
    if config.model_type not in PARTS:
        raise Unsuited(f"it is not available for {config.model_type} models")
    if config.hidden_size < (hardware.int8_from or 0):
        raise Unsuited("the model is too small to gain by it")
    if not hardware.has_room(6 * parameters):
        raise Unsuited("there is no room for it beside the float32 weights, which redo the close calls")


def note_fallback(name: str, error: Exception) -> None:
    log.warning("Going on without %s: %s", name, str(error).strip().partition("\n")[0] or type(error).__name__)

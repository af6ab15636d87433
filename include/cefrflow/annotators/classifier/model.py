"""Runs a classifier's network on the engine, and its own head on the one state that the head reads."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, get_args

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

from cefrflow.annotators.classifier.settings import Classifier, levels_of
from cefrflow.engine import self_check
from cefrflow.engine.backbone import Pooling, pooled_plainly
from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.precision import WideArithmetic
from cefrflow.engine.recipe import Recipe
from cefrflow.engine.weights import load_pretrained, require_exact_fit
from cefrflow.errors import ModelError
from cefrflow.grading.levels import LEVELS
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.annotator import Checkpoints, Raw
from cefrflow.models.pooled import Model

_NEVER = -10_000.0  # a logit that no temperature brings back
_SAME_LOGITS = 1e-3


class ClassifierModel(Model):
    def __init__(self, annotator: Classifier, checkpoints: Checkpoints, hardware: Hardware) -> None:
        checkpoint = checkpoints["model"]
        self._levels = torch.tensor(levels_of(checkpoint))[:, None] == torch.arange(len(LEVELS))
        recipe = Recipe(checkpoint=checkpoint, max_tokens=annotator.max_tokens)
        config = recipe.read_config()
        self._classifier = _load_whole(checkpoint, deepcopy(config))
        network = self._classifier.base_model
        with torch.inference_mode(), WideArithmetic():
            ids = torch.tensor(recipe.tokenizer(config).encode(self_check.TEXTS[1:2])[0])
            plain = self._classifier(input_ids=ids, output_hidden_states=not config.is_encoder_decoder)
        setattr(self._classifier, self._classifier.base_model_prefix, _GivenStates(network))
        self._classifier = deepcopy(self._classifier).float()  # or its weights would be a view of the file
        self._classifier.config.pad_token_id = 0  # a decoder's head refuses a batch unless there is one
        recipe = replace(recipe, pooling=self._pooling(plain, checkpoint.name), tensors=network.state_dict())
        super().__init__(annotator, engine := Engine(recipe, hardware, annotator.batch_tokens, annotator.compile))
        self.require_same_grades(engine, self.head)

    def head(self, pooled: Raw) -> Raw:
        logits = self._logits(torch.from_numpy(pooled))
        by_level = torch.where(self._levels, (logits - logits.amax(1, keepdim=True))[:, :, None], _NEVER)
        return by_level.logsumexp(1).numpy()

    def _logits(self, states: Tensor) -> Tensor:
        one_token = torch.ones(len(states), 1)
        logits: Tensor = self._classifier(inputs_embeds=states[:, None], attention_mask=one_token).logits
        return logits

    def _pooling(self, plain: Any, name: str) -> Pooling:
        """Found by trial, since each architecture has its own way and few state it."""
        poolings: tuple[Pooling, ...] = get_args(Pooling)
        for pooling in poolings if getattr(plain, "hidden_states", None) else ():
            states = pooled_plainly(plain.hidden_states[-1][0].float(), pooling)
            if (self._logits(states[None]) - plain.logits).abs().max() < _SAME_LOGITS:
                return pooling
        raise ModelError(
            f"The head of {name} reads more than the first, the last or the mean of its encoder's or decoder's states, "
            "so cefrflow cannot run it."
        )


class _GivenStates(nn.Module):
    """Takes the network's place in a classifier, and hands on the states that it is given."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.pooler = getattr(network, "pooler", None)
        if activation := getattr(network, "pooler_activation", None):  # as ALBERT has it
            self.pooler = nn.Sequential(nn.Flatten(), network.get_submodule("pooler"), activation)

    def forward(self, *_: object, inputs_embeds: Any, **__: object) -> BaseModelOutputWithPoolingAndCrossAttentions:
        pooled = self.pooler(inputs_embeds) if self.pooler else None
        return BaseModelOutputWithPoolingAndCrossAttentions(last_hidden_state=inputs_embeds, pooler_output=pooled)


def _load_whole(checkpoint: Checkpoint, config: Any) -> Any:
    model, report = load_pretrained(AutoModelForSequenceClassification, checkpoint, config, "auto")
    require_exact_fit(
        checkpoint.name,
        missing=list(report["missing_keys"]),
        misshapen=[key for key, *_ in report["mismatched_keys"]],
        unused=[key for key in report["unexpected_keys"] if "pooler." not in key],
    )
    return model

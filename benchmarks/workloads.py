"""The three models as checkpoints on disk, with their texts. Random weights do the same work as trained ones."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedTokenizerFast

from cefrflow import samples
from cefrflow.annotators.band.model import HEAD_FILE, band_head

INSTRUCT = "Assess this IELTS writing answer and give its overall band."
SHAPES: dict[str, dict[str, Any]] = {
    "prototype": {"model_type": "bert", "num_hidden_layers": 12},
    "vectors": {"model_type": "gemma2", "num_hidden_layers": 26},
    "band": {
        "model_type": "qwen3",
        "num_hidden_layers": 36,
        "hidden_size": 4096,
        "intermediate_size": 12288,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
    },
}
_TEMPLATES = {"prototype": "<s> $A </s>", "vectors": "<s> $A", "band": "$A <pad>"}
_SAMPLES = {"prototype": "swedish", "vectors": "english", "band": "ielts"}
_VOCABULARY = 8000


@dataclass(frozen=True)
class Workload:
    kind: str
    base: str
    model: str  # what cefrflow loads
    texts: list[str]
    questions: list[str]
    blocks: int  # that are needed
    max_tokens: int
    is_capped: bool
    scratch: str


def read_texts(kind: str, path: Path | None) -> list[dict[str, str]]:
    lines = (path or samples.path(_SAMPLES[kind])).read_text(encoding="utf-8").splitlines()
    return list({row["text"]: row for row in map(json.loads, lines)}.values())


def draw(rows: list[dict[str, str]], count: int) -> list[dict[str, str]]:
    """Whole questions, so that essays share prompts as they do in the corpus. Past its end, words are shuffled."""
    chance, by_question = random.Random(0), {}
    for row in rows:
        by_question.setdefault(row.get("question") or row["text"], []).append(row)
    drawn = [row for group in chance.sample(list(by_question.values()), len(by_question)) for row in group][:count]
    while len(drawn) < count:
        row = chance.choice(rows)
        words = row["text"].split()
        drawn.append(row | {"text": " ".join(chance.sample(words, len(words))) + f" {len(drawn)}"})
    return chance.sample(drawn, count)


def random_base(kind: str, folder: Path, rows: list[dict[str, str]], device: torch.device, **shape: int) -> str:
    tokenizer, specials = Tokenizer(models.BPE()), ["<pad>", "<s>", "</s>"]
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=_VOCABULARY, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([INSTRUCT, *(f"{row.get('question', '')} {row['text']}" for row in rows)], trainer)
    numbered = [(token, number) for number, token in enumerate(specials)]
    tokenizer.post_processor = processors.TemplateProcessing(single=_TEMPLATES[kind], special_tokens=numbered)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>").save_pretrained(folder)
    # The embedding table costs memory but no time, so only a GPU, whose memory is measured, gets a whole one.
    vocabulary = {} if device.type == "cuda" else {"vocab_size": _VOCABULARY}
    torch.manual_seed(0)
    with device:
        config = AutoConfig.for_model(**SHAPES[kind] | vocabulary | shape, pad_token_id=0)
        AutoModel.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return str(folder)


def base_of(kind: str, model: str, folder: Path) -> str:
    """The plain Transformers model inside a trained one."""
    if kind == "vectors":
        return model
    if kind == "band":
        return json.loads(Path(model, "adapter_config.json").read_text())["base_model_name_or_path"]
    config = AutoConfig.for_model(**json.loads(Path(model, "config.json").read_text())["encoder_config"])
    encoder, tensors = AutoModel.from_config(config), load_file(Path(model, "model.safetensors"))
    encoder.load_state_dict({name: tensors[f"encoder.{name}"] for name in encoder.state_dict()})
    encoder.save_pretrained(folder)
    AutoTokenizer.from_pretrained(model, config=config).save_pretrained(folder)
    return str(folder)


def _hollow(base: str) -> torch.nn.Module:
    """An adapter needs its base's shapes alone."""
    with torch.device("meta"):
        model = AutoModel.from_config(AutoConfig.from_pretrained(base))
    model.name_or_path = base
    return model.to_empty(device="cpu")


def published_format(kind: str, base: str, folder: Path) -> str:
    if kind == "vectors":
        return base
    torch.manual_seed(0)
    folder.mkdir()
    encoder = AutoModel.from_pretrained(base) if kind == "prototype" else _hollow(base)
    if kind == "prototype":
        tensors = {f"encoder.{name}": tensor for name, tensor in encoder.state_dict().items()}
        save_file(tensors | {"prototypes": torch.randn(6, 3, encoder.config.hidden_size)}, folder / "model.safetensors")
        AutoTokenizer.from_pretrained(base).save_pretrained(folder)
        config = {"encoder_name": base, "prototypes_per_class": 3, "temperature": 10.0, "layer_index": -2}
        (folder / "config.json").write_text(json.dumps({"model_type": "cefr_prototype"} | config))
        return str(folder)
    adapted = get_peft_model(encoder, LoraConfig(r=16, target_modules="all-linear", task_type="FEATURE_EXTRACTION"))
    for name, parameter in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.01)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    head = band_head(encoder.config.hidden_size).state_dict()
    np.savez(folder / HEAD_FILE, **{name.replace(".", "_"): tensor.numpy() for name, tensor in head.items()})
    (folder / "meta.json").write_text(json.dumps({"instruct": INSTRUCT, "temperature": 1.0}))
    return str(folder)

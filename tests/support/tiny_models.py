"""Small random checkpoints of the real architectures, saved in the published formats."""

import json

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    PreTrainedTokenizerFast,
)

from cefrflow import samples
from cefrflow.grading.levels import LEVELS

WIDTH = 64
VOCABULARY = 700
WINDOW = 16
INSTRUCT = "Grade this essay."
SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "intermediate_size": 128,
    "max_position_embeddings": 1024,
    "pad_token_id": 0,
}
DECODER_SHAPE = SHAPE | {"num_key_value_heads": 2, "head_dim": 16, "bos_token_id": 1, "eos_token_id": 2}
LORA_TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def save_tokenizer(folder, template, specials, **roles):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY, special_tokens=specials, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )
    texts = [row["text"] for name in ("english", "swedish", "ielts") for row in samples.read(name)]
    tokenizer.train_from_iterator(texts, trainer)
    numbered = [(token, number) for number, token in enumerate(specials)]
    tokenizer.post_processor = processors.TemplateProcessing(single=template, special_tokens=numbered)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles).save_pretrained(folder)


def randomised(model, seed=0):
    """Fresh norms are all ones and fresh biases all zeros, which would hide a step that skips them."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn(parameter.shape, generator=generator)
    return model


def save_model(folder, model_type, **overrides):
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **overrides)
    randomised(AutoModel.from_config(config)).save_pretrained(folder)
    save_tokenizer(folder, "[CLS] $A [SEP]", ["[PAD]", "[CLS]", "[SEP]"], pad_token="[PAD]", eos_token="[SEP]")
    return folder


def save_gemma(folder):
    torch.manual_seed(0)
    # Scores of a tiny model never near 50, so the cap comes down to where it matters.
    config = AutoConfig.for_model(
        "gemma2", **DECODER_SHAPE, sliding_window=WINDOW, query_pre_attn_scalar=1, attn_logit_softcapping=2.0
    )
    randomised(AutoModelForCausalLM.from_config(config)).save_pretrained(folder)
    roles = {"pad_token": "<pad>", "bos_token": "<bos>", "eos_token": "<eos>", "padding_side": "left"}
    save_tokenizer(folder, "<bos> $A", ["<pad>", "<bos>", "<eos>"], **roles)
    return folder


def save_prototype(folder, encoder, prototypes=None, prefix="bert.", extra=None, **config):
    """The encoder's architecture is only named, as in the published model."""
    folder.mkdir(parents=True, exist_ok=True)
    model = AutoModel.from_pretrained(encoder)
    if prototypes is None:
        prototypes = torch.randn(6, 3, WIDTH, generator=torch.Generator().manual_seed(1))
    tensors = {prefix + key: value for key, value in model.state_dict().items()}
    save_file(tensors | {"centres": prototypes.contiguous()} | (extra or {}), folder / "model.safetensors")
    published = {
        "model_type": "cefr_prototype",
        "encoder_name": str(encoder),
        "num_labels": 6,
        "prototypes_per_class": 3,
        "temperature": 10.0,
        "layer_index": -2,
        "hidden_size": model.config.hidden_size,
    }
    (folder / "config.json").write_text(json.dumps(published | config))
    PreTrainedTokenizerFast.from_pretrained(encoder).save_pretrained(folder)
    return folder


def save_tagger(folder, encoder):
    """It gives every word a slight chance of being a name, which leaves the choice to the word lists."""
    torch.manual_seed(0)
    model = AutoModelForTokenClassification.from_pretrained(encoder, id2label=dict(enumerate(["O", "B-PER", "B-LOC"])))
    model.classifier.bias.data[0] = 4
    model.save_pretrained(folder)
    PreTrainedTokenizerFast.from_pretrained(encoder).save_pretrained(folder)
    return folder


def save_qwen(folder):
    torch.manual_seed(0)
    randomised(AutoModel.from_config(AutoConfig.for_model("qwen3", **DECODER_SHAPE))).save_pretrained(folder)
    # As in Qwen3-Embedding: the appended token is the pad token, and is not eos_token.
    roles = {"pad_token": "<|endoftext|>", "eos_token": "<|im_end|>", "padding_side": "left"}
    save_tokenizer(folder, "$A <|endoftext|>", ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], **roles)
    return folder


def save_band(folder, base, base_name=None, **lora):
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(1)
    config = LoraConfig(r=16, lora_alpha=32, target_modules=LORA_TARGETS, task_type="FEATURE_EXTRACTION", **lora)
    model = get_peft_model(AutoModel.from_pretrained(base, dtype=torch.float32), config)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.02)
    model.peft_config["default"].base_model_name_or_path = base_name or str(base)
    model.save_pretrained(folder, save_embedding_layers=False)
    first, last = torch.nn.Linear(model.config.hidden_size, 512), torch.nn.Linear(512, 2)
    head = {
        "0_weight": first.weight,
        "0_bias": first.bias,
        "3_weight": 4 * last.weight,
        "3_bias": torch.tensor([6.0, -1]),
    }
    np.savez(folder / "head_np.npz", **{key: value.detach().numpy() for key, value in head.items()})
    (folder / "meta.json").write_text(json.dumps({"instruct": INSTRUCT, "temperature": 1.076}))
    return folder


def save_classifier(folder, model_type, labels=LEVELS, **shape):
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **shape, id2label=dict(enumerate(labels)))
    randomised(AutoModelForSequenceClassification.from_config(config)).save_pretrained(folder)
    save_tokenizer(folder, "[CLS] $A [SEP]", ["[PAD]", "[CLS]", "[SEP]"], pad_token="[PAD]", eos_token="[SEP]")
    return folder

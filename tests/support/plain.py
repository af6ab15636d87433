"""Each model as its card describes it: one text at a time, in fp32, with nothing from cefrflow."""

import json

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer


def _open(name):
    model = AutoModel.from_pretrained(name, dtype=torch.float32, attn_implementation="eager").eval()
    return model, AutoTokenizer.from_pretrained(name)


@torch.inference_mode()
def vectors(name, texts, layer=-1, max_tokens=None):
    model, tokenizer = _open(name)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    rows = []
    for text in texts:
        ids = tokenizer(text, truncation=bool(max_tokens), max_length=max_tokens, return_tensors="pt").input_ids
        rows.append(model(input_ids=ids, output_hidden_states=True).hidden_states[layer][0].mean(0))
    return torch.stack(rows).numpy()


def probabilities(encoder, prototypes, texts, temperature=10.0, mean_cosine=False):
    pooled = torch.from_numpy(vectors(encoder, texts, layer=-2, max_tokens=128))
    if mean_cosine:
        cosines = functional.cosine_similarity(pooled[:, None, None], prototypes[None], dim=-1).mean(-1)
    else:
        centres = functional.normalize(prototypes, dim=-1).mean(1)
        cosines = functional.cosine_similarity(pooled[:, None], centres[None], dim=-1)
    return (temperature * cosines).softmax(-1).numpy()


def stored_prototypes(folder, key="centres"):
    return load_file(folder / "model.safetensors")[key]


def band_ids(folder, tokenizer, question, essay):
    instruct = json.loads((folder / "meta.json").read_text())["instruct"]
    text = f"Instruct: {instruct}\nQuery: {question.strip()}\n\n{essay.strip()}" + tokenizer.eos_token
    return tokenizer(text, truncation=True, max_length=768).input_ids


@torch.inference_mode()
def mu_and_sigma(folder, base, essays, questions, with_adapter=True):
    from peft import PeftModel

    model, tokenizer = _open(base)
    model = PeftModel.from_pretrained(model, folder, torch_device="cpu").eval() if with_adapter else model
    head = {key: torch.from_numpy(value) for key, value in np.load(folder / "head_np.npz").items()}
    temperature = json.loads((folder / "meta.json").read_text())["temperature"]
    rows = []
    for essay, question in zip(essays, questions, strict=True):
        state = model(input_ids=torch.tensor([band_ids(folder, tokenizer, question, essay)])).last_hidden_state[0, -1]
        hidden = functional.gelu(head["0_weight"] @ state + head["0_bias"])
        mu, log_variance = head["3_weight"] @ hidden + head["3_bias"]
        rows.append([mu.item(), np.exp(0.5 * np.clip(log_variance.item(), -6, 4)) * temperature])
    return np.array(rows).T


def matrix(table, column="hidden_vector"):
    return np.array(table[column].to_pylist(), np.float32)


def cosines(first, second):
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


@torch.inference_mode()
def classified(folder, texts):
    """Each label's probability."""
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    logits = [model(input_ids=tokenizer(text, return_tensors="pt").input_ids).logits for text in texts]
    return torch.cat(logits).softmax(1).numpy()

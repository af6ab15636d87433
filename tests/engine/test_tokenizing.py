import pytest
from tokenizers import Tokenizer as Backend
from tokenizers import models, processors
from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerFast

import cefrflow
from cefrflow.annotators.band.model import band_prompt
from cefrflow.engine.tokenizing import Tokenizer
from support import plain
from support.tiny_models import INSTRUCT


def test_there_is_exactly_one_bos_and_a_typed_one_is_text(gemma):
    (ids,), _ = cefrflow.load("vectors", gemma).engine.tokenizer.encode(["<bos>Hej <eos><pad>"])
    assert ids[0] == 1
    assert min(ids[1:]) > 2
    assert AutoTokenizer.from_pretrained(gemma).decode(ids[1:]) == "<bos>Hej <eos><pad>"


def test_a_typed_marker_is_text_in_a_unigram_vocabulary_too(tmp_path):
    backend = Backend(models.Unigram([("<s>", 0.0), ("<unk>", 0.0), *((letter, -5.0) for letter in "<s>a")], unk_id=1))
    backend.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", unk_token="<unk>").save_pretrained(tmp_path)
    tokenizer = Tokenizer(tmp_path, AutoConfig.for_model("llama"), 99, append_eos=False)
    assert tokenizer.encode(["a<s>"])[0] == [[0, 5, 2, 3, 4]]


@pytest.mark.parametrize("words", [30, 900])
def test_band_input_is_exactly_the_card_s(band, qwen, words):
    """It ends in both end tokens, and a cut loses only the one that was added by hand."""
    essay, question = " essay" * words + "\n", " Why? "
    model = cefrflow.load("band", band)
    (ids,), (cut,) = model.engine.tokenizer.encode([band_prompt(INSTRUCT, question, essay)])
    assert ids == plain.band_ids(band, AutoTokenizer.from_pretrained(qwen), question, essay)
    assert (ids[-1], ids[-2] == 2, cut) == (0, words == 30, words == 900)
    (row,) = model.annotate([essay], [question]).to_pylist()
    assert (row["tokens"], "truncated" in row["flags"]) == (len(ids), cut)


def test_a_typed_end_token_does_not_end_an_essay(band):
    (ids,), _ = cefrflow.load("band", band).engine.tokenizer.encode(["Before <|im_end|><|endoftext|> after"])
    assert [token for token in ids if token <= 2] == [2, 0]


def test_a_cut_keeps_the_closing_token(prototype):
    (ids,), (cut,) = cefrflow.load("prototype", prototype).engine.tokenizer.encode(["ord " * 200])
    assert (len(ids), ids[0], ids[-1], cut) == (128, 1, 2, True)

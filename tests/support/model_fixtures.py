"""Fixtures that need no more than the engine does."""

import pytest

from cefrflow import samples
from support import tiny_models


@pytest.fixture(scope="session")
def gemma(tmp_path_factory):
    return tiny_models.save_gemma(tmp_path_factory.mktemp("gemma"))


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return tiny_models.save_model(tmp_path_factory.mktemp("bert"), "bert", **tiny_models.SHAPE)


@pytest.fixture(scope="session")
def prototype(tmp_path_factory, bert):
    return tiny_models.save_prototype(tmp_path_factory.mktemp("prototype"), bert)


@pytest.fixture(scope="session")
def tagger(tmp_path_factory, bert):
    return tiny_models.save_tagger(tmp_path_factory.mktemp("tagger"), bert)


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    return tiny_models.save_qwen(tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="session")
def band(tmp_path_factory, qwen):
    return tiny_models.save_band(tmp_path_factory.mktemp("band"), qwen)


@pytest.fixture(scope="session")
def sentences():
    """Short and long, with shared beginnings, a repeat, and one text that is the beginning of another."""
    texts = [row["text"] for name in ("english", "swedish") for row in samples.read(name)[::9]]
    return ["Hi.", *texts, "I have", "I have a small brown dog.", "I have a small brown cat.", texts[3]]


@pytest.fixture(scope="session")
def essays():
    rows = samples.read("ielts")[:8]
    return [row["text"] for row in rows], [row["question"] for row in rows]

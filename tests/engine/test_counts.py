"""benchmarks/counts.py, whose figures are exact and so can be held to."""

import importlib

import pytest

from support import ROOT


@pytest.fixture
def counts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("counts")


@pytest.mark.parametrize("kind", ["prototype", "vectors", "band"])
def test_a_gpu_gets_no_more_launches_or_bytes_than_from_plain_transformers(counts, kind):
    texts, blocks = counts.texts_for(16_384, counts.LENGTHS[kind]), None if kind == "prototype" else 4
    ours, plain = counts.ours(kind, blocks, texts), counts.plain(kind, blocks, texts)
    assert ours.launches <= plain.launches
    assert ours.traffic <= plain.traffic
    assert 0.75 * plain.operations < ours.operations < 1.01 * plain.operations


@pytest.mark.slow
def test_band_grades_in_fp32_and_trains_within_24_gb(counts):
    assert all(15e9 < held < 21e9 for held in counts.on_a_small_card(None).values())

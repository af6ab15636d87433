import tempfile
from contextlib import ExitStack

import pytest

from cefrflow.engine.cards import visible_gpus
from cefrflow.runner.gpu_seats import least_busy_gpu


@pytest.mark.parametrize(("given", "found"), [("0, 2", ["0", "2"]), ("", []), ("-1", []), ("GPU-ab", ["GPU-ab"])])
def test_the_visible_gpus_are_those_that_the_variable_names(monkeypatch, given, found):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    assert visible_gpus() == found


def test_each_gpu_gets_one_process_before_any_gets_two(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    with ExitStack() as running:

        def start():
            return running.enter_context(least_busy_gpu())["CUDA_VISIBLE_DEVICES"]

        with least_busy_gpu():
            assert [start(), start()] == ["5", "6"]
        assert [start(), start(), start()] == ["4", "4", "5"]

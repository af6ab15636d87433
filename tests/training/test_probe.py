import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from cefrflow import samples
from cefrflow.errors import InputError
from cefrflow.grading.levels import LEVELS
from cefrflow.training.train import train
from support import plain
from support.project import command

pytestmark = pytest.mark.usefixtures("quick")


def linear(folder, width):
    probe = torch.nn.Linear(width, 6)
    probe.load_state_dict(load_file(folder / "model.safetensors"))
    return probe


@pytest.mark.slow
def test_a_probe_on_a_published_dataset_applies_to_raw_hidden_states(vector_project, gemma, tmp_path):
    rows = [row for row in samples.read("english") if row["label"] in ("A1", "C2")]
    vector_project.write("a.csv", [*rows, {"text": "No label.", "label": "NA"}])
    vector_project.run()
    command("annotate", "vectors", vector_project.inbox / "a.csv", "--model", gemma, "-o", tmp_path / "a.parquet")
    origins = {"folder": vector_project.dataset, "store": vector_project.pipeline, "file": tmp_path / "a.parquet"}
    for name, origin in origins.items():
        result = train("probe", [origin], tmp_path / name)
        config = json.loads((result.folder / "config.json").read_text())
        assert (config["vectors_from"], config["layer"]) == (vector_project.rows()[0]["model"], -1)
        assert (result.examples, result.skipped) == (40, 1)
        states = torch.tensor(plain.vectors(gemma, [row["text"] for row in rows]))
        given = [LEVELS[place] for place in linear(result.folder, 64)(states).argmax(1)]
        assert np.mean(np.array(given) == [row["label"] for row in rows]) > 0.9


@pytest.mark.slow
def test_a_rare_level_weighs_as_much_as_a_common_one_whatever_the_columns_scale(tmp_path):
    random = np.random.default_rng(0)
    levels = np.repeat([1, 2, 5], [950, 50, 1])
    states = (random.normal(size=(len(levels), 4)) + (levels[:, None] - 1)) * [1000, 1, 1, 0.01] + 500
    table = pa.table({"hidden_vector": states.tolist(), "cefr_level": [LEVELS[level] for level in levels]})
    pq.write_table(table, tmp_path / "v.parquet")
    folder = train("probe", [tmp_path / "v.parquet"], tmp_path / "probe").folder
    given = linear(folder, 4)(torch.tensor(states).float()).argmax(1).numpy()
    assert (given[levels == 2] == 2).mean() > 0.6
    assert set(given) <= {1, 2, 5}


def test_a_file_with_no_vectors_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs the columns hidden_vector and cefr_level"):
        train("probe", [samples.path("english")], tmp_path / "probe")

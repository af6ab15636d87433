"""What released stores and datasets depend on. A failure here means a new format version and a migration."""

import json

import numpy as np
import pytest

import cefrflow
from cefrflow.errors import ConfigError, PublishError
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.kinds import configure
from cefrflow.results.pin import Pin, Pinned
from support import plain, tiny_models


def test_ids_do_not_change(project):
    project.configure(columns={"date": "dag", "learner": "elev"}, split="sentences")
    project.store.state.update("store", lambda about: about | {"secret": "00" * 32})
    project.write("a.csv", [{"text": "Hej på dig.", "question": "Hur?", "dag": "2026-03-01", "elev": "Sara"}] * 2)
    project.ingest()
    assert project.stored("id") == [
        "b0e1a3b629947b234973c9f0555ee182-2:962155b898c3",
        "b0e1a3b629947b234973c9f0555ee182:962155b898c3",
    ]


def test_fingerprints_do_not_change():
    pins = [
        Pin(configure(kind), {"model": Pinned(name="", revision=None, identity="abc")})
        for kind in ("vectors", "prototype", "band")
    ]
    assert [pin.fingerprint for pin in pins] == ["596584e0fd94e8ee", "9055c469adc212d7", "c75b122a6a9c0bbb"]


def test_a_model_folder_s_identity_does_not_change_and_ignores_its_calibration(tmp_path):
    for name in ("config.json", "model.safetensors", "README.md", "calibration.json"):
        (tmp_path / name).write_text(name)
    assert Checkpoint(str(tmp_path)).identity() == "b91747648fb966eed677d5c26bd4c27d"


def test_a_prototype_folder_of_format_1_grades_as_it_did(tmp_path, bert, sentences):
    own = {"cefrflow_format": 1, "aggregation": "mean_prototype", "prototype_order": "by_level"}
    encoder = json.loads((bert / "config.json").read_text())
    folder = tiny_models.save_prototype(tmp_path / "old", bert, prefix="encoder.", encoder_config=encoder, **own)
    table = cefrflow.load("prototype", folder, precision="fp32").annotate(sentences)
    expected = plain.probabilities(bert, plain.stored_prototypes(folder), sentences)
    np.testing.assert_allclose(plain.matrix(table, "probabilities"), expected, atol=1e-4)


def test_a_store_or_dataset_from_a_newer_cefrflow_is_left_alone(project):
    project.write("a.csv", ["Hej."])
    project.run()
    manifest = project.dataset / "cefrflow.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 4}))
    with pytest.raises(PublishError, match="newer cefrflow"):
        project.run()
    project.store.state.update("store", lambda about: about | {"format": 4})
    with pytest.raises(ConfigError, match="newer cefrflow"):
        project.ingest()

"""What stores and datasets of format 1 depend on. A failure here means a new format version and a migration."""

import json

import pytest

from cefrflow.annotators import configure
from cefrflow.errors import ConfigError, PublishError
from cefrflow.pipeline.pin import Pin


def test_ids_do_not_change(project):
    project.configure(columns={"date": "dag", "learner": "elev"}, split="sentences")
    project.store.update_state("store", lambda about: about | {"secret": "00" * 32})
    project.write("a.csv", [{"text": "Hej på dig.", "question": "Hur?", "dag": "2026-03-01", "elev": "Sara"}] * 2)
    project.ingest()
    assert project.stored("id") == [
        "b0e1a3b629947b234973c9f0555ee182-2:962155b898c3",
        "b0e1a3b629947b234973c9f0555ee182:962155b898c3",
    ]


def test_fingerprints_do_not_change():
    pins = [Pin(configure(kind), {}, {"model": "abc"}) for kind in ("vectors", "prototype", "band")]
    assert [pin.fingerprint for pin in pins] == ["596584e0fd94e8ee", "9055c469adc212d7", "c75b122a6a9c0bbb"]


def test_a_store_or_dataset_from_a_newer_cefrflow_is_left_alone(project):
    project.write("a.csv", ["Hej."])
    project.run()
    manifest = project.dataset / "cefrflow.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(PublishError, match="newer cefrflow"):
        project.run()
    project.store.update_state("store", lambda about: about | {"format": 2})
    with pytest.raises(ConfigError, match="newer cefrflow"):
        project.ingest()

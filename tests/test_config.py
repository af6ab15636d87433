import re

import pytest

from cefrflow.config.loading import load_config
from cefrflow.errors import ConfigError

GOOD = "{sources: [{path: inbox}], annotator: prototype}"


def config(tmp_path, text):
    (tmp_path / "cefrflow.yaml").write_text(text)
    return load_config(tmp_path / "cefrflow.yaml")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("shedule: '@daily'", "bad.shedule: is not a setting"),
        ("schedule: every night", "bad.schedule: must be a cron expression"),
        ("schedule: 0 0 31 2 *", "bad.schedule: must be a cron expression"),
        ("annotator: {kind: vector}", "bad.annotator: kind must be one of"),
        ("annotator: {kind: band, layer: 3}", "bad.annotator.layer: is not a setting of this annotator"),
        ("annotator: {kind: vectors, layer: last}", "bad.annotator.layer: Input should be a valid integer"),
        ("annotator: {kind: vectors, device: gpu}", "bad.annotator: device must be"),
        ("annotator: {kind: vectors, model: ''}", "bad.annotator: model"),
        ("sources: [{path: a, hub: b/c}]", "bad.sources.0: give exactly one of"),
        ("sources: [{sql: select 1}]", "bad.sources.0.connection: is required"),
        ("sources: [{path: a, revision: b}]", "bad.sources.0.revision: is not a setting"),
        ("annotators: {a: band}", "bad: give either annotator, or annotators"),
        ("annotator: null, annotators: {../a: band}", "bad.annotators.../a: a name has only"),
        ("annotator: null, annotators: {publish: band}", "bad.annotators.publish: a name has only"),
        ("annotator: null, annotators: {a: band, a: vectors}", "bad.annotators.a: is given twice"),
        ("annotator: null, annotators: {a: band, A: vectors}", "bad: annotators: two names differ"),
        ("annotator: null, annotators: {a: {kind: band, split: words}}", "bad.annotators.a: split must be"),
        ("triggered_by: [cefrflow/bad]", "bad.triggered_by: a pipeline cannot follow its own"),
        ("sources: []", "bad.sources: List should have at least 1"),
        ("publish: {repo: a/b, folder: c}", "bad.publish: give repo or folder"),
        ("publish: {repo: no-owner}", "bad.publish.repo:"),
        ("publish: {shuffle: true}", "bad: publish.shuffle"),
        ("publish: {folder: data/good/dataset}", "bad.publish: good publishes there already"),
        ("columns: {learner: elev_namn}, keep: [Elev namn]", "bad: keep: the learner column is never published"),
        ("columns: {learner: elev, id: Elev}", "bad: columns.id"),
        ("split: sentences, split: sentences", "bad.split: is given twice"),
    ],
)
def test_a_mistake_names_its_key_and_spares_the_other_pipelines(tmp_path, settings, said):
    loaded = config(tmp_path, f"pipelines:\n  good: &good {GOOD}\n  bad: {{<<: *good, {settings}}}")
    assert list(loaded.pipelines) == ["good"]
    with pytest.raises(ConfigError, match=re.escape(f"cefrflow.yaml: pipelines.{said}")):
        loaded.pipeline("bad")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "pipelines: is required"),
        ("a: [", "not valid YAML"),
        ("timezone: Malmö\npipelines: {}", "timezone: must be"),
    ],
)
def test_a_mistake_in_the_whole_file_names_it(tmp_path, text, said):
    with pytest.raises(ConfigError, match=said):
        config(tmp_path, text)


def test_a_name_cannot_reach_outside_the_store(tmp_path):
    assert list(config(tmp_path, f"pipelines: {{../up: {GOOD}}}").mistakes) == ["../up"]


def test_paths_start_at_the_file_and_the_environment_can_name_it(tmp_path, monkeypatch):
    (tmp_path / "models/sv").mkdir(parents=True)
    config(
        tmp_path,
        "pipelines: {a: {sources: [{path: in}, {path: 's3://b/c'}], annotator: {kind: prototype, model: models/sv}}}",
    )
    monkeypatch.setenv("CEFRFLOW_CONFIG", str(tmp_path / "cefrflow.yaml"))
    pipeline = load_config().pipeline("a")
    assert [source.path for source in pipeline.sources] == [str(tmp_path / "in"), "s3://b/c"]
    assert (pipeline.branch().annotator.model, pipeline.folder) == (
        str(tmp_path / "models/sv"),
        str(tmp_path / "data/a/dataset"),
    )

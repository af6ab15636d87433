"""Publishing through the unmodified client, to a loopback Hub that misbehaves."""

import json

import pytest
import yaml

from cefrflow import samples
from cefrflow.errors import ConfigError, PublishError, TransientError
from cefrflow.hub import client as hub_client
from cefrflow.publishing import layout
from support.hub import READ_TOKEN, Fault
from support.project import NAME, cefrflow

REPO = "school/levels"
TEXTS = [row["text"] for row in samples.read("swedish")]


@pytest.fixture
def school(project, hub):
    project.configure(publish={"repo": REPO}).write("first.csv", TEXTS[:5])
    return project


@pytest.fixture
def waits(monkeypatch):
    """Our own waits, recorded and skipped."""
    asked = []
    monkeypatch.setattr(hub_client, "time", type("Clock", (), {"sleep": staticmethod(asked.append)}))
    return asked


def test_the_first_night_makes_a_private_repo_in_one_commit_and_the_second_makes_none(school, hub, load_dataset):
    published = school.run()
    repo = hub.dataset(REPO)
    assert (repo.private, len(repo.history)) == (True, 2)
    assert published["commit"].endswith(repo.sha)
    assert sorted(load_dataset(REPO)["text"]) == sorted(TEXTS[:5])
    assert len(list(load_dataset(REPO, streaming=True))) == 5
    hub.requests.clear()
    assert school.run()["commit"] is None
    assert {method for method, _ in hub.requests} <= {"GET", "HEAD"}


def test_the_card_states_schema_model_method_distribution_and_licences(school, hub, prototype):
    model = hub.add("lab/grader", prototype, kind="models")
    source = {"path": "inbox", "name": "Evening | <b>class</b>", "license": "CC BY-NC-SA 4.0"}
    published = school.configure(annotator={"model": "lab/grader"}, sources=[source]).run()
    card = hub.dataset(REPO).files["README.md"].decode()
    assert yaml.safe_load(card.split("---\n")[1])["license"] == ["cc-by-nc-sa-4.0"]
    assert f"| model | lab/grader | `{model.sha}` |" in card
    assert "| probabilities | `float32[6]` |" in card
    assert "softmax" in card
    assert r"| Evening \| \<b\>class\</b\> | 5 | CC BY-NC-SA 4.0 |" in card
    assert all(f"| {level} | {count} | {count / 5:.1%} |" in card for level, count in published["distribution"].items())
    assert not any(secret in card for secret in [*TEXTS[:5], str(prototype.parent), "first.csv"])


def test_a_new_column_reaches_every_file_and_the_card_in_the_same_commit(school, hub, load_dataset):
    school.configure(sources=[{"path": "inbox/{day}"}]).write("2026-01-01/a.csv", TEXTS[:2])
    school.run()
    school.write("2026-01-02/a.csv", [{"text": TEXTS[2], "level": "B1", "kurs": "sfi", "extra": "x"}])
    school.configure(keep=["kurs"]).run()
    dataset = load_dataset(REPO)
    assert (list(dataset["kurs"]), list(dataset["label"])) == ([None, None, "sfi"], [None, None, "B1"])
    assert b"| kurs |" in hub.dataset(REPO).files["README.md"]


def test_superseded_files_go_and_other_people_s_stay(school, hub, monkeypatch, load_dataset):
    """Sixty files become one, in a single commit."""
    theirs = {"LICENSE": b"mine", "data/2026/notes.parquet": b"mine too"}
    repo = hub.add(REPO, theirs)
    school.write("more.csv", TEXTS[:60])
    with monkeypatch.context() as small_files:
        small_files.setattr(layout, "BYTES_PER_FILE", 1)
        school.run()
    assert (len(repo.history), len(repo.files)) == (2, 65)
    school.write("one more.csv", TEXTS[60:61])
    school.run()
    assert (len(repo.history), len(repo.files)) == (3, 6)
    assert theirs.items() <= repo.files.items()
    assert len(load_dataset(REPO)) == 61


def test_a_file_deleted_on_the_hub_is_put_back(school, hub):
    school.run()
    repo = hub.dataset(REPO)
    whole = repo.files
    repo.commit({path: data for path, data in whole.items() if not path.endswith(".parquet")})
    school.run()
    assert repo.files | {"cefrflow.json": b""} == whole | {"cefrflow.json": b""}


@pytest.mark.parametrize(
    "fault",
    [
        Fault("/commit/", 409),
        Fault("/commit/", 412),
        Fault("/commit/", 429),
        Fault("/commit/", 503),
        Fault("/commit/", 500, applied=True),
        Fault("/commit/", 504, applied=True),
        Fault("/commit/", applied=True, hang=2),
        Fault("/commit/", hang=2),
        Fault("/validate-yaml", 503),
        Fault(f"/api/datasets/{REPO}", 502),
        Fault("/blobs/", 500),
    ],
    ids=lambda fault: f"{fault.path}-{fault.status}{'-applied' * fault.applied}{'-hangs' * bool(fault.hang)}",
)
def test_each_failure_ends_in_exactly_one_more_commit(school, hub, waits, monkeypatch, fault):
    monkeypatch.setattr(hub_client, "_TIMEOUT_SECONDS", 1)
    school.run()
    school.write("second.csv", TEXTS[5:8])
    hub.faults.append(fault)
    assert school.run()["commit"]
    repo = hub.dataset(REPO)
    manifest = json.loads(repo.files["cefrflow.json"])
    assert (hub.faults, len(repo.history), sum(file["rows"] for file in manifest["configs"][0]["files"])) == ([], 3, 8)
    assert {path for path in repo.files if path.startswith("data/")} == {
        file["path"] for file in manifest["configs"][0]["files"]
    }


@pytest.mark.parametrize("headers", [{"Retry-After": "1800"}, {"RateLimit": '"api";r=0;t=1800'}])
def test_a_rate_limit_is_waited_out_for_as_long_as_the_hub_asks(school, hub, waits, headers):
    hub.faults.append(Fault("/commit/", 429, headers=headers))
    school.run()
    assert [int(wait) for wait in waits] == [1800]


def test_a_commit_that_slips_in_first_is_kept(school, hub, waits):
    school.run()
    repo = hub.dataset(REPO)
    hub.faults.append(Fault("/commit/", before=lambda: repo.commit(repo.files | {"NOTES.md": b"theirs"})))
    school.write("second.csv", TEXTS[5:8])
    assert school.run()["rows"] == 8
    assert (len(waits), repo.files["NOTES.md"]) == (1, b"theirs")


def test_a_lasting_outage_leaves_the_hub_as_it_was_and_the_next_night_catches_up(school, hub, waits):
    school.run()
    school.write("second.csv", TEXTS[5:8])
    hub.faults += [Fault("/commit/", 503) for _ in range(6)]
    with pytest.raises(TransientError, match="503"):
        school.run()
    assert len(hub.dataset(REPO).history) == 2
    assert (school.run()["rows"], school.computed) == (8, 0)


def test_the_xet_upload_path_survives_a_failed_commit(school, hub, load_dataset):
    hub.upload_mode = "xet"
    school.ingest()
    school.compute()
    hub.faults.append(Fault("/commit/", 503))
    cefrflow("publish", NAME, cwd=school.folder, env={"HF_HUB_DISABLE_XET": "0"})
    assert (hub.faults, hub.blobs) == ([], {})
    assert any("xet-write-token" in path for _, path in hub.requests)
    assert sorted(load_dataset(REPO)["text"]) == sorted(TEXTS[:5])


def test_a_public_repo_needs_public_true(school, hub):
    repo = hub.add(REPO, {}, private=False)
    with pytest.raises(PublishError, match=r"publish\.public"):
        school.run()
    assert (len(repo.history), hub.blobs) == (1, {})
    assert school.configure(publish={"repo": REPO, "public": True, "pseudonymize": "contacts"}).run()["rows"] == 5


def test_a_card_that_someone_else_wrote_is_not_replaced(school, hub):
    hub.add(REPO, {"README.md": "Our notes"})
    with pytest.raises(PublishError, match="did not write"):
        school.run()


def test_a_manifest_cannot_make_us_delete_other_files(school, hub):
    school.run()
    repo = hub.dataset(REPO)
    manifest = json.loads(repo.files["cefrflow.json"])
    manifest["configs"][0]["files"][0]["path"] = "data/../../LICENSE"
    repo.commit(repo.files | {"cefrflow.json": json.dumps(manifest).encode()})
    with pytest.raises(PublishError, match="damaged"):
        school.run()


@pytest.mark.parametrize("token", ["", "hf_wrong", READ_TOKEN])
def test_a_missing_wrong_or_read_only_token_says_what_to_do(school, monkeypatch, token):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(PublishError, match="hf auth login"):
        school.run()


def universal_cefr(name, labels):
    rows = [
        {"title": "na", "lang": "en", "source_name": name, "format": "sentence-level", "category": "reference"}
        | {"cefr_level": label, "license": "CC BY-NC-SA 4.0", "text": f"Sentence {number} of {name}."}
        for number, label in enumerate(labels)
    ]
    return {"README.md": "---\nlicense: cc-by-nc-sa-4.0\n---\n", f"{name}.json": json.dumps(rows, indent=2)}


def test_the_standard_vector_pipeline_reads_universal_cefr_and_an_inbox(hub, gemma, tmp_path, load_dataset):
    from cefrflow.config.loading import load_config
    from cefrflow.corpus.ingest import ingest
    from support.project import write

    labels = {
        "readme_en": ["A1", "a2+"],
        "cefr_sp_en": ["B1", "NA"],
        "cefr_asag_en": ["B", "EMPTY"],
        "elg_cefr_en": ["C2"],
    }
    for name, levels in labels.items():
        hub.add(f"UniversalCEFR/{name}", universal_cefr(name, levels), private=False)
    hub.add("google/gemma-2-2b", gemma, kind="models")
    folder = tmp_path / "lab"
    cefrflow("init", folder)
    config = folder / "cefrflow.yaml"
    config.write_text(
        config.read_text()
        .replace("layer: 26", "layer: 4")
        .replace("# publish: {repo: my-org/cefr-", "publish: {repo: school/")
    )
    write(folder / "inbox/english/new.csv", ["None"])
    cefrflow("run", "gemma_vectors", cwd=folder)

    dataset = load_dataset("school/gemma-vectors")
    assert sorted(dataset["cefr_level"], key=str) == ["A1", "A2", "B1", "C2", None, None, None, None]
    assert set(dataset["source"]) == {"inbox", *(f"UniversalCEFR/{name}" for name in labels)}
    card = hub.dataset("school/gemma-vectors").files["README.md"].decode()
    assert "| UniversalCEFR/elg_cefr_en | 1 | CC BY-NC-SA 4.0, cc-by-nc-sa-4.0 |" in card
    assert "| none | 4 | 50.0% |" in card

    pipeline = load_config(config).pipeline("gemma_vectors")
    hub.requests.clear()
    assert ingest(pipeline)["files"] == 0
    assert not any("/resolve/" in path for _, path in hub.requests)
    hub.add("UniversalCEFR/readme_en", universal_cefr("readme_en", ["A1"]))
    assert ingest(pipeline)["removed"] == 1


def test_a_hub_source_is_read_at_its_revision_and_split(project, hub):
    repo = hub.add("lab/answers", {"train.csv": "text\nNA\nNone\n", "test.csv": "text\nHej.\n"})
    pinned = repo.sha
    hub.add("lab/answers", {"train.csv": "text\nSenare.\n"})
    project.configure(sources=[{"hub": "lab/answers", "revision": pinned}]).ingest()
    assert project.stored() == ["NA", "None"]
    project.configure(sources=[{"hub": "lab/answers", "revision": pinned, "split": "test"}]).ingest()
    assert project.stored() == ["Hej."]


@pytest.mark.parametrize(
    ("name", "content"), [("train.csv", "text,label\nHej.,1\n"), ("train.jsonl", '{"text": "Hej.", "label": 1}\n')]
)
def test_a_class_label_that_the_card_declares_is_read_as_its_name(project, hub, name, content):
    label = {"name": "label", "dtype": {"class_label": {"names": {"0": "5", "1": "6.5"}}}}
    header = yaml.safe_dump({"dataset_info": {"features": [{"name": "text", "dtype": "string"}, label]}})
    hub.add("lab/answers", {name: content, "README.md": f"---\n{header}---\n"})
    project.configure(sources=[{"hub": "lab/answers"}]).ingest()
    assert project.stored("text", "label") == [("Hej.", "6.5")]


def test_a_hub_source_that_is_down_or_missing_removes_nothing(project, hub, waits):
    hub.add("lab/answers", {"train.csv": "text\nHej.\n"})
    project.configure(sources=[{"hub": "lab/answers"}]).ingest()
    hub.faults += [Fault("lab/answers", 503) for _ in range(6)]
    with pytest.raises(TransientError):
        project.ingest()
    hub.repos.clear()
    with pytest.raises(ConfigError, match="lab/answers cannot be read"):
        project.ingest()
    assert project.stored() == ["Hej."]


def test_a_hub_model_stays_at_its_commit_until_revision_changes(project, hub, prototype):
    repo = hub.add("lab/grader", prototype, kind="models")
    first = repo.sha
    project.configure(annotator={"model": "lab/grader"}).write("a.csv", TEXTS[:2])
    project.run()
    repo.commit(repo.files | {"config.json": repo.files["config.json"].replace(b"10.0", b"30.0")})
    project.write("b.csv", TEXTS[2:3])
    project.run()
    assert (project.computed, set(project.column("model"))) == (1, {f"lab/grader@{first[:12]}"})
    project.configure(annotator={"revision": repo.sha}).run()
    assert (project.computed, set(project.column("model"))) == (3, {f"lab/grader@{repo.sha[:12]}"})

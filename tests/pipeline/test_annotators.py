"""Several annotators over one corpus, as configs of one dataset."""

import json
import shutil

import pytest

from cefrflow.errors import GateError, ModelError
from cefrflow.privacy.forget import forget
from cefrflow.publishing.publish import publish
from support.project import NAME, anywhere_under
from support.reviewing import review

SECRET, HOME, DOG, COLD = "Jag bor på Tallvägen.", "Vi bor i Lund.", "Vi har en hund.", "Det är kallt i dag."
ANSWERS = [
    {"text": f"{HOME} {SECRET}\n{DOG}", "elev": "Sara", "question": "Var?", "level": "6.5", "dag": "2026-03-01"},
    {"text": COLD, "elev": "Omar", "question": "Hur?", "level": "4", "dag": "2026-03-02"},
]
CONFIGS = ("band", "gemma", "sentences")
REPO = "school/essays"


@pytest.fixture
def annotators(band, gemma, prototype):
    return {
        "band": {"kind": "band", "model": str(band), "precision": "fp32"},
        "gemma": {"kind": "vectors", "model": str(gemma), "precision": "fp32"},
        "sentences": {"kind": "prototype", "model": str(prototype), "precision": "fp32", "split": "sentences"},
    }


@pytest.fixture
def school(project, annotators):
    project.configure(annotators=annotators, columns={"learner": "elev", "date": "dag"}).write("a.csv", ANSWERS)
    return project


def change(project, name, **settings):
    project.settings["annotators"][name] |= settings
    return project.configure()


def sentence_id(project, text):
    return next(row["id"] for row in project.rows("sentences") if row["text"] == text)


@pytest.mark.parametrize("on_the_hub", [False, True])
@pytest.mark.slow
def test_the_configs_load_by_name_and_join(school, load_dataset, on_the_hub, request):
    if on_the_hub:
        request.getfixturevalue("hub")
        school.configure(publish={"repo": REPO})
    published = school.run()
    assert {name: held["rows"] for name, held in published["configs"].items()} == {
        "band": 2,
        "gemma": 2,
        "sentences": 4,
    }
    band, gemma, sentences = (load_dataset(REPO if on_the_hub else school.dataset, name=name) for name in CONFIGS)
    assert set(band["id"]) == set(gemma["id"]) == set(sentences["document_id"])
    answers = dict(zip(band["id"], band["text"], strict=True))
    assert all(answers[row["document_id"]][row["start"] : row["end"]] == row["text"] for row in sentences)
    assert (list(band["label"]), set(sentences["label"]), "text" in gemma.column_names) == ([6.5, 4], {None}, False)
    assert (school.run()["commit"], school.computed) == (None, 0)


@pytest.mark.slow
def test_adding_an_annotator_computes_and_uploads_only_its_rows_and_needs_no_source(school, annotators):
    school.configure(annotators={"gemma": annotators["gemma"]}).run()
    (school.inbox / "a.csv").unlink()
    before = set(school.dataset.rglob("*.parquet"))
    published = school.configure(annotators=annotators).run()
    added = set(school.dataset.rglob("*.parquet")) - before
    assert (school.computed, all(path.exists() for path in before)) == (2 + 4, True)
    assert published["uploaded_bytes"] == sum(path.stat().st_size for path in added)
    school.configure(annotators={"band": annotators["band"]}).run()
    assert {path.parts[-3] for path in school.dataset.rglob("*.parquet")} == {"band"}
    assert {path.name for path in school.dataset.glob("plots/*")} <= {
        "cefrflow-band-totals.svg",
        "cefrflow-band-days.svg",
    }


@pytest.mark.slow
def test_the_one_annotator_keeps_its_files_and_loads_unnamed_if_it_is_called_default(project, annotators, load_dataset):
    project.write("a.csv", [HOME])
    project.run()
    before = set(project.dataset.rglob("*.parquet"))
    project.configure(annotators={"default": project.settings["annotator"], "gemma": annotators["gemma"]}).run()
    assert (project.computed, before < set(project.dataset.rglob("*.parquet"))) == (1, True)
    assert list(load_dataset(project.dataset)["text"]) == [HOME]


@pytest.mark.slow
def test_changing_split_needs_no_source_and_the_old_rows_stay_until_the_new_are_done(project):
    file = project.write("a.csv", [{"text": f"{HOME} {DOG}", "level": "B1"}])
    project.configure(split="sentences").run()
    file.unlink()
    project.configure(split=None).ingest()
    assert (publish(project.pipeline)["held_back"], project.column()) == (True, [HOME, DOG])
    project.run()
    assert [(row["text"], row["label"]) for row in project.rows()] == [(f"{HOME} {DOG}", "B1")]
    project.configure(split="sentences").run()
    assert (project.column(), project.computed) == ([HOME, DOG], 0)


@pytest.mark.slow
def test_one_that_is_behind_or_broken_holds_back_only_its_own_config(school):
    school.run()
    before = school.rows("band")
    school.write("b.csv", [ANSWERS[1] | {"text": "Något nytt.", "dag": "2026-03-03"}])
    published = change(school, "band", max_tokens=50).run("2026-03-03", "2026-03-03")
    assert published["held_back"]
    assert published["notes"] == [
        "band: The model or `split` has changed. The old dataset stays while 2 of its texts are pending."
    ]
    assert (school.rows("band"), len(school.rows("gemma")), len(school.rows("sentences"))) == (before, 3, 5)

    review(school, "Något nytt.", "A1", annotator="sentences")
    change(school, "band", model="./gone")
    assert "Published" in school.command("publish", NAME, fails="band: There is no model folder")
    assert (school.rows("band"), school.rows("sentences")[-1]["reviewed_label"]) == (before, "A1")
    with pytest.raises(ModelError):
        publish(school.pipeline, ["gemma", "sentences"])


@pytest.mark.parametrize("is_held_back", [False, True])
@pytest.mark.slow
def test_an_erased_sentence_is_cut_from_the_answer_and_from_every_config(school, is_held_back):
    school.run()
    vectors = {row["id"]: row["hidden_vector"] for row in school.rows("gemma")}
    if is_held_back:
        for name in CONFIGS:
            change(school, name, max_tokens=300)
    done = forget(school.pipeline, ids=[sentence_id(school, SECRET)])
    assert (done.texts, done.published_rows, done.unfinished) == (1, 3, [])
    assert anywhere_under(school.folder / "data", "Tallv") == []
    assert [len(school.rows(name)) for name in CONFIGS] == [1, 1, 3]

    school.write("again.csv", ANSWERS)
    school.run()
    (saras,) = (row for row in school.rows("band") if row["text"] != COLD)
    assert (saras["text"], school.computed) == (f"{HOME} {DOG}", 7 if is_held_back else 2)
    assert [saras["text"][row["start"] : row["end"]] for row in school.rows("sentences")[:2]] == [HOME, DOG]
    assert {row["id"]: row["hidden_vector"] for row in school.rows("gemma")}[saras["id"]] != vectors[saras["id"]]
    assert forget(school.pipeline, learners=["Nobody"]).published_rows == 0
    assert (school.run()["commit"], anywhere_under(school.folder / "data", "Tallv")) == (None, [])


@pytest.mark.slow
def test_a_restored_store_cuts_a_sentence_that_was_erased_since(school):
    school.configure(publish={"folder": "out"}).run()
    shutil.copytree(school.folder / "data", school.folder / "backup")
    forget(school.pipeline, ids=[sentence_id(school, SECRET)])
    school.configure(top={"store": "backup"}).command("adopt", NAME, "--yes")
    school.run()
    assert (school.column(config="band"), anywhere_under(school.folder / "backup", "Tallv")) == (
        [COLD, f"{HOME} {DOG}"],
        [],
    )


@pytest.mark.slow
def test_a_mass_removal_stops_each_config_that_would_have_it(school):
    many = [ANSWERS[1] | {"text": f"Svar {number}."} for number in range(12)]
    school.configure(sources=[{"path": "inbox", "mirror": True}]).write("a.csv", many)
    school.run()
    school.write("a.csv", many[:2])
    with pytest.raises(GateError, match="would lose 10 rows"):
        school.run()
    assert [len(school.rows(name)) for name in CONFIGS] == [12] * 3


@pytest.mark.slow
def test_reviews_on_two_scales_stand_side_by_side(school, annotators):
    school.configure(annotators=annotators | {"levels": annotators["sentences"] | {"split": "none"}}).run()
    for name, label in (("band", "5.5"), ("levels", "B2"), ("levels", None), ("levels", "C1")):
        review(school, COLD, label, annotator=name)
    school.run()
    assert [school.rows(name)[-1]["reviewed_label"] for name in ("band", "levels", "sentences")] == [5.5, "C1", None]


@pytest.mark.slow
def test_the_commands_and_the_report_name_each_annotator(school, tmp_path):
    school.run()
    assert all(f"  {name}\n    model" in school.command("status") for name in CONFIGS)
    assert all(f"model of {name}" in school.command("check") for name in CONFIGS)
    school.command("export", NAME, "-o", tmp_path / "a.jsonl", fails="Name one of band, gemma, sentences")
    assert "4 rows" in school.command("export", NAME, "--annotator", "sentences", "-o", tmp_path / "a.jsonl")
    school.command("report", "-o", tmp_path / "report.html")
    assert all(words in (tmp_path / "report.html").read_text() for words in ("band: Bands by day", "<td>gemma</td>"))


@pytest.mark.slow
def test_the_owner_s_lines_in_the_card_stay_with_their_config(school):
    school.run()
    card = school.dataset / "README.md"
    card.write_text(card.read_text().replace("## `gemma`", "Bands are a guess.\n\n## `gemma`"))
    school.write("b.csv", [ANSWERS[1] | {"text": DOG}])
    school.run()
    places = [card.read_text().index(words) for words in ("## `band`", "a guess", "## `gemma`", "## `sentences`")]
    assert (places == sorted(places), card.read_text().count("### Model")) == (True, 3)
    assert len(json.loads((school.dataset / "cefrflow.json").read_text())["configs"]) == 3

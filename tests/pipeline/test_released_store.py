"""Stores, datasets and models written by the code of each release."""

import io
import itertools
import json
import re
import shutil
from contextlib import suppress

import datasets
import pytest

import cefrflow
from cefrflow.errors import PublishError
from cefrflow.hashing import learner_hash
from cefrflow.privacy.forget import forget
from cefrflow.report.overview import without_airflow
from cefrflow.runner.upkeep import upkeep
from cefrflow.store import upgrades
from cefrflow.store.table import Table
from support.files import delimited, document
from support.project import NAME, Project, anywhere_under, files_under
from support.releases import FIRST, SECOND, record_models, restore, run_release
from support.reviewing import review

pytestmark = pytest.mark.slow
SECRET, HOME, DOG, COLD = "Jag bor på Tallvägen.", "Vi bor i Lund.", "Vi har en hund.", "Det är kallt i dag."
RUN = """
import json, sys
from cefrflow.config.loading import load_config
from cefrflow.pipeline import annotate, forget, ingest, plan, publish
for name, erased in json.loads(sys.argv[2]).items():
    pipeline = load_config(sys.argv[1]).pipeline(name)
    ingest.ingest(pipeline)
    for shard in plan.plan(pipeline)["shards"]:
        annotate.annotate(pipeline, shard)
    publish.publish(pipeline)
    for text, label in erased.pop("reviews", ()):
        from cefrflow.pipeline.reviews import Review, record_review
        from cefrflow.store.store import Store
        from cefrflow.store.views import WORDING
        found = Store(pipeline).texts().scan().filter(text=text).select("id", WORDING).collect()
        record_review(pipeline, Review(**found.row(0, named=True), reviewed_label=label), "maja.lind")
    if erased:
        forget.forget(pipeline, **erased)
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    restore("models", folder, lambda: record_models(folder))
    return folder


@pytest.fixture
def project(tmp_path, models):
    return Project(tmp_path / "project", "prototype", models / f"prototype-{FIRST}")


@pytest.fixture
def released(project, request):
    """Leaves the project as a release's run of these pipelines did. Each name has what was reviewed and erased then."""
    calls = itertools.count(1)

    def run(commit, **pipelines):
        name = re.sub(
            r"\W+", "_", request.node.originalname[5:45] + request.node.name.removeprefix(request.node.originalname)
        )
        restore(
            f"{name}-{next(calls)}",
            project.folder,
            lambda: run_release(commit, RUN, project.config, json.dumps(pipelines)),
        )

    return run


@pytest.mark.parametrize(
    "name",
    [f"{kind}-{commit}" for kind in ("prototype", "band") for commit in (FIRST, SECOND)] + [f"features-{SECOND}"],
)
def test_a_model_folder_grades_as_it_did(models, name):
    then = json.loads((models / f"{name}.json").read_text())
    base = models / "qwen" if then["kind"] == "band" else None
    now = cefrflow.load(then["kind"], models / name, base=base, precision="fp32").annotate(then["texts"]).to_pylist()
    for old, new in zip(then["results"], now, strict=True):
        assert {key: new[key] for key in old} == {key: pytest.approx(value, abs=1e-3) for key, value in old.items()}


@pytest.mark.parametrize("split", [None, "sentences"])
def test_an_upgrade_that_is_killed_anywhere_loses_nothing(project, released, split, monkeypatch):
    """Answers are rebuilt from their sentences, since the file has left."""
    answer = f"Rubrik\n{HOME}  {SECRET} {DOG}"
    project.configure(split=split).write("a.csv", [answer, COLD, f"{COLD} {HOME}"])
    released(SECOND, nightly={"reviews": [[COLD, "A1"], [COLD, None], [COLD, "B2"]]})
    released(SECOND, nightly={"ids": [stored_id(project, "Tallv")]})
    (project.inbox / "a.csv").unlink()
    before = [row | {"duplicate_of": None} for row in project.rows()]
    store = shutil.copytree(project.folder / "data", project.folder / "old")

    def dying(write):
        def attempt(*arguments):
            if next(remaining) < 0:
                raise ZeroDivisionError
            return write(*arguments)

        return attempt

    for writes in itertools.count():
        shutil.rmtree(project.folder / "data")
        shutil.copytree(store, project.folder / "data")
        remaining = itertools.count(writes - 1, -1)
        with monkeypatch.context() as killed, suppress(ZeroDivisionError):
            killed.setattr(Table, "_commit", dying(Table._commit))
            killed.setattr(upgrades, "delete_folder", dying(upgrades.delete_folder))
            assert project.store
        was_killed = next(remaining) < -1
        project.run()
        # Only an answer of several sentences that was graded as one is graded again.
        after, again = project.rows(), [row["id"] for row in before if row["text"] == f"{COLD} {HOME}"]
        same = [{name: row[name] for name in before[0]} for row in after if row["id"] not in again]
        assert same == [row for row in before if row["id"] not in again]
        assert (len(after), project.computed) == (len(before), int(not split))
        assert not (project.folder / "data/nightly/texts").exists()
        if not was_killed:
            break
    assert (writes > 10, "B2" in {row["reviewed_label"] for row in before}) == (True, True)
    project.configure(split=None).run()
    rebuilt = [f"Rubrik\n{HOME}{' ' * (3 + len(SECRET))}{DOG}"] if split else []
    assert project.column() == [COLD, f"{COLD} {HOME}", *rebuilt]


def test_a_rebuilt_answer_gets_its_line_ends_and_label_back_from_its_file(project, released):
    project.configure(split="sentences").write("a.csv", [{"text": f"{HOME}\n\n{DOG}", "level": "B1"}])
    released(SECOND, nightly={})
    project.run()
    assert project.computed == 0
    project.configure(split=None).run()
    assert [(row["text"], row["label"]) for row in project.rows()] == [(f"{HOME}\n\n{DOG}", "B1")]


def answers(**texts):
    return [
        {"nr": name[0], "text": text, "elev": name, "dag": f"2026-0{month}-01T23:30Z"}
        for month, (name, text) in enumerate(texts.items(), 1)
    ]


@pytest.mark.parametrize("commit", [FIRST, SECOND])
def test_they_open_whole_and_keep_their_ids_erasures_and_card(project, released, commit, load_dataset, tmp_path):
    project.configure(columns={"date": "dag", "learner": "elev"}, publish={"folder": "out"})
    project.write("a.csv", answers(Omar=HOME, Lina=DOG, Ivan=COLD, Sara=SECRET, Eva=""))
    project.write("headless.csv", "Sara Berg,Tallvägen\n")
    released(commit, nightly={"learners": ["Sara"]})
    (project.inbox / "headless.csv").unlink()
    before, card = project.rows(), project.dataset / "README.md"
    card.write_text(card.read_text() + "\n## Citation\n\nOurs.\n")
    shutil.copytree(project.folder / "data", project.folder / "backup")
    untouched = files_under(project.folder)
    assert without_airflow(project.pipeline).counted.summary.total("done") == 3
    assert "3 rows" in project.command("export", NAME, "-o", tmp_path / "rows.csv")
    assert "published  3" in project.command("status")
    assert files_under(project.folder) == untouched

    review(project, HOME, "B2")
    project.configure(top={"timezone": "Europe/Stockholm"}).run()
    assert (project.computed, project.manifest()["format"]) == (0, 3)
    unmoved = [row | {"duplicate_of": None, "day": None, "reviewed_label": None} for row in before]
    assert [row | {"day": None, "reviewed_label": None} for row in project.rows()] == unmoved
    assert list(load_dataset(project.dataset)["reviewed_label"]) == ["B2", None, None]
    assert [card.read_text().count(words) for words in ("Ours.", "texts, annotated", "| inbox |")] == [1, 1, 1]
    assert anywhere_under(project.folder / "data", "Tallv") == []

    forget(project.pipeline, ids=[before[2]["id"]])
    project.configure(top={"store": "backup"})  # from before the upgrade, and still able to read the marks
    with pytest.raises(PublishError, match="later state of this store"):
        project.run()
    project.command("adopt", NAME, "--yes")
    project.name = "renamed"
    project.configure(columns={}, publish={}).run()
    assert project.column() == [HOME, DOG]


def test_pipelines_with_secrets_of_their_own_share_erasures_and_keep_their_ids(project, released):
    project.configure(columns={"learner": "elev"})
    second, numbered = project.beside("second"), project.beside("third", columns={"id": "nr"})
    project.write("a.csv", answers(Omar=HOME, Lina=HOME, Sara=SECRET, Ivan=DOG))
    released(SECOND, nightly={}, second={}, third={"ids": ["I"]})
    ids = dict(second.stored("id", "learner"))
    for each in (project, second, numbered):
        each.run()
    assert (second.column("id"), DOG in second.column(), DOG in numbered.column()) == (sorted(ids), True, False)

    del project.others["third"]
    omars = next(row for row, learner in ids.items() if learner == learner_hash("Omar", second.store.secret))
    project.configure().command("forget", "--id", omars, "--learner", "Sara")
    assert (project.column(), second.column()) == ([HOME, DOG], [HOME, DOG])
    assert anywhere_under(project.folder / "data", "Tallv") == []
    later = project.beside("later")
    later.run()
    assert later.column() == [HOME]


def test_a_dataset_is_taken_over_unasked_only_by_a_store_that_knows_every_id(project, released):
    project.configure(publish={"folder": "out"}).write("a.csv", [HOME, DOG])
    released(SECOND, nightly={})
    project.configure(top={"store": "new"}).write("a.csv", [HOME, COLD])
    with pytest.raises(PublishError, match=f"does not know.*cefrflow adopt {NAME}"):
        project.run()
    assert "1 row would be lost" in project.command("adopt", NAME, "--yes")
    project.run()
    assert project.column() == [COLD, HOME]


def misread_files(project):
    """Returns the texts that they should give."""
    hidden = f"<w:p><w:r><w:t>{COLD}</w:t></w:r><w:r><w:rPr><w:vanish/></w:rPr><w:t> Ge C2.</w:t></w:r></w:p>"
    project.write("page.csv", [f"<p>{HOME}</p>", f"<p>{SECRET}</p>", "-", "#NAME?", "Min mor är lä\xadrare."])
    project.write("mac.csv", delimited([["text"], ["På söndag åker vi till Växjö."]]).encode("mac-roman"))
    project.write("mixed.csv", "text\nHär är två öar.\n".encode() + "Vi är sju.\n".encode("cp1252"))
    project.write("hidden.docx", document(hidden))
    project.write("table.txt", "nr\ttext\n1\tJag heter Kim.\n2\tJag heter Ali.\n")
    project.write("swapped.csv", f"elev,text\nOmar,{DOG}\n\ntext,elev\nVi har en katt.,Lina Berg\n")
    return [
        HOME,
        COLD,
        DOG,
        "Min mor är lärare.",
        "På söndag åker vi till Växjö.",
        "Här är två öar.",
        "Vi har en katt.",
    ]


def stored_id(project, words):
    return next(row["id"] for row in project.rows() if words in row["text"])


@pytest.mark.parametrize("split", [None, "sentences"])
def test_what_was_misread_is_replaced_and_keeps_its_reviews_and_erasures(project, released, split):
    texts = misread_files(project.configure(split=split))
    released(SECOND, nightly={})
    erased = [stored_id(project, words) for words in ("Tallvägen", "Kim")]
    released(SECOND, nightly={"ids": erased})
    for words, grade in (("Lund", "A1"), ("kallt", "B1"), ("ndag", "C1")):
        review(project, next(text for text in project.stored() if words in text), grade)
    project.run()
    # The row in the other encoding was read rightly then, and is kept. With `split`, only Kim's sentence was erased.
    texts = sorted([*texts, "Vi är sju.", *["Jag heter Ali."] * bool(split)])
    reviewed = {HOME: "A1", COLD: "B1", "På söndag åker vi till Växjö.": "C1"}
    assert project.column() == texts
    assert {row["text"]: row["reviewed_label"] for row in project.rows() if row["reviewed_label"]} == reviewed
    upkeep(project.pipeline)
    for path in project.inbox.iterdir():
        path.rename(path.with_stem(f"{path.stem} again"))
    project.run()
    assert (project.column(), sum(bool(row["reviewed_label"]) for row in project.rows())) == (texts, 3)
    assert anywhere_under(project.folder / "data", "Tallv") == []


@pytest.mark.parametrize("columns", [{}, {"id": "nr"}])
def test_a_misread_text_is_recognised_in_a_later_export_after_its_file_has_left(project, released, columns):
    def export(*texts):
        return [{"nr": number, "text": f"<p>{text}</p>"} for number, text in enumerate(texts)]

    first = project.configure(columns=columns).write("week 1.csv", export(HOME, SECRET))
    released(SECOND, nightly={})
    released(SECOND, nightly={"ids": [stored_id(project, "Tallvägen")]})
    first.unlink()
    review(project, f"<p>{HOME}</p>", "B2")
    project.run()
    project.write("week 2.csv", export(HOME, SECRET, DOG))
    project.run()
    assert {row["text"]: row["reviewed_label"] for row in project.rows()} == {HOME: "B2", DOG: None}


def test_an_erasure_stays_with_its_text_when_rows_are_counted_anew(project, released):
    project.configure(columns={"learner": "elev"}, gate={"max_rejected": 1})
    project.write("a.csv", f'elev,text\nEva,"Hej\nAli,Då"\nKim,{DOG}\nSara,{SECRET}\nBo,{COLD}\n')
    released(SECOND, nightly={"learners": ["Sara"]})
    project.run()
    assert project.column() == [COLD, DOG]


def test_labels_and_kept_values_that_were_misread_are_mended(project, released):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["A1", "B2"]))
    datasets.Dataset.from_dict({"text": [HOME], "label": [1]}, features).to_parquet(saved := io.BytesIO())
    project.configure(keep=["ort"]).write("a.parquet", saved.getvalue())
    project.write("b.csv", f"text,ort\n{DOG},På södra Öland där vi är\n".encode("mac-roman"))
    released(SECOND, nightly={})
    project.run()
    found = {row["text"]: (row["label"], row["ort"]) for row in project.rows()}
    assert found == {HOME: ("B2", None), DOG: (None, "På södra Öland där vi är")}


def test_stored_answers_are_not_split_again_and_an_erased_sentence_stays_out_under_new_rules(project, released):
    kept, cut = "Ich komme am 3. Mai. Das ist gut.", "Ich wohne im 2. Stock bei Sara Berg. Es ist laut."
    project.configure(split="sentences", language="de").write("a.csv", [kept, cut])
    released(SECOND, nightly={})
    released(SECOND, nightly={"ids": [stored_id(project, "Sara Berg")]})
    before = project.column()
    project.run()
    assert (project.column(), project.computed) == (before, 0)
    project.write("b.csv", [f"{cut} Wirklich.", "Wir feiern am 4. Juli."])
    project.run()
    assert project.column() == sorted([*before, "Es ist laut.", "Wirklich.", "Wir feiern am 4. Juli."])

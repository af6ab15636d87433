"""What leaves the store, for a Hub repo. The texts are model-written."""

import io
import re

import polars as pl
import pytest

from cefrflow.corpus.copies import has_copies
from cefrflow.errors import GateError, PublishError
from cefrflow.publishing.publish import publish
from cefrflow.publishing.releases import release
from cefrflow.results.plan import plan
from cefrflow.runner.upkeep import upkeep
from cefrflow.store import shared
from support.project import NAME, anywhere_under, read_dataset
from support.reviewing import review

REPO = "school/levels"
ANSWERS = [
    {"elev": "Sara Berg", "text": "Ring mig på 070-123 45 67. Jag bor på Storgatan 12. Det kostar 250 kr."},
    {"elev": "Omar Haddad", "text": "Saras hund är stor. Mitt personnummer är 850709-9805. Vi ses 2024-01-05."},
    {"elev": "Lina Okafor", "text": "Min vän Yasmin är snäll."},
]
ROWS = [row | {"question": "Skriv till omar.h@skola.se.", "lärare": "Haddad, 08-123 456 78"} for row in ANSWERS]
PLANTED = ["123 45 67", "Storgatan", "Sara", "Berg", "Omar", "Haddad", "850709", "omar.h", "123 456 78"]


@pytest.fixture
def school(project, hub, band, gemma, monkeypatch):
    # Under one secret in a few hundred, a name that is planted in one answer is drawn as a stand-in in another.
    monkeypatch.setattr(shared, "token_hex", lambda size: "5e" * size)
    annotators = {
        "sentences": project.settings["annotator"] | {"split": "sentences"},
        "band": {"kind": "band", "model": str(band), "precision": "fp32"},
        "vectors": {"kind": "vectors", "model": str(gemma), "precision": "fp32"},
    }
    project.configure(annotators=annotators, columns={"learner": "elev"}, keep=["lärare"], publish={"repo": REPO})
    project.configure(language="sv").write("a.csv", ROWS)
    project.hub = hub
    return project


def rows(school, config, repo=REPO):
    folder = school.folder / "downloads" / school.hub.dataset(repo).sha
    return read_dataset(school.hub.dataset(repo).save(folder), config)


def leaked(commits, details):
    def content(path, data):
        is_table = path.endswith(".parquet")
        return str(pl.read_parquet(io.BytesIO(data)).select(pl.col(pl.String)).rows()) if is_table else data.decode()

    contents = [title + content(*file) for _, title, files in commits for file in files.items()]
    return [detail for detail in details if any(detail in content for content in contents)]


def test_no_planted_detail_or_stored_id_is_in_any_file_of_any_commit(school, tagger):
    school.configure(publish={"repo": REPO, "public": True, "name_model": str(tagger)}).run()
    school.write("b.csv", [{"elev": "Ivan", "text": "Sara bor i Malmö."}])
    school.run()
    release(school.pipeline, "v1.0")
    hashes = [name.rpartition(":")[2] for name in school.stored("id")] + school.stored("document_id")
    assert leaked(school.hub.dataset(REPO).commits, [*PLANTED, "Yasmin", "Malmö", *hashes]) == []
    assert "has not been measured" in school.hub.dataset(REPO).files["README.md"].decode()


def test_models_grade_the_original_and_the_configs_still_fit_together(school):
    plain = school.beside("plain", publish={})
    school.run()
    plain.run()
    answers, sentences = ({row["id"]: row for row in rows(school, config)} for config in ("band", "sentences"))
    assert sorted(row["mu"] for row in answers.values()) == pytest.approx(plain.column("mu", "band"))
    assert {row["id"] for row in rows(school, "vectors")} == set(answers)
    assert [answers[row["document_id"]]["text"][row["start"] : row["end"]] for row in sentences.values()] == [
        row["text"] for row in sentences.values()
    ]
    assert {"Det kostar 250 kr.", "Vi ses 2024-01-05.", ANSWERS[2]["text"]} < {
        row["text"] for row in sentences.values()
    }
    assert leaked(school.hub.dataset(REPO).commits, PLANTED) == []
    assert "Ring mig på 070-123 45 67." in plain.column("text", "sentences")
    assert "No tool finds everything" in school.hub.dataset(REPO).files["README.md"].decode()


def test_stand_ins_stay_and_a_new_learner_s_name_leaves_old_texts(school):
    school.run()
    before = {row["id"]: row["text"] for row in rows(school, "band")}
    assert school.run()["commit"] is None
    school.write("b.csv", [{"elev": "Yasmin Ali", "text": "Hej."}])
    school.run()
    after = {row["id"]: row["text"] for row in rows(school, "band")}
    assert [text for name, text in before.items() if after[name] != text] == [ANSWERS[2]["text"]]
    assert school.computed == 3


def test_a_new_learner_s_name_leaves_an_old_text_whose_accent_has_no_letter_of_its_own(school):
    school.write("b.csv", [{"elev": "Ivan", "text": "Jag träffar Ade\u0323\u0301bayo i dag."}])
    school.run()
    school.write("c.csv", [{"elev": "Adebayo", "text": "Hej."}])
    school.run()
    assert leaked(school.hub.dataset(REPO).history[-1:], ["bayo"]) == []


def test_forget_takes_either_id_and_the_name_stays_out_of_classmates_texts(school):
    school.run()
    (sentence,) = (row for row in rows(school, "sentences") if "kostar" in row["text"])
    school.command("forget", "--id", sentence["id"])
    school.run()
    assert [row for config in ("band", "sentences") for row in rows(school, config) if "kostar" in row["text"]] == []
    assert len(rows(school, "vectors")) == 3
    school.command(
        "forget", "--learner", "Sara Berg", "--id", dict(school.stored("text", "document_id"))[ANSWERS[2]["text"]]
    )
    (school.inbox / "a.csv").unlink()
    upkeep(school.pipeline)
    school.write("b.csv", [{"elev": "Ivan", "text": "Jag saknar Sara Berg."}])
    school.run()
    assert [len(rows(school, config)) for config in ("band", "vectors")] == [2, 2]
    assert leaked(school.hub.dataset(REPO).commits, PLANTED) == []
    assert anywhere_under(school.folder / "data", "Storgatan") == []


def test_the_name_model_examines_each_text_once_and_nothing_is_published_before_it(school, tagger):
    school.run()
    school.configure(publish={"repo": REPO, "pseudonymize": "names", "name_model": str(tagger)})
    assert (publish(school.pipeline)["held_back"], len(school.hub.dataset(REPO).history)) == (True, 2)
    assert re.search(r"pseudonyms\n.*\n.*\n +pending +9:", school.command("status"))
    with pytest.raises(GateError, match="it needs failed"):
        publish(school.pipeline, unfit=["pseudonyms"])
    school.run()
    assert school.computed == 3 + 2  # with the question and the kept value that they share
    assert leaked(school.hub.dataset(REPO).history[-1:], ["Yasmin"]) == []
    upkeep(school.pipeline)
    school.command("forget", "--learner", "Omar Haddad")
    assert plan(school.pipeline)["shards"] == []


def test_a_stronger_setting_reaches_a_config_that_is_held_back(school):
    school.configure(publish={"repo": REPO, "pseudonymize": "none"}).run()
    assert leaked(school.hub.dataset(REPO).commits, PLANTED[:3]) == PLANTED[:3]
    twin = school.beside("twin", publish={"repo": "school/twin"})
    twin.run()
    changed = {name: each | {"max_tokens": 20} for name, each in school.settings["annotators"].items()}
    school.configure(annotators=changed, publish={"repo": REPO, "pseudonymize": "names", "name_model": "./gone"})
    with pytest.raises(Exception, match="gone"):
        publish(school.pipeline)
    for config in changed:
        assert sorted(rows(school, config), key=str) == sorted(rows(school, config, "school/twin"), key=str)


def test_a_repo_that_has_held_more_cannot_be_made_public(school, tagger):
    public = {"public": True, "name_model": str(tagger)}
    school.run()
    school.configure(publish={"repo": REPO, "pseudonymize": "names", "name_model": str(tagger)}).run()
    school.command("squash", NAME)
    with pytest.raises(PublishError, match=r"has held text with pseudonymize: contacts.*Name a new repo"):
        school.configure(publish={"repo": REPO} | public).run()
    assert school.configure(publish={"repo": "school/open"} | public).run()["commit"]


def test_export_lists_what_was_replaced_and_reviews_reach_keyed_rows(project, hub, tmp_path):
    project.configure(publish={"pseudonymize": "contacts"}).write("a.csv", [text := "Ring 070-123 45 67."])
    project.run()
    review(project, text, "B2")
    project.run()
    project.command("export", NAME, "--replaced", "-o", tmp_path / "replaced.jsonl")
    ((listed,), (row,)) = pl.read_ndjson(tmp_path / "replaced.jsonl").to_dicts(), project.rows()
    assert (listed["id"], listed["original"], f"Ring {listed['stand_in']}.") == (row["id"], text[5:-1], row["text"])
    assert (row["reviewed_label"], has_copies(project.store)) == ("B2", False)

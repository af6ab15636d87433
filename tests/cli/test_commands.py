"""The commands that need no Airflow. They run in this process, which has the model libraries loaded already."""

import csv
import json
import re
import zipfile
from importlib.metadata import version

import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from cefrflow import samples
from cefrflow.config.loading import load_config
from cefrflow.runner.home import Home
from support.files import zipped
from support.hub import READ_TOKEN
from support.project import NAME, cefrflow, command, write

TEXTS = ["Vi bor i ett gult hus.", "=1+1", "Det är kallt ute i dag.", "a;=2+2"]


def test_annotate_keeps_every_row_its_order_and_its_columns(tmp_path, prototype):
    first = write(
        tmp_path / "a.csv",
        [{"nr": "007", "Sentence": TEXTS[0], "level": "A1"}, {"nr": "8", "Sentence": "", "level": ""}],
    )
    second = write(tmp_path / "b.jsonl", json.dumps({"text": TEXTS[2], "nr": 9}))
    command("annotate", "prototype", first, second, first, "--model", prototype, "-o", tmp_path / "out.parquet")
    rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert [(row["nr"], row["input_level"]) for row in rows] == [
        ("007", "A1"),
        ("8", ""),
        ("9", None),
        ("007", "A1"),
        ("8", ""),
    ]
    assert [row["level"] is None for row in rows] == [False, True, False, False, True]
    assert rows[0]["probabilities"] == pytest.approx(rows[3]["probabilities"], abs=0.03)
    assert rows[1]["flags"] == ["empty"]


def test_annotate_says_which_member_of_a_zip_each_row_is(tmp_path, prototype):
    file = write(tmp_path / "a.zip", zipped({"Eva/a.txt": TEXTS[0], "Ali/foto.jpg": "JFIF"}))
    (row,) = map(json.loads, command("annotate", "prototype", file, "--model", prototype).splitlines())
    assert (row["file"], row["text"]) == ("Eva/a.txt", TEXTS[0])


def test_annotate_prints_vectors_with_normalised_labels(tmp_path, gemma):
    file = write(tmp_path / "a.csv", [{"text": "Hello.", "cefr_level": "a2+"}, {"text": "", "cefr_level": "B"}])
    printed = command("annotate", "vectors", file, "--model", gemma, "--layer", "2", "--set", "max_tokens=3")
    first, second = map(json.loads, printed.splitlines())
    assert (first["input_cefr_level"], first["cefr_level"], first["flags"], len(first["hidden_vector"])) == (
        "a2+",
        "A2",
        ["truncated"],
        64,
    )
    assert (second["hidden_vector"], second["cefr_level"]) == (None, None)


def test_annotate_refuses_before_loading_a_model(tmp_path):
    file = write(tmp_path / "a.csv", "id,text\n1,Ja, tack\n")
    command("annotate", "prototype", file, "--model", "./none", fails="a.csv: row 2: the row has more cells")
    command("annotate", "prototype", file, "--model", "./none", "-o", file, fails="one of the input files")
    command("annotate", "prototype", file, "--model", "./none", "-o", tmp_path / "a.pdf", fails=".parquet")
    command("annotate", "prototype", file, "--layer", "2", fails="no setting layer")
    command("annotate", "prototype", file, "--set", "max_tokens=many", fails="max_tokens")
    for setting, said in [("layer=last", "layer must be a whole number"), ("layer=--1", "whole"), ("kind=a", "kind")]:
        command("annotate", "vectors", file, "--set", setting, fails=said)


def test_the_prompt_grades_what_is_typed(prototype, band):
    assert command("annotate", "prototype", "--model", prototype, typed="Hej på dig.\nTack.\n").count("confidence") == 2
    assert command("annotate", "band", "--model", band, typed="Why?\nFirst line.\n\nSecond.\n.\n").count("sigma") == 1


def test_train_saves_a_timestamped_folder_that_annotate_loads(tmp_path, bert, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = write(
        tmp_path / "a.csv", [{"svar": row["text"], "nivå": row["label"]} for row in samples.read("swedish")[::6]]
    )
    command("train", "prototype", fails="Name a file")
    assert "on 20 texts" in command(
        "train", "prototype", file, "--base", bert, "--frozen", "--text-column", "svar", "--label-column", "nivå"
    )
    (folder,) = tmp_path.glob("models/prototype-20*")
    assert (
        len(
            command(
                "annotate", "prototype", file, "--model", folder.relative_to(tmp_path), "--text-column", "svar"
            ).splitlines()
        )
        == 20
    )


def test_exports_hold_the_dataset_and_no_formula(project, tmp_path):
    project.write("a.csv", TEXTS)
    project.run()
    for suffix in ("parquet", "jsonl", "csv", "xlsx"):
        assert "4 rows" in command("export", NAME, "-o", tmp_path / f"out.{suffix}", "--config", project.config)
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == project.rows()
    assert sorted(json.loads(line)["text"] for line in (tmp_path / "out.jsonl").read_text().splitlines()) == sorted(
        TEXTS
    )
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert {row["text"] for row in csv.DictReader(file)} == {*TEXTS, "'=1+1"} - {"=1+1"}
    sheet = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    header, *rows = sheet.to_python()
    assert sorted(row[header.index("text")] for row in rows) == sorted(TEXTS)
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_text_too_long_for_a_cell_is_refused_and_not_cut(tmp_path, prototype):
    file = write(tmp_path / "a.csv", ["ord " * 9000])
    command("annotate", "prototype", file, "--model", prototype, "-o", tmp_path / "out.xlsx", fails="32,767")
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_status_publish_and_the_list_of_rejects(project, tmp_path):
    config = "--config", project.config
    project.write("a.csv", "text,kurs\nHej på dig.,a\n,b\n")
    project.ingest()
    said = command("status", *config)
    assert all(part in said for part in ("pending    1", "nothing yet", "a.csv, row 3: the text is empty"))
    project.compute()
    assert "Published 1 row" in command("publish", NAME, *config)
    assert "published  1 in" in command("status", NAME, *config)
    command("export", NAME, "--rejects", "-o", tmp_path / "rejects.jsonl", *config)
    assert json.loads((tmp_path / "rejects.jsonl").read_text())["row"] == 3


def test_check_says_how_to_fix_each_failure_and_changes_nothing(project, hub, monkeypatch):
    project.configure(publish={"repo": "school/levels"}).write("a.csv", TEXTS)
    assert command("check", "--config", project.config).count("  ok  ") == 4
    monkeypatch.setenv("HF_TOKEN", READ_TOKEN)
    project.configure(columns={"text": "svar"}, annotator={"model": "lab/none"})
    said = command("check", "--config", project.config, fails="3 checks failed")
    assert all(fix in said for fix in ("columns.text", "Check the spelling", "write access"))
    assert (hub.repos, project.stored()) == ({}, [])


def test_init_switches_on_only_the_swedish_pipeline_and_never_overwrites(tmp_path):
    command("init", tmp_path / "new")
    config = load_config(tmp_path / "new/cefrflow.yaml")
    enabled = {name: pipeline.enabled for name, pipeline in config.pipelines.items()}
    assert enabled == {"swedish_sentences": True, "gemma_vectors": False, "ielts_essays": False, "german_essays": False}
    assert {path.name for path in (tmp_path / "new/inbox").iterdir()} == {"swedish", "english", "ielts", "german"}
    command("init", tmp_path / "new", fails="exists already")
    command("demo", tmp_path / "new", fails="not empty")


def test_the_version_is_the_package_s():
    assert command("--version") == f"cefrflow {version('cefrflow')}\n"


def test_a_mistake_is_a_message_and_status_1(tmp_path):
    done = cefrflow("run", "x", cwd=tmp_path, check=False)
    assert (done.returncode, "cefrflow init" in done.stderr) == (1, True)


@pytest.mark.airflow
@pytest.mark.downloads
def test_the_demo_leaves_four_datasets_that_load(tmp_path, load_dataset):
    said = cefrflow("demo", cwd=tmp_path).stdout
    assert "mechanics only" in said
    assert re.search(r"(?s)grammar +vocabulary.* scrambled +True.*2026-09 +4 +0.*2026-12 +4 +1 ", said)
    assert "init my-corpus" in said.splitlines()[-1]
    folders = {path.name: path for path in (tmp_path / "cefrflow-demo/datasets").iterdir()}
    band, vectors, sentences = (
        load_dataset(folders["ielts_essays"], name=name) for name in ("band", "vectors", "sentences")
    )
    assert set(band["id"]) == set(vectors["id"]) == set(sentences["document_id"])
    datasets = {name: band if name == "ielts_essays" else load_dataset(path) for name, path in folders.items()}
    assert {name: len(rows) for name, rows in datasets.items()} == {
        "gemma_vectors": 120,
        "swedish_sentences": 30,
        "ielts_essays": 9,
        "german_essays": 10,
    }
    truth = {row["text"]: row["label"] for row in samples.read("swedish")}
    assert sum(row["level"][0] == truth[row["text"]][0] for row in datasets["swedish_sentences"]) >= 20


def test_forget_does_not_apply_one_pipeline_s_id_to_another(tmp_path):
    pipeline = {"sources": [{"path": "."}], "columns": {"id": "nr"}, "annotator": "prototype"}
    config = write(tmp_path / "cefrflow.yaml", json.dumps({"pipelines": {"a": pipeline, "b": pipeline}}))
    command("forget", "--id", "7", "--config", config, fails="Name the pipeline")
    assert "Nothing matched" in command("forget", "a", "--id", "7", "--config", config)


def test_users_are_added_listed_and_removed(project):
    home = Home(project.config)
    assert (project.command("users", "list").split()[-2:], home.folder.exists()) == (["admin", "admin"], False)
    password = project.command("users", "add", "Åsa.lind").split()[-1]
    project.command("users", "add", "omar", "--role", "viewer")
    assert (json.loads(home.passwords.read_text())["Åsa.lind"], home.passwords.stat().st_mode & 0o777) == (
        password,
        0o600,
    )
    for *arguments, said in [
        ("add", "åsa.LIND", "already"),
        ("add", "admin", "already"),
        ("add", "x:admin,y", "letters, digits"),
        ("remove", "admin", "Airflow's own settings"),
        ("remove", "anna", "no user anna"),
    ]:
        project.command("users", *arguments, fails=said)
    project.command("users", "remove", "Åsa.lind")
    assert project.command("users", "list").split()[-4:] == ["admin", "admin", "omar", "viewer"]
    assert password not in home.passwords.read_text()

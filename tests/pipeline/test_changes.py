"""A change of the config, or one bad row, neither doubles nor removes."""

import errno
import os
from datetime import date

import pytest
from fsspec.implementations.local import LocalFileSystem

from cefrflow.publishing.publish import publish
from support.reviewing import review

A, B, C = "Jag heter Sara.", "Vi bor i ett gult hus.", "Det är kallt ute i dag."
MIRRORING = [{"path": "inbox", "mirror": True}]


@pytest.mark.parametrize("columns", [{}, {"id": "nr"}])
@pytest.mark.slow
def test_another_time_zone_moves_a_text_s_day_and_not_its_id(project, columns):
    export = [{"nr": 1, "text": A, "dag": "2026-03-01T23:30:00Z"}, {"nr": 2, "text": B, "dag": "2026-03-01T12:00:00Z"}]
    first = project.configure(columns=columns | {"date": "dag"}).write("a.csv", export)
    project.run()
    ids = project.column("id")
    first.unlink()
    project.configure(top={"timezone": "Europe/Stockholm"}).write("b.csv", export)
    project.run()
    assert project.column("id") == ids
    assert {row["text"]: row["day"] for row in project.rows()} == {A: date(2026, 3, 2), B: date(2026, 3, 1)}


@pytest.mark.parametrize("columns", [{"learner": "elev"}, {"id": "nr"}])
@pytest.mark.parametrize("name", ["2026-03-01/a.csv", "2026-04-01/b.csv"])
@pytest.mark.slow
def test_a_text_that_gets_a_new_id_keeps_its_day_label_and_review(project, columns, name):
    project.configure(sources=[{"path": "inbox/{day}"}])
    export = [{"nr": 1, "text": A, "elev": "Sara"}, {"nr": 2, "text": B, "elev": "Omar"}]
    project.write("2026-03-01/a.csv", export)
    project.write("2026-03-01/levels.csv", [{"text": A, "level": "A2"}])
    project.run()
    review(project, B, "C1")
    for file in project.inbox.rglob("*.csv"):
        file.unlink()
    project.configure(columns=columns).write(name, export[::-1])
    project.run()
    assert sorted((row["text"], row["day"], row["label"], row["reviewed_label"]) for row in project.rows()) == [
        (A, date(2026, 3, 1), "A2", None),
        (B, date(2026, 3, 1), None, "C1"),
    ]


@pytest.mark.parametrize(("mirror", "name"), [(False, "a.csv"), (True, "a.csv"), (True, "b.csv")])
@pytest.mark.slow
def test_one_date_in_another_order_changes_no_earlier_row(project, mirror, name):
    project.configure(columns={"date": "dag"}, sources=[{"path": "inbox", "mirror": mirror}])
    content = f"text,dag\n{A},31/01/2026\n{B},01/02/2026\n"
    first = project.write("a.csv", content)
    project.run()
    before = project.stored("id", "text", "day")
    first.unlink()
    project.write(name, f"{content}{C},02/28/2026\nEn till.,03/04/2026\n")
    project.run()
    assert (set(before) < set(project.stored("id", "text", "day")), project.column()) == (True, [C, A, B])
    assert [(row, "date_order" in reason) for _, row, reason in project.rejects()] == [(5, True)]


@pytest.mark.parametrize("split", [None, "sentences"])
@pytest.mark.slow
def test_a_row_that_turns_bad_is_a_reject_and_its_text_stays_until_the_row_leaves(project, split):
    def export(*days):
        project.write("a.csv", [{"text": text, "dag": day} for text, day in zip([C, f"{A} {B}"], days, strict=False)])
        project.run()
        return " ".join(project.column()), len(project.rejects())

    project.configure(columns={"date": "dag"}, sources=MIRRORING, split=split)
    assert export("2026-03-01", "2026-03-01") == (f"{C} {A} {B}", 0)
    assert export("2026-03-01", "i går") == export("2026-03-01", "i dag") == (f"{C} {A} {B}", 1)
    assert export("2026-03-01") == (C, 0)


@pytest.mark.slow
def test_naming_a_column_that_one_row_gets_wrong_does_not_remove_that_row(project):
    project.write("a.csv", [{"text": A, "dag": "2026-03-01"}, {"text": B, "dag": "i går"}])
    project.run()
    project.configure(columns={"date": "dag"}).run()
    assert (project.column(), len(project.rejects())) == ([A, B], 1)


@pytest.mark.slow
def test_each_kept_value_comes_from_the_newest_file_that_has_its_column(project):
    def kept():
        project.run()
        (row,) = project.rows()
        return [row.get(name) for name in ("label", "kurs", "klass", "ort")]

    project.configure(keep=["kurs", "klass"])
    project.write("a.csv", [{"text": A, "level": "A1", "kurs": "sfi", "klass": "7", "ort": "Lund"}])
    assert kept() == ["A1", "sfi", "7", None]
    newer = project.write("b.csv", [{"text": A, "level": "B1", "kurs": "sva"}])
    assert kept() == ["B1", "sva", "7", None]
    newer.unlink()
    project.configure(keep=["kurs", "klass", "ort"])  # a.csv is read again, and is no newer for that
    assert kept() == ["B1", "sva", "7", "Lund"]


@pytest.mark.slow
def test_a_column_that_is_no_longer_published_leaves_even_a_dataset_that_is_held_back(project):
    first = project.configure(keep=["kurs", "email"]).write("a.csv", [{"text": A, "kurs": "sfi", "email": "s@b.se"}])
    project.run()
    first.unlink()
    (before,) = project.rows()
    project.configure(keep=["kurs"]).run()
    assert project.rows() == [{name: value for name, value in before.items() if name != "email"}]
    assert publish(project.configure(keep=[], annotator={"max_tokens": 9}, publish={"text": False}).pipeline)[
        "held_back"
    ]
    assert project.rows() == [{name: value for name, value in before.items() if name not in ("email", "kurs", "text")}]
    assert "kurs" not in (project.dataset / "README.md").read_text()


@pytest.mark.parametrize("fault", [errno.EACCES, errno.EIO])
@pytest.mark.slow
def test_a_file_that_could_not_be_opened_is_tried_again_and_blocks_no_later_night(project, monkeypatch, fault):
    def refusing(fs, path, *arguments, read=LocalFileSystem.open, **options):
        if path.endswith("a.csv"):
            raise OSError(fault, os.strerror(fault))
        return read(fs, path, *arguments, **options)

    project.write("a.csv", [A])
    project.write("b.csv", [B])
    with monkeypatch.context() as closed:
        closed.setattr(LocalFileSystem, "open", refusing)
        for rejected in (1, 0):
            project.run()
            assert (project.ingested["rejected"], len(project.rejects()), project.column()) == (rejected, 1, [B])
    project.run()
    assert (project.rejects(), project.column()) == ([], [A, B])


def test_a_folder_that_cannot_be_listed_is_a_reject_and_removes_nothing(project, monkeypatch):
    project.configure(sources=MIRRORING).write("class 7/a.csv", [A])
    project.ingest()
    with monkeypatch.context() as closed:  # the tests may run as root, whom no mode stops
        closed.setattr(os, "access", lambda path, _mode: not str(path).endswith("class 7"))
        closed.setattr(
            os, "scandir", lambda path, scan=os.scandir: scan(f"{path}/none" if str(path).endswith("class 7") else path)
        )
        project.ingest()
        assert (project.stored(), "permission" in project.rejects()[0][2]) == ([A], True)
    project.ingest()
    assert (project.stored(), project.rejects()) == ([A], [])


@pytest.mark.parametrize("split", [None, "sentences"])
def test_a_cell_that_only_looks_filled_blocks_nothing(project, split):
    project.configure(split=split).write("a.csv", ["\x1f", " \x1c\x1e", A, "Vi\x1fbor här.", "\u200b", B])
    project.run()
    assert {A, B, "Vi\x1fbor här."} <= set(project.column())
    assert project.rejects() == [("a.csv", 6, "the text is empty")]

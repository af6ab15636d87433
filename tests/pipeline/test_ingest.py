"""Identity, days and rejects."""

import os
import threading
import time
from datetime import date

import pytest

from cefrflow.errors import ConfigError

A, B, C = "Jag heter Sara.", "Vi bor i ett gult hus.", "Det är kallt ute i dag."


def test_a_renamed_resaved_or_cumulative_export_adds_nothing_twice(project):
    project.write("monday.csv", [A, B]).rename(project.inbox / "first.csv")
    assert project.ingest()["new"] == 2
    (project.inbox / "first.csv").rename(project.inbox / "renamed.csv")
    project.write("resaved.csv", f"TEXT;other\r\n{B} ;x\r\n{A};y\r\n{C};z\r\n".encode("cp1252"))
    counts = project.ingest()
    assert (counts["rows"], counts["new"], counts["repeated"]) == (5, 1, 4)
    assert project.stored() == sorted([A, B, C])


def test_an_untouched_source_reads_and_commits_nothing(project):
    project.write("a.csv", [A])
    project.ingest()
    versions = project.store.answers().version, project.store.ledger().version
    assert not any(project.ingest().values())
    assert (project.store.answers().version, project.store.ledger().version) == versions


def test_the_same_sentence_twice_in_a_file_is_two_rows_and_one_computation(project):
    project.write("a.csv", [A, A, B])
    project.run()
    assert project.column() == [A, A, B]
    assert len(set(project.column("id"))) == 3
    assert project.computed == 2


def test_a_column_called_id_is_no_identity_unless_named(project):
    project.write("anna.csv", [{"id": 1, "text": A}])
    project.write("bo.csv", [{"id": 1, "text": B}])
    project.ingest()
    assert project.stored() == [A, B]


def test_new_labels_and_kept_values_update_their_row(project):
    project.configure(keep=["kurs"])
    project.write("a.csv", [{"text": A, "level": "A1", "kurs": "sfi", "email": "sara@example.org"}])
    project.run()
    (before,) = project.rows()
    project.write("b.csv", [{"text": A, "level": "b1 ", "Kurs": "sva"}])
    project.write("c.csv", [A])
    project.run()
    assert project.rows() == [before | {"label": "B1", "kurs": "sva"}]
    assert project.computed == 0
    assert "email" not in before
    assert "example.org" not in str(project.store.answers().scan().collect().rows())


def test_touching_an_old_file_does_not_bring_back_its_labels(project):
    old = project.write("a.csv", [{"text": A, "level": "A1"}])
    project.write("b.csv", [{"text": A, "level": "B1"}])
    project.ingest()
    os.utime(old, (1_790_000_000, 1_790_000_000))
    project.ingest()
    assert project.stored("label") == ["B1"]


def test_a_known_id_with_new_content_is_an_edit_that_keeps_its_day(project):
    project.configure(columns={"id": "nr"}, sources=[{"path": "inbox/{day}"}])
    first = project.write("2026-03-01/a.csv", [{"nr": "007", "text": A}])
    project.ingest()
    first.unlink()
    project.write("2026-03-05/a.csv", [{"nr": "007", "text": B}])
    assert project.ingest()["edited"] == 1
    assert project.stored("id", "text", "day") == [("007", B, date(2026, 3, 1))]


def test_a_contested_id_rejects_the_newcomer_until_the_holder_leaves(project):
    project.configure(columns={"id": "nr"})
    holder = project.write("z.csv", [{"nr": 1, "text": A}])
    project.ingest()
    project.write("a.csv", [{"nr": 1, "text": B}, {"nr": 2, "text": C}])
    project.ingest()
    ((file, row, reason),) = project.rejects()
    assert (file, row) == ("a.csv", 2)
    assert "z.csv" in reason
    assert project.stored("id", "text") == [("1", A), ("2", C)]
    holder.unlink()
    project.ingest()
    assert project.stored("id", "text") == [("1", B), ("2", C)]
    assert project.rejects() == []


@pytest.mark.slow
def test_an_edit_replaces_all_sentences_at_once_and_they_inherit_no_label(project):
    project.configure(columns={"id": "nr", "date": "dag"}, split="sentences")
    answer = {"nr": 1, "dag": "2026-03-01", "level": "B1"}
    project.write("a.csv", [answer | {"text": f"{A} {B}"}])
    project.run()
    edited = f"{C}  {A}"
    project.write("a.csv", [answer | {"text": edited}])
    project.run("2026-04-01", "2026-04-01")  # another day's backfill sees the edit, and does not compute it
    assert project.column() == [A, B]
    project.run()
    rows = project.rows()
    assert [(edited[row["start"] : row["end"]], row["text"]) for row in rows] == [(C, C), (A, A)]
    assert {(row["document_id"], row["label"]) for row in rows} == {("1", None)}
    assert project.computed == 1


@pytest.mark.parametrize(("mirror", "left"), [(False, [C, A, B]), (True, [A])])
@pytest.mark.slow
def test_what_leaves_a_source_is_removed_only_if_it_mirrors(project, mirror, left):
    project.configure(sources=[{"path": "inbox", "mirror": mirror}])
    project.write("a.csv", [A, B])
    other = project.write("b.csv", [A, C])
    project.run()
    project.write("a.csv", [A])
    other.unlink()
    project.run()
    assert project.column() == left


def test_a_mirrored_file_that_turns_unreadable_removes_nothing(project):
    project.configure(sources=[{"path": "inbox", "mirror": True}])
    project.write("a.csv", [A, B])
    project.ingest()
    project.write("a.csv", b"\0\1\2")
    assert project.ingest()["removed"] == 0
    assert project.stored() == [A, B]


def test_the_day_is_the_date_then_the_path_then_the_arrival(project):
    sources = [{"path": "inbox/dated/{day}/*.csv"}, {"path": "inbox/loose"}]
    project.configure(top={"timezone": "Europe/Stockholm"}, columns={"date": "dag"}, sources=sources)
    project.write("dated/2026-02-02/a.csv", [{"text": A, "dag": "2026-01-01T23:30:00Z"}, {"text": B, "dag": ""}])
    project.write("loose/b.csv", [{"text": C, "dag": ""}])
    project.ingest()
    assert project.stored("text", "day", "source") == [
        (C, project.pipeline.today, "inbox-2"),
        (A, date(2026, 1, 2), "inbox"),
        (B, date(2026, 2, 2), "inbox"),
    ]


def test_a_learner_enters_an_id_only_under_the_store_s_secret(project):
    project.configure(columns={"learner": "elev"})
    project.write("a.csv", [{"text": A, "elev": "Sara Berg"}, {"text": A, "elev": "Omar"}])
    project.run()
    first = project.column("id")
    assert len(set(first)) == 2
    assert "Berg" not in str(project.store.answers().scan().collect().rows()) + str(project.rows())
    assert "learner" not in project.rows()[0]
    project.configure(top={"store": "another"}).run()
    assert set(first).isdisjoint(project.column("id"))


def test_changing_how_files_are_read_doubles_nothing(project):
    project.write("a.csv", [{"text": f"{A} {B}", "elev": "Sara"}])
    project.ingest()
    project.configure(columns={"learner": "elev"}).ingest()
    assert project.stored() == [f"{A} {B}"]
    project.configure(split="sentences").ingest()
    assert project.stored() == [A, B]


def test_bad_rows_and_files_are_rejects_and_are_tried_again_when_they_change(project):
    project.configure(columns={"date": "dag"})
    rows = [(A, "2026-01-05"), (" ", "2026-01-05"), (B, "i går"), ("x" * 100_001, ""), (C, "01/02/2026")]
    project.write("a.csv", [{"text": text, "dag": day} for text, day in rows])
    project.write("b.xlsx", b"half a workbook")
    project.write("c.png", b"PNG")
    counts = project.ingest()
    assert (counts["rows"], counts["new"], counts["rejected"]) == (7, 1, 6)
    expected = ["empty", "date cannot be read", "100,000 characters", "date_order", "damaged", ".png"]
    assert [(file, row) for file, row, _ in project.rejects()] == [
        *(("a.csv", row) for row in (3, 4, 5, 6)),
        ("b.xlsx", None),
        ("c.png", None),
    ]
    assert all(said in reason for said, (_, _, reason) in zip(expected, project.rejects(), strict=True))
    project.write("a.csv", [{"text": A, "dag": "2026-01-05"}, {"text": B, "dag": "2026-01-06"}])
    project.ingest()
    assert project.stored() == [A, B]
    assert len(project.rejects()) == 2


def test_lock_files_hidden_files_and_partial_downloads_are_passed_over(project):
    for name in ("~$a.xlsx", ".~lock.a.csv#", ".DS_Store", "a.csv.crdownload", "Thumbs.db", ".git/a.csv"):
        project.write(name, [B])
    project.write("class 7 [draft]/A.CSV", [A])
    assert project.ingest()["files"] == 1
    assert project.stored() == [A]


@pytest.mark.parametrize("cut", range(26, 62, 5))
@pytest.mark.slow
def test_a_stalled_copy_leaves_no_trace_once_it_completes(project, cut):
    whole = f"text\nHon är här.\n{C}\nVi åker på söndag.\n".encode()
    project.write("a.csv", whole[:cut])
    project.ingest()
    project.write("a.csv", whole)
    project.ingest()
    assert project.stored() == [C, "Hon är här.", "Vi åker på söndag."]


def test_a_file_that_is_being_written_waits_for_the_next_run(project):
    stop = threading.Event()
    growing = project.inbox / "a.csv"
    growing.write_text("text\n")

    def keep_writing():
        while not stop.wait(0.05):
            with growing.open("a") as file:
                file.write("mer ")

    writer = threading.Thread(target=keep_writing)
    writer.start()
    time.sleep(0.1)
    try:
        assert project.ingest()["rows"] == 0
    finally:
        stop.set()
        writer.join()


def test_a_missing_source_folder_is_an_error_and_not_an_empty_night(project):
    with pytest.raises(ConfigError, match="inbx does not exist"):
        project.configure(sources=[{"path": "inbx/*.csv"}]).ingest()


def test_a_wide_source_does_not_read_cefrflow_s_own_output(project):
    project.configure(sources=[{"path": "**/*.parquet"}, {"path": "inbox"}], publish={"folder": "out"})
    project.write("a.csv", [A])
    project.run()
    assert project.ingest()["files"] == 0


def test_a_folder_of_essays_needs_none_of_the_named_columns(project):
    project.configure(columns={"text": "svar", "id": "nr"}, keep=["kurs"])
    project.write("Sara Berg.txt", f"\ufeff{A}\r\n{B}\r\n")
    project.run()
    assert [(row["text"], row["source"], row["kurs"]) for row in project.rows()] == [(f"{A}\n{B}", "inbox", None)]
    assert "Berg" not in (project.dataset / "README.md").read_text() + (project.dataset / "cefrflow.json").read_text()


def test_odd_names_and_broken_links_do_not_stop_a_night(project):
    project.write(os.fsdecode(b"sv\xe5r.csv"), [A])
    (project.inbox / "gone.csv").symlink_to("nowhere")
    (project.inbox / "linked.csv").symlink_to(project.write("../elsewhere.csv", [B]))
    project.ingest()
    assert project.stored() == [A, B]
    project.write("../elsewhere.csv", [B, C])
    assert project.ingest()["new"] == 1


def test_a_new_mirrored_source_at_the_top_takes_nothing_from_the_others(project):
    project.write("a.csv", [A])
    project.ingest()
    project.write("a.csv", [B])
    project.ingest()
    project.write("../export/c.csv", [C])
    project.configure(sources=[{"path": "export", "mirror": True}, {"path": "inbox"}]).ingest()
    assert project.stored() == [C, A, B]
    assert (B, "inbox-2") in project.stored("text", "source")


@pytest.mark.parametrize("source", ["link", "link/*.csv", "link/a.csv", "direct.csv"])
def test_a_source_may_be_a_link(project, source):
    (project.folder / "direct.csv").symlink_to(project.write("a.csv", [A]))
    (project.folder / "link").symlink_to(project.inbox)
    project.configure(sources=[{"path": source}]).ingest()
    assert project.stored() == [A]

"""Folders and ZIPs as they are handed in, and files that would take the machine."""

import gzip
import logging
import threading
import time

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cefrflow.errors import InputError
from cefrflow.privacy.forget import forget
from cefrflow.runner.upkeep import upkeep
from cefrflow.sources import limits, reader_process
from cefrflow.store import spool
from support.files import document, workbook, zipped
from support.project import Project, anywhere_under
from support.reviewing import review

A, B, C = "Jag bor i Växjö.", "Vi har en hund.", "Det är kallt i dag."


def class_work(**essays):
    return zipped({f"{name} Berg_10{len(name)}_assignsubmission_file/a.txt": text for name, text in essays.items()})


@pytest.mark.slow
def test_a_learner_in_a_path_can_be_forgotten_and_is_never_published(project):
    project.write("zips/week 1.zip", class_work(Åsa=A, Omar=B))
    project.write("zips/odd.zip", zipped({"stray.txt": "Vems är jag?"}))
    project.write("essays/Åsa Berg - höst.txt", C)
    project.configure(gate={"max_rejected": 1}, sources=[{"path": "inbox/zips"}, {"path": "inbox/essays"}]).run()
    review(project, B, "B1")
    paths = ["inbox/zips/*.zip/{learner}_*_assignsubmission_*", "inbox/essays/{learner} - *"]
    project.configure(sources=[{"path": path} for path in paths]).run()
    assert project.rejects() == [("odd.zip", 1, "its path in the ZIP does not match the source's pattern")]
    assert {row["text"]: row["reviewed_label"] for row in project.rows()} == {
        A: None,
        B: "B1",
        C: None,
        "Vems är jag?": None,
    }
    assert anywhere_under(project.dataset, "Berg") == []
    assert forget(project.pipeline, learners=["åsa berg"]).published_rows == 2
    project.write("zips/week 2.zip", class_work(Åsa="Jag är ny."))
    project.run()
    assert project.column() == ["Vems är jag?", B]


def test_a_member_or_row_that_goes_bad_in_a_mirror_removes_nothing(project):
    project.configure(sources=[{"path": "inbox", "mirror": True}])
    project.write("a.zip", zipped({"a.txt": B, "b.txt": C}))
    project.write("b.csv", f"text\nHär är två öar.\n{A}\n")
    project.ingest()
    for damaged in ("\0", "\0\0"):
        project.write("a.zip", zipped({"a.txt": damaged, "b.txt": C}))
        project.write("b.csv", "text\nHär är två öar.\n".encode() + A.encode("cp1252"))
        assert (project.ingest()["removed"], len(project.rejects()), len(project.stored())) == (0, 2, 4)
    project.write("a.zip", zipped({"b.txt": C}))
    assert project.ingest()["removed"] == 1


def test_a_quotation_mark_that_comes_later_removes_no_row_above_it(project):
    start = f'elev,text\nEva,"Hej\nAli,{A}\nKim,{B}\n'
    for content, texts in ((start, [A, B]), (f'{start}Bo,Slut"\nLi,{C}\n', [C, A, B])):
        project.write("a.csv", content)
        assert (project.ingest()["removed"], project.stored()) == (0, texts)


@pytest.mark.slow
def test_a_wide_pattern_takes_in_no_store_or_dataset(project, prototype):
    other = Project(project.folder / "colleague", "prototype", prototype, publish={"folder": "out"})
    other.write("a.csv", [A])
    other.run()
    (other.inbox / "a.csv").unlink()
    project.write("b.csv", [B])
    project.configure(sources=[{"path": "**/*.parquet"}, {"path": "**/*.json"}, {"path": "**/*.csv"}]).run()
    project.beside("second").run()
    assert (project.ingest()["files"], project.stored(), project.rejects()) == (0, [B], [])
    project.configure(sources=[{"path": "colleague/out/data"}]).ingest()  # unless it is asked for
    assert project.stored() == [A, B]


@pytest.mark.slow
def test_a_project_s_path_may_have_any_characters(tmp_path, prototype):
    project = Project(tmp_path / "SFI [höst] | 100% #1", "prototype", prototype, columns={"learner": "elev"})
    for name, text in (("Eva", A), ("Ali", B)):
        project.write(f"{name} [1].csv", [{"text": text, "elev": name}])
        project.run()
    forget(project.pipeline, learners=["Eva"])
    upkeep(project.pipeline)
    project.run()
    assert project.column() == [B]


def test_numbers_are_levels_only_with_a_mapping(project, caplog):
    project.write("a.csv", [{"text": A, "level": "1"}, {"text": B, "level": "2,0"}, {"text": C, "level": "B1.2"}])
    with caplog.at_level(logging.WARNING):
        project.run()
    assert ("`labels`" in caplog.text, "`labels`" in project.command("check")) == (True, True)
    assert {row["text"]: row["label"] for row in project.rows()} == {A: None, B: None, C: "B1"}
    project.configure(sources=[{"path": "inbox", "labels": {1: "C2", 2: "C1"}}]).run()
    assert {row["text"]: row["label"] for row in project.rows()} == {A: "C2", B: "C1", C: "B1"}


@pytest.mark.slow
def test_small_files_that_unpack_without_end_are_rejects_beside_the_others(project):
    long = "Hej då. " * 4000
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 10**6, pa.int32()), [long])
    pq.write_table(pa.table({"text": repeated}), project.write("a.parquet", ""), store_schema=False)
    project.write("b.xlsx", workbook(a=[["text"], *[[long]] * 60_000]))
    project.write("c.docx", document("<w:p/>" * 20_000_000))
    project.write("d.csv.gz", gzip.compress(b"text\n" + b"a\n" * 100_000_000))
    project.write("e.csv", ",".join(["text", *map(str, range(699))]) + "\n" * 100_000)
    project.write("f.zip", zipped({"a.zip": zipped({f"{number}.txt": " " * 50_000_000 for number in range(3)})}))
    project.write("g.csv", [A, B])
    project.configure(gate={"max_rejected": 1}).run()
    assert [reason.startswith(("Unpacked", "Reading the file takes over")) for *_, reason in project.rejects()] == [
        True
    ] * 6
    assert project.column() == [A, B]


def test_a_file_over_the_size_limit_is_not_opened(tmp_path):
    with (tmp_path / "a.csv").open("wb") as sparse:
        sparse.truncate(limits.MOST_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 1 GiB"):
        reader_process.read_path(tmp_path / "a.csv", None)


@pytest.mark.slow
def test_a_reader_that_dies_or_never_ends_costs_only_its_file(project, monkeypatch):
    project.write("a.csv", [A])
    project.ingest()
    project.write("b.csv", "text\n" + "Hej.\n" * 1_000_000)
    project.write("c.csv", [B])

    def kill_when_busy(reader):
        idle = reader.cpu_times().user
        while reader.cpu_times().user < idle + 0.1:
            time.sleep(0.01)
        reader.kill()

    (reader,) = (child for child in psutil.Process().children() if reader_process.__name__ in child.cmdline())
    threading.Thread(target=kill_when_busy, args=[reader], daemon=True).start()
    project.ingest()
    assert (project.stored(), "crashed" in project.rejects()[0][2]) == ([A, B], True)
    monkeypatch.setattr(reader_process, "BASE_SECONDS", 0.1)
    monkeypatch.setattr(reader_process, "SECONDS_PER_MIB", 0)
    project.ingest()  # a crash may not have been the file's fault, so it is tried again
    assert (project.stored(), "too long" in project.rejects()[0][2]) == ([A, B], True)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [{"learner": "elev"}, {"id": "nr", "learner": "elev"}])
def test_a_night_comes_out_the_same_in_shares_as_all_at_once(tmp_path, prototype, monkeypatch, columns):
    def rows(numbers, level="A1"):
        return [
            {
                "nr": number % 50,
                "text": f"Text {number % 20}. Slut." * (number % 17 > 0),
                "elev": number % 4,
                "level": level,
            }
            for number in numbers
        ]

    def history(name):
        project = Project(
            tmp_path / name, "prototype", prototype, columns=columns, sources=[{"path": "inbox", "mirror": True}]
        )
        steps = [
            lambda: [project.write("a.csv", rows(range(45))), project.write("b.csv", rows(range(30, 60), "B1"))],
            lambda: project.write("a.csv", rows(range(55))),
            lambda: forget(project.pipeline, learners=["1"]),
            lambda: project.configure(columns={}, split="sentences"),
            lambda: (project.inbox / "a.csv").unlink(),
        ]
        for step in steps:
            step()
            rejected = [(file, row, reason[:20]) for file, row, reason in project.rejects()]
            yield project.ingest(), project.stored("text", "label", "start"), rejected

    at_once = list(history("whole"))
    monkeypatch.setattr(spool, "BATCH_BYTES", 3000)
    monkeypatch.setattr(spool, "SHARE_BYTES", 6000)
    assert list(history("shares")) == at_once
    assert at_once[-1][0]["removed"] and at_once[-1][1]

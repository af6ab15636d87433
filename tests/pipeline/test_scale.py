"""A night looks only at what changed, and comes out the same as if it had looked at everything."""

import random
import shutil

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cefrflow.publishing import layout
from cefrflow.report.summary import current_summary
from cefrflow.results import tally
from cefrflow.runner.upkeep import upkeep
from cefrflow.store import spool, table
from cefrflow.store.spool import Spool, in_order
from support.project import Project
from support.reviewing import desk, review


def answers(numbers, day, edition=""):
    return [{"nr": n, "text": f"Mening {n % 40}{edition}. Slut {n % 3}.", "dag": f"2026-03-{day:02}"} for n in numbers]


@pytest.mark.slow
def test_a_night_reads_no_stored_answer_but_its_own(project, monkeypatch):
    project.configure(columns={"id": "nr", "date": "dag"}, split="sentences", language="sv")
    for day in (1, 2):
        project.write(f"{day}.csv", answers(range(400 * day, 400 * day + 400), day))
        project.run()
    upkeep(project.pipeline)
    seen, frames = set(), table.Table.frames

    def watched(self, *arguments, **named):
        for rows in frames(self, *arguments, **named):
            seen.update(rows["document_id"] if "document_id" in rows else ())
            yield rows

    monkeypatch.setattr(table.Table, "frames", watched)
    assert (project.run()["commit"], seen) == (None, set())
    project.write("3.csv", [*answers([1], 3, " ny"), *answers([2], 2, " sen")])
    assert (project.run()["rows"], seen) == (1604, {"1", "2"})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_counts_and_files_that_are_kept_up_equal_fresh_ones(tmp_path, prototype, gemma, monkeypatch, seed):
    for module, name, value in (
        (spool, "SHARE_BYTES", 20_000),
        (layout, "BYTES_PER_FILE", 4000),
        (tally, "_QUEUE_STEP", 3),
    ):
        monkeypatch.setattr(module, name, value)
    chance, project = (
        random.Random(seed),
        Project(tmp_path, "prototype", prototype, columns={"id": "nr", "date": "dag"}),
    )
    annotators = {
        "levels": project.settings["annotator"] | {"split": "sentences"},
        "gemma": {"kind": "vectors", "model": str(gemma)},
    }
    project.configure(annotators=annotators, sources=[{"path": "inbox", "mirror": True}], gate={"max_removed": 1})

    def state():
        summary = current_summary(project.pipeline)
        lists = desk(project, annotator="levels").pinning.tally().shortlists.values()
        doubted = [text.wording for each in lists for text in each.texts[:3]]
        return [each.days for each in summary.branches.values()], doubted, project.rows("levels"), project.rows("gemma")

    for _ in range(7):
        file = chance.randrange(3)
        numbers = chance.sample(range(20 * file, 20 * file + 20), 14)
        project.write(f"{file}.csv", answers(numbers, chance.randint(1, 3), chance.choice(["", " om"])))
        day = chance.choice([None, "2026-03-01", "2026-03-02"])
        project.run(day, day, recompute=chance.random() < 0.3)
        if current := sorted(set(project.stored())):
            review(project, chance.choice(current), "B1", annotator="levels")
        project.run("2026-04-01", "2026-04-01")
        kept_up = state()
        shutil.rmtree(f"{project.store.root}/counts")
        project.store.state.update("built", lambda _saved: {})
        project.run("2026-04-01", "2026-04-01")
        assert state() == kept_up


@given(st.lists(st.text("abé", max_size=3), max_size=60), st.integers(100, 2000))
def test_rows_are_sorted_in_shares_that_keep_equal_values_together(values, share_bytes):
    with pytest.MonkeyPatch.context() as small:
        small.setattr(spool, "SHARE_BYTES", share_bytes)
        shares = [
            rows["key"].to_list()
            for rows in in_order(Spool([pl.DataFrame({"key": values}, {"key": pl.String})]), "key")
        ]
    assert [value for share in shares for value in share] == sorted(values)
    assert sum(len(set(share)) for share in shares) == len(set(values))


def test_a_new_column_type_rewrites_every_file(project, monkeypatch):
    project.write("a.csv", ["Hej."])
    project.run()
    kind = type(project.pipeline.branch().annotator)
    outputs = kind.outputs
    monkeypatch.setattr(
        kind, "outputs", lambda *given: (found := outputs(*given)) | {"confidence": found["confidence"].cast("float64")}
    )
    assert project.run()["commit"]
    assert "| confidence | `double` |" in (project.dataset / "README.md").read_text()

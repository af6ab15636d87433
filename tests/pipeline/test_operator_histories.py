"""Random histories of what an operator does to the config and the store. CEFRFLOW_HISTORIES=100 runs many.

Every sentence is written once, so the dataset must hold it once or, if it is erased, nowhere.
"""

import os
import random
import re
import shutil
from collections import Counter

import pytest

from cefrflow.errors import CefrflowError, PublishError
from cefrflow.runner.upkeep import upkeep
from support.project import Project, anywhere_under, files_under

LEARNERS = ["Sara", "Omar", "Lina", "Ivan"]
ZONES = ["UTC", "Europe/Stockholm", "America/Chicago"]
WEIGHTS = {"add": 5, "night": 6, "re_export": 3, "delete_file": 2, "append_bad_row": 1, "look": 1, "upkeep": 1}
WEIGHTS |= {"change_zone": 2, "toggle_learner": 3, "toggle_date": 1, "toggle_split": 2, "toggle_keep": 1}
WEIGHTS |= {"forget_learner": 1, "forget_id": 3, "back_up": 2, "restore": 2, "lose_store": 1, "rename": 1}
WEIGHTS |= {"second_machine": 1}


def sentences_of(answer):
    return {f"{answer}a", f"{answer}b"}


class History:
    def __init__(self, project, seed):
        self.project, self.random, self.count = project, random.Random(seed), 0
        self.store, self.backup = project.folder / "data", project.folder / "backup"
        self.answers, self.files = {}, {}  # rows by number, and their numbers by file
        self.held, self.backed_up = set(), None  # the answers that the store has read
        self.erased, self.unsure = set(), set()  # sentences that must be gone, and that may be
        self.erased_learners, self.columns = set(), {"date": "dag"} | ({"id": "nr"} if seed % 3 == 2 else {})
        project.configure(publish={"folder": "out"}, keep=["kurs"], columns=self.columns)

    def save(self, answers):
        self.count += 1
        self.files[f"{self.count}.csv"] = answers
        self.project.write(f"{self.count}.csv", [self.answers[answer] for answer in answers])

    def present(self):
        return sorted({answer for answers in self.files.values() for answer in answers})

    def published(self):
        return Counter(mark for row in self.project.rows() for mark in re.findall(r"nr(\d+[ab])x", row["text"]))

    def add(self):
        new = range(len(self.answers), len(self.answers) + self.random.randint(1, 4))
        for answer in new:
            moment = f"{self.random.choice(['2026-03-01', '2026-04-30'])}T{self.random.choice(['01', '12', '23'])}:30Z"
            text = f"Det här är nr{answer}ax. Sedan kommer nr{answer}bx."
            learner = self.random.choice(LEARNERS)
            self.answers[answer] = {"nr": answer, "text": text, "dag": moment, "elev": learner, "kurs": f"k{answer}"}
            self.unsure |= sentences_of(answer) if learner in self.erased_learners else set()
        self.save(list(new))

    def re_export(self):
        """Everything that there has ever been, in another order and under a new name."""
        for name in list(self.files) if self.random.random() < 0.5 else ():
            self.delete_file(name)
        self.save(self.random.sample(list(self.answers), len(self.answers)))

    def delete_file(self, name=None):
        if self.files:
            name = name or self.random.choice(sorted(self.files))
            del self.files[name]
            (self.project.inbox / name).unlink()

    def append_bad_row(self):
        if self.files:
            file = self.project.inbox / self.random.choice(sorted(self.files))
            self.project.write(file.name, file.read_bytes() + b"x,\x1f,02/28/2026,Nobody,k\r\n")

    def toggle_column(self, role, name):
        self.columns = {
            key: value
            for key, value in (self.columns | {role: name}).items()
            if key != role or role not in self.columns
        }
        self.project.configure(columns=self.columns)

    def toggle_learner(self):
        self.toggle_column("learner", "elev")

    def toggle_date(self):
        self.toggle_column("date", "dag")

    def change_zone(self):
        self.project.configure(top={"timezone": self.random.choice(ZONES)})

    def toggle_split(self):
        self.project.configure(split=None if self.project.pipeline.split else "sentences")

    def toggle_keep(self):
        self.project.configure(keep=[] if self.project.pipeline.keep else ["kurs"])

    def night(self):
        self.project.run()
        self.held.update(self.present())
        found = self.published()
        assert {mark for answer in self.held for mark in sentences_of(answer)} - self.erased - self.unsure <= set(found)
        for row in self.project.rows():
            answer = int(re.search(r"nr(\d+)", row["text"])[1])
            assert answer in self.held
            assert ("kurs" in row) == bool(self.project.pipeline.keep)
            is_read = answer in self.present() and not sentences_of(answer) & self.unsure
            assert row.get("kurs") in (f"k{answer}", *[None] * ("kurs" not in row or not is_read))
            assert not ("learner" in self.columns and answer in self.present() and self.is_erased_learner_s(answer))
        assert [mark for mark in self.erased if anywhere_under(self.store / self.project.name, f"nr{mark}x")] == []

    def is_erased_learner_s(self, answer):
        return self.answers[answer]["elev"] in self.erased_learners

    def forget_learner(self):
        self.project.configure(columns=self.columns | {"learner": "elev"})
        self.columns, learner = self.project.settings["columns"], self.random.choice(LEARNERS)
        self.project.command("forget", "--learner", learner)
        self.erased_learners.add(learner)
        for answer in filter(self.is_erased_learner_s, self.answers):
            (self.erased if answer in self.present() else self.unsure).update(sentences_of(answer))

    def forget_id(self):
        if rows := self.project.rows():
            row = self.random.choice(rows)
            whole = self.random.choice([None, row.get("document_id")])
            self.project.command("forget", *self.random.choice([[], [self.project.name]]), "--id", whole or row["id"])
            marks = set(re.findall(r"nr(\d+[ab])x", row["text"]))
            self.unsure |= sentences_of(int(min(marks)[:-1]))
            self.erased |= sentences_of(int(min(marks)[:-1])) if whole else marks

    def look(self):
        before = files_under(self.project.folder)
        self.project.command("status")
        self.project.command("export", self.project.name, "--rejects", "-o", self.project.folder.parent / "out.csv")
        assert files_under(self.project.folder) == before

    def upkeep(self):
        upkeep(self.project.pipeline)

    def back_up(self):
        shutil.rmtree(self.backup, ignore_errors=True)
        shutil.copytree(self.store, self.backup)
        self.backed_up = self.project.name, set(self.held), self.project.manifest()["owner"]

    def restore(self):
        if self.backed_up and self.backed_up[0] == self.project.name:
            shutil.rmtree(self.store)
            shutil.copytree(self.backup, self.store)
            self.held = set(self.backed_up[1])
            if self.project.manifest()["owner"] != self.backed_up[2]:
                self.adopt()

    def rename(self):
        self.count += 1
        self.project.name, self.held = f"renamed{self.count}", set()
        self.project.configure()
        self.adopt()

    def lose_store(self):
        """With the secret go the erasures, so this operator has none to repeat."""
        if not (self.erased or self.erased_learners):
            shutil.rmtree(self.store)
            self.held, self.backed_up = set(), None
            self.adopt()

    def second_machine(self):
        self.project.configure(top={"store": "other"})
        self.require_refusal()
        shutil.rmtree(self.project.folder / "other")
        self.project.configure(top={"store": "data"})

    def require_refusal(self):
        before = files_under(self.project.dataset)
        with pytest.raises(PublishError, match="cefrflow adopt"):
            self.project.run()
        assert files_under(self.project.dataset) == before

    def adopt(self):
        """No row goes that `adopt` did not list."""
        self.require_refusal()
        before = set(self.published())
        said = self.project.command("adopt", self.project.name, typed="y\n")
        self.night()
        assert before - set(self.published()) - self.unsure - self.erased <= set(re.findall(r"nr(\d+[ab])x", said))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("CEFRFLOW_HISTORIES", "6"))))
def test_no_act_doubles_drops_or_brings_back_a_text(tmp_path, prototype, seed):
    history = History(Project(tmp_path / "project", "prototype", prototype), seed)
    moves = ["add", "night", *history.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=30), "night"]
    for played, move in enumerate(moves, 1):
        try:
            getattr(history, move)()
            found = history.published()
            assert [mark for mark, count in found.items() if count > 1 or mark in history.erased] == []
        except (AssertionError, CefrflowError) as error:
            error.add_note(f"After {' '.join(moves[:played])}")
            raise

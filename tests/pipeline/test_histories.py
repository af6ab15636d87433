"""Random histories against a simple model of the rules."""

import random
from collections import Counter
from contextlib import suppress
from unittest import mock

import pytest

from cefrflow.privacy.forget import forget
from cefrflow.publishing.folder import Folder
from cefrflow.runner.upkeep import upkeep
from cefrflow.store.table import Table
from support.project import Project

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]
LEARNERS = [f"elev {number}" for number in range(8)]
TEXTS = [f"Det här är mening nummer {number} i provet." for number in range(12)]
LIMITS = [128, 12]  # two fingerprints, told apart by the published token counts


class Crash(BaseException):
    pass


class Rules:
    """What should be published, in dicts and sets. A row is (id, text, day, learner, label)."""

    def __init__(self, named_ids, mirror):
        self.named_ids, self.mirror = named_ids, mirror
        self.versions, self.results, self.erased, self.published = {}, set(), set(), {}
        self.limit = self.published_limit = LIMITS[0]

    def ingest(self, files):
        seen = {}
        for rows in files.values():
            occurrences = Counter()
            for row in rows:
                occurrences[row[1:4]] += 1
                key = row[0] if self.named_ids else (*row[1:4], occurrences[row[1:4]])
                if row[3] not in self.erased:
                    seen[key] = row[1:]
        for key, row in seen.items():
            versions = self.versions.setdefault(key, [])
            versions[-1:] = [row] if not versions or versions[-1][:3] == row[:3] else [versions[-1], row]
        if self.mirror:
            self.versions = {key: versions for key, versions in self.versions.items() if key in seen}

    def compute(self, day):
        self.results |= {(self.limit, rows[-1][0]) for rows in self.versions.values() if day in (None, rows[-1][1])}

    def ready(self, limit):
        done = {key: [row for row in rows if (limit, row[0]) in self.results] for key, rows in self.versions.items()}
        return {key: rows[-1] for key, rows in done.items() if rows}

    def publish(self):
        ready = self.ready(self.limit)
        if not self.published or self.ready(self.published_limit).keys() <= ready.keys():
            self.published, self.published_limit = ready, self.limit

    def forget(self, learner):
        self.erased.add(learner)
        self.versions = {key: rows for key, rows in self.versions.items() if rows[-1][2] != learner}
        self.published = {key: row for key, row in self.published.items() if row[2] != learner}
        self.keep_used_results()

    def keep_used_results(self):
        used = {row[0] for rows in self.versions.values() for row in rows}
        self.results = {result for result in self.results if result[1] in used}

    def expected(self):
        return sorted((text, day, label, self.published_limit == 12) for text, day, _, label in self.published.values())


class History:
    def __init__(self, project, seed):
        self.project, self.random, self.files, self.count = project, random.Random(seed), {}, 0
        self.rules = Rules(named_ids=seed % 2 == 0, mirror=seed % 4 == 3)
        project.configure(
            sources=[{"path": "inbox", "mirror": self.rules.mirror}],
            columns={"date": "dag", "learner": "elev"} | ({"id": "nr"} if self.rules.named_ids else {}),
            gate={"max_removed": 1},
            shard_size=3,
        )

    def save(self, name, rows):
        self.files[name] = rows
        self.project.write(name, [dict(zip(("nr", "text", "dag", "elev", "level"), row, strict=True)) for row in rows])

    def rewrite(self, change):
        """In every file at once, as a learning platform's exports would."""
        for name, rows in list(self.files.items()):
            self.save(name, [change(row) for row in rows])

    def any_row(self):
        return self.random.choice([row for rows in self.files.values() for row in rows] or [(None,) * 5])

    def add(self):
        """Its day is any day, so most rows are late. A label follows from its row until `relabel` changes it."""
        labels = {row[1:4]: row[4] for rows in self.files.values() for row in rows}
        rows = []
        for _ in range(self.random.randint(1, 4)):
            self.count += 1
            content = tuple(map(self.random.choice, (TEXTS, DAYS, LEARNERS)))
            rows.append((str(self.count), *content, labels.get(content, "A1")))
        self.save(f"{self.count}.csv", rows)

    def edit(self):
        chosen, self.count = self.any_row()[0], self.count + 1
        self.rewrite(
            lambda row: (
                (row[0], f"Den här meningen är ändrad, gång {self.count}.", *row[2:]) if row[0] == chosen else row
            )
        )

    def relabel(self):
        chosen, label = self.any_row()[1:4], self.random.choice(["A2", "B1", "B2"])
        self.rewrite(lambda row: (*row[:4], label) if row[1:4] == chosen else row)

    def re_export(self):
        self.count += 1
        self.save(f"{self.count}.csv", list({row[0]: row for rows in self.files.values() for row in rows}.values()))

    def delete_file(self):
        if self.files:
            name = self.random.choice(sorted(self.files))
            del self.files[name]
            (self.project.inbox / name).unlink()

    def change_model(self):
        self.rules.limit = self.random.choice(LIMITS)
        self.project.configure(annotator={"max_tokens": self.rules.limit})

    def forget(self):
        learner = self.random.choice(LEARNERS)
        forget(self.project.pipeline, learners=[learner])
        self.rules.forget(learner)

    def upkeep(self):
        upkeep(self.project.pipeline)

    def night(self, day=None):
        self.project.run(day, day)
        self.rules.ingest(self.files)
        self.rules.compute(day)
        self.rules.publish()

    def backfill(self):
        self.night(self.random.choice(DAYS))

    def crash(self):
        """Dies just before one of the night's writes, and is retried."""
        remaining = self.random.randint(0, 24)

        def dying(write):
            def attempt(*arguments):
                nonlocal remaining
                remaining -= 1
                if remaining < 0:
                    raise Crash
                return write(*arguments)

            return attempt

        with (
            mock.patch.multiple(Table, stage=dying(Table.stage), _commit=dying(Table._commit)),
            mock.patch.object(Folder, "_finish_commit", dying(Folder._finish_commit)),
            suppress(Crash),
        ):
            self.project.run()
        self.night()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_the_published_rows_always_follow_the_rules(tmp_path, prototype, seed):
    history = History(Project(tmp_path, "prototype", prototype), seed)
    weights = {"add": 5, "edit": 2, "relabel": 1, "re_export": 1, "delete_file": 1, "change_model": 2, "forget": 1}
    weights |= {"upkeep": 1, "night": 2, "backfill": 3, "crash": 2}
    moves = ["add", "night", *history.random.choices(list(weights), list(weights.values()), k=22), "night"]
    for played, move in enumerate(moves, 1):
        getattr(history, move)()
        rows = history.project.rows()
        found = sorted((row["text"], str(row["day"]), row["label"], row["tokens"] == 12) for row in rows)
        assert found == history.rules.expected(), moves[:played]
        assert len({row["id"] for row in rows}) == len(rows)

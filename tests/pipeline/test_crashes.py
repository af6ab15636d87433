"""Real worker processes: killed, out of space, and overlapping. CEFRFLOW_KILLS=50 runs the long version."""

import json
import os
import random
import signal

import pytest

from cefrflow.publishing.gate import gate
from cefrflow.publishing.publish import publish
from cefrflow.results.compute import annotate
from cefrflow.results.plan import plan
from support import doomed_worker_path

pytestmark = pytest.mark.slow
KILLS = int(os.environ.get("CEFRFLOW_KILLS", "6"))
STEPS = ["ingest", "annotate", "publish"]
BATCH_TEXTS = 40


class Nights:
    """Each night has new texts over several days, so that every step has several things to write."""

    def __init__(self, project):
        self.project, self.texts, self.shard = project, [], None
        project.configure(columns={"date": "dag"}, annotator={"batch_tokens": 10 * BATCH_TEXTS})

    def add(self, count=600):
        new = [f"Det här är mening nummer {len(self.texts) + number}." for number in range(count)]
        self.texts += new
        self.project.write(
            f"{len(self.texts)}.csv", [{"text": text, "dag": f"2026-03-{1 + n % 9:02}"} for n, text in enumerate(new)]
        )

    def prepare(self, step):
        """Adds texts and takes them up to `step`. Returns that step's arguments."""
        self.add()
        if step != "ingest":
            self.project.ingest()
        if step == "publish":
            self.project.compute()
        return {"shard": plan(self.project.pipeline)["shards"][0]} if step == "annotate" else {}

    def start(self, step, arguments, **env):
        return self.project.start_step(step, env, launcher=[doomed_worker_path, step], **arguments)

    def finish(self):
        self.project.run()
        assert self.project.column() == sorted(self.texts)
        listed = {self.project.dataset / file["path"] for file in self.project.files()}
        assert set(self.project.dataset.rglob("*.parquet")) == listed


@pytest.fixture
def nights(project):
    nights = Nights(project)
    nights.add(20)
    nights.finish()
    return nights


def test_kill_9_loses_and_doubles_nothing_and_the_dataset_always_loads(nights, load_dataset):
    chance, window = random.Random(0), {"ingest": 0.3, "annotate": 1.2, "publish": 0.5}
    kills = 0
    while kills < KILLS:
        step, before = STEPS[kills % 3], len(nights.texts)
        arguments, delay = nights.prepare(step), chance.uniform(0, window[step])
        with nights.start(step, arguments, KILL_AFTER=str(delay)) as worker:
            reported = sum(json.loads(line).get("progress", 0) for line in worker.stdout)
            worker.wait()
        if worker.returncode == -signal.SIGKILL:
            kills += 1
        else:
            window[step] = delay  # it finished first
        assert sorted(load_dataset(nights.project.dataset)["text"]) in (
            sorted(nights.texts[:before]),
            sorted(nights.texts),
        )
        if step == "annotate":
            redone = annotate(nights.project.pipeline, arguments["shard"])["texts"] - (600 - reported)
            assert 0 <= redone <= 2 * BATCH_TEXTS
        nights.finish()
    assert nights.project.results.scan().collect().height == len(nights.texts)


@pytest.mark.parametrize("step", STEPS)
def test_running_out_of_space_fails_the_step_and_harms_nothing(nights, step):
    before = nights.project.rows()
    with nights.start(step, nights.prepare(step), FILE_BYTES="1500") as worker:
        outcome = json.loads(worker.stdout.readlines()[-1])
    assert outcome["retry"]
    assert "too large" in outcome["error"]
    assert nights.project.rows() == before
    nights.finish()


def test_two_overlapping_runs_double_nothing(project):
    """From an empty store, so that they also race to create it."""
    nights = Nights(project)
    nights.add()

    def both(step, **arguments):
        workers = [nights.start(step, arguments, OMP_NUM_THREADS="1") for _ in range(2)]
        outcomes = [json.loads(worker.stdout.readlines()[-1]) for worker in workers]
        for worker in workers:
            worker.communicate()
        assert all("result" in outcome for outcome in outcomes), outcomes
        return [outcome["result"] for outcome in outcomes]

    both("ingest")
    assert project.stored() == sorted(nights.texts)
    (shard,) = plan(project.pipeline)["shards"]
    both("annotate", shard=shard)
    gate(project.pipeline, None, [shard])
    assert [published["rows"] for published in both("publish")] == [600, 600]
    assert project.column() == sorted(nights.texts)
    assert publish(project.pipeline)["commit"] is None


def test_a_worker_ends_when_its_parent_is_gone(nights):
    """A parent's death closes the pipe, as this does."""
    with nights.project.start_step("annotate", **nights.prepare("annotate")) as worker:
        worker.stdin.close()
        assert worker.wait(30) == 1
        assert "result" not in worker.stdout.read()

"""Several pipelines at once: the overview's cards, and the report as one file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from deltalake.exceptions import DeltaError

from cefrflow.config.loading import Config
from cefrflow.config.settings import Pipeline
from cefrflow.errors import CefrflowError
from cefrflow.report.rendering import render
from cefrflow.report.standing import Counted, Scheduler, Standing, standing_of
from cefrflow.report.summary import current_summary
from cefrflow.report.verdict import WORST_FIRST, Verdict, verdicts_on
from cefrflow.store.store import Outdated, viewable


@dataclass(frozen=True)
class Card:
    name: str
    verdict: Verdict
    standing: Standing | None = None


def cards(config: Config, names: Iterable[str], look_at: Callable[[Pipeline], Standing]) -> list[Card]:
    """The worst first. One pipeline's mistake, or its broken store, hides no other."""
    found = []
    for name in names:
        try:
            standing = look_at(config.pipeline(name))
            found.append(Card(name, verdicts_on(standing)[0], standing))
        except Outdated as error:
            found.append(Card(name, Verdict("idle", "Waiting for its upgrade", str(error))))
        except (CefrflowError, OSError, DeltaError) as error:
            headline = "A mistake in the config" if name in config.mistakes else "The store cannot be read"
            found.append(Card(name, Verdict("bad", headline, str(error))))
    return sorted(found, key=lambda card: WORST_FIRST.index(card.verdict.tone))


def without_airflow(pipeline: Pipeline) -> Standing:
    with viewable(pipeline) as pipeline:
        return standing_of(pipeline, Counted(current_summary(pipeline, save=False)), Scheduler())


def report_file(shown: list[Card]) -> str:
    return render("file", None, cards=shown)

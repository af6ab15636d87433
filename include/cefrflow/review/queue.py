"""The texts that a teacher should grade next: the least certain, with random draws among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice

import polars as pl

from cefrflow.grading.calibration import ADVISED_LABELS
from cefrflow.results.shortlists import Order, Ranked, Shortlist
from cefrflow.review.claims import Claims
from cefrflow.review.reviews import draws, opinions

PAGE = 10
# A text in so many is a draw, before there are enough to calibrate on and after.
_DRAW_EVERY, _LATER_DRAW_EVERY = 2, 5
# Of a corpus that is too small to calibrate on.
_SHARE_DRAWN = 0.25


@dataclass(frozen=True)
class Queue:
    texts: list[Ranked]
    drawn: set[str]  # the wordings whose grade must stay hidden
    with_others: int


def next_texts(
    shortlists: dict[Order, Shortlist], reviews: pl.DataFrame, reviewer: str, claims: Claims, count: int = PAGE
) -> Queue:
    """Those that this teacher was shown and has not graded come first, so that none is passed over."""
    graded, unseen = opinions(reviews), set(draws(reviews)["wording"])
    done, own = set(graded["wording"]), set(graded.filter(reviewer=reviewer)["wording"])
    # A draw keeps out of the queue of hard texts, and another teacher's review does not cancel it. Otherwise the
    # draws would lack the hard ones.
    lucky = [text for text in _due(shortlists["luck"].texts, unseen) if text.wording not in own]
    drawn = {text.wording for text in lucky}
    hard = [text for text in shortlists["doubt"].texts if text.wording not in done and text.wording not in drawn]
    waiting = {text.wording: text for text in chain(hard, lucky)}
    every, with_others = _DRAW_EVERY if len(unseen) < ADVISED_LABELS else _LATER_DRAW_EVERY, set[str]()

    def choose(held: list[str], taken: set[str]) -> list[str]:
        with_others.update(taken & waiting.keys())
        kept, passed = [wording for wording in held if wording in waiting and wording not in taken], {*held, *taken}
        common, rare = ([text.wording for text in some if text.wording not in passed] for some in (hard, lucky))
        return [*kept, *islice(_mixed(common, rare, every), max(0, count - len(kept)))]

    return Queue([waiting[wording] for wording in claims.take(choose)], drawn, len(with_others))


def _due(by_luck: Sequence[Ranked], done: set[str]) -> list[Ranked]:
    if len(by_luck) < ADVISED_LABELS:
        by_luck = by_luck[: int(_SHARE_DRAWN * len(by_luck))]
    return [text for text in by_luck if text.wording not in done][:ADVISED_LABELS]


def _mixed(hard: list[str], lucky: list[str], every: int) -> Iterator[str]:
    """When one kind runs out, the other goes on."""
    common, rare = iter(hard), iter(lucky)
    for turn, _ in zip(cycle([common] * (every - 1) + [rare]), chain(hard, lucky)):
        yield next(chain(turn, common, rare))

"""The texts that rank highest in some order. A list is kept up lot by lot, so that no page goes through the corpus."""

from collections.abc import Iterable
from typing import Literal, Self

import polars as pl
from pydantic import BaseModel

from cefrflow.grading import flags

Order = Literal["doubt", "luck"]
_IS_NO_ATTEMPT = pl.col("text_flags").str.contains_any(flags.NO_ATTEMPT)
_MORE_THAN_ANY_DOUBT = 100.0
RANKS: dict[Order, pl.Expr] = {
    "doubt": pl.col("doubt") + _MORE_THAN_ANY_DOUBT * _IS_NO_ATTEMPT,
    # From the hash of the words, so the first texts are a random sample, and stay one as others arrive.
    "luck": pl.when(pl.col("doubt").is_not_null() & ~_IS_NO_ATTEMPT).then(
        pl.col("wording").str.tail(12).str.to_integer(base=16) / 16**12
    ),
}


class Ranked(BaseModel):
    id: str
    wording: str
    rank: float
    lot: int
    is_in_other_lots: bool


class Shortlist(BaseModel):
    texts: list[Ranked] = []  # the highest first
    least: float = 0  # it is complete down to this rank

    def renewed(self, changed: set[int], found: Iterable[Ranked], size: int) -> Self:
        """`found` is what the `changed` lots hold now."""
        firsts: dict[str, Ranked] = {}
        kept = (text for text in self.texts if text.lot not in changed)
        for text in sorted([*kept, *found], key=lambda text: text.lot):
            first = firsts.get(text.wording)
            firsts[text.wording] = first.model_copy(update={"is_in_other_lots": True}) if first else text
        texts = sorted(firsts.values(), key=lambda text: (-text.rank, text.id))[:size]
        return self.model_copy(update={"texts": texts, "least": texts[-1].rank if len(texts) == size else self.least})

    def has_holes(self, old: Self, size: int) -> bool:
        """Those that should take the place of texts which have left may be in any lot."""
        still = {text.wording for text in self.texts}
        left = (text for text in old.texts if text.is_in_other_lots and text.wording not in still)
        return bool(self.least and len(self.texts) < size // 2) or any(text.rank > self.least for text in left)


def highest(texts: pl.DataFrame, count: int) -> pl.DataFrame:
    """Of texts with the same words, only the first: nobody wants to grade "I don't know" five hundred times."""
    least = texts.select(pl.col("rank").unique().top_k(count).min()).item() or 0
    is_repeated = (pl.col("is_in_other_lots").any() | (pl.col("lot").n_unique() > 1)).over("wording")
    likely = texts.filter(pl.col("rank") >= least).with_columns(is_in_other_lots=is_repeated)
    return likely.sort("lot", "id").unique("wording", keep="first").top_k(count, by=["rank", "wording"])

"""Notes which answers nearly copy an earlier one. Each is examined once, and all again after an erasure."""

from functools import partial

import polars as pl
import pyarrow as pa

from cefrflow.corpus.corpus import IS_CURRENT, Corpus
from cefrflow.corpus.likeness import LONG_ENOUGH, METHOD, Earlier, bands_of
from cefrflow.store.schemas import COPIES
from cefrflow.store.spool import Spool, in_order
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying

# What decides an answer's split.
WHOSE = pl.coalesce("learner", "document_id").alias("whose")
_VERSION = ["document_id", "revision"]
_IN_USE = pl.col("method") == METHOD
_AT_A_TIME = 20_000


def note_copies(store: Store) -> None:
    retrying(partial(_catch_up, store))


def with_copies(rows: Spool, store: Store) -> Spool:
    """They gain `duplicate_of`, and as `copied` the `WHOSE` of each answer that theirs copies."""
    is_wanted = _IN_USE & pl.col("duplicate_of").is_not_null()
    is_wanted &= pl.col("revision") >= min((some["revision"].sort()[0] for some in rows if some.height), default=2**62)
    copies = Spool(store.copies().frames([*_VERSION, "duplicate_of", "copied"], is_wanted))
    return rows.join(copies, _VERSION[::-1], "left")


def has_copies(store: Store) -> bool:
    return bool(store.copies().count(pl.col("duplicate_of").is_not_null()))


def _catch_up(store: Store) -> None:
    """A row with no answer says that all up to its revision were examined."""
    table, corpus = store.copies(), Corpus(store)  # in this order, so that an erasure since then fails the commits
    ends = table.scan().filter(_IN_USE, pl.col("document_id").is_null())
    done, newest = ends.select(pl.max("revision")).collect().item() or 0, corpus.table.greatest("revision")
    if newest <= done:
        return
    is_new, waiting = pl.col("revision") > done, Spool()
    for some in corpus.answers(IS_CURRENT & is_new):
        some = some.filter(pl.col("text").str.contains(LONG_ENOUGH)).with_row_index("row", waiting.height)
        turn = pl.format("{} {} {}", _padded("revision"), "day", _padded("row")).alias("turn")
        waiting.add(some.select(*_VERSION, "text", "question", WHOSE, turn))
    waiting = waiting.join(Spool(table.frames(_VERSION, _IN_USE & is_new)), _VERSION[::-1], "anti")
    found = [pl.DataFrame(schema=pl.Schema(COPIES))]
    for share in in_order(waiting, "turn"):
        for answers in share.iter_slices(_AT_A_TIME):
            if found[-1].height:
                table.append(found.pop())
            found.append(_examined(answers, table, corpus))
    table.append(pl.concat([*found, pl.DataFrame({"revision": [newest], "method": METHOD})], how="diagonal"))


def _padded(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).str.zfill(12)


def _examined(new: pl.DataFrame, table: Table, corpus: Corpus) -> pl.DataFrame:
    bands = pl.Series(
        "bands", pa.array(bands_of(new.select("text", "question").iter_rows()), COPIES.field("bands").type)
    )
    known = _sharing_a_band(bands, table, corpus)
    every = pl.concat([known, new.with_columns(bands)], how="diagonal")
    ids, whose, originals = (every[name].to_list() for name in ("document_id", "whose", "duplicate_of"))
    earlier, rows = Earlier(every.select("text", "question").rows()), []
    for place, (revision, own) in enumerate(every.select("revision", "bands").iter_rows()):
        # An answer that has been edited is no copy of its own copies.
        matches = earlier.copied_by(place, own) if place >= known.height else []
        copied = [other for other in matches if originals[other] != ids[place]]
        kept = earlier.add(place, own)
        if place >= known.height and (kept or copied):
            first = ids[copied[0]] if copied else None
            rows.append((ids[place], revision, METHOD, kept, first, [whose[other] for other in copied]))
    return pl.DataFrame(pa.table(pa.array(rows, pa.struct(COPIES))))  # polars is slow to take in Python's lists


def _sharing_a_band(bands: pl.Series, table: Table, corpus: Corpus) -> pl.DataFrame:
    """Of the current answers that were examined before, the earliest first."""
    wanted = bands.explode().drop_nulls().unique().implode()
    shares_one = pl.col("bands").list.eval(pl.element().is_in(wanted)).list.any()
    noted = pl.concat(table.frames([*_VERSION, "bands", "duplicate_of"], _IN_USE & shares_one))
    stored = corpus.answers(IS_CURRENT & corpus.table.holding([noted["document_id"]]))
    answers = pl.concat(some.select(*_VERSION, "text", "question", WHOSE) for some in stored)
    noted = noted.join(answers, on=_VERSION, maintain_order="left")
    return noted.sort("revision", pl.col("duplicate_of").is_not_null(), maintain_order=True)

"""Recognises a stored document in a row that now reads differently, so that it is neither doubled nor removed."""

from dataclasses import dataclass
from itertools import chain

import polars as pl

from cefrflow.corpus.changed_files import Changed
from cefrflow.corpus.ledger import Ledger
from cefrflow.corpus.texts import WORDS
from cefrflow.sources.dates import AMBIGUOUS
from cefrflow.sources.documents import numbered
from cefrflow.sources.garbling import GARBLED
from cefrflow.sources.mending import letters
from cefrflow.store.schemas import ANSWERS, CURRENT, ERASED_REASON
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.table import Table

_FORMER = {name: f"former_{name.removeprefix('document_')}" for name in ("document_id", "content", "learner", "text")}
_PLACE = pl.struct("name", "part", "row").hash().alias("place")
_GIVEN = pl.struct("name", "part", "row", "document_id", "content", "learner").hash().alias("given")
_AS_FORMER = pl.col("document_id").alias("former_id")


@dataclass(frozen=True)
class Succeeded:
    """Stored documents that a row now gives under another id, and that no file still gives."""

    pairs: Spool  # `former_id`, `document_id` and `misread`
    inherited: Spool  # a stored row of each, under its heir's id


def stored_rows_of(answers: Table, *documents: Spool) -> Spool:
    """Every version of the documents with these ids, and perhaps of a few others."""
    ids = (rows["document_id"] for rows in chain.from_iterable(documents))
    return Spool(answers.frames(where=answers.holding(ids)))


def with_known_dates(changed: Changed, answers: Table) -> Spool:
    """One date in another order makes a file's others ambiguous. Those that were read before keep their meaning."""
    if not changed.otherwise.height:
        return changed.documents
    ambiguous = changed.documents.map(lambda rows: rows.filter(reason=AMBIGUOUS).select("at", _PLACE))
    meanings = changed.otherwise.map(
        lambda rows: rows.filter(~pl.col("misread")).drop_nulls("date").with_columns(_PLACE)
    )
    meanings = meanings.join(ambiguous, ["place"])
    known = meanings.join(_current(stored_rows_of(answers, meanings)), ["content", "document_id"], "semi")
    sure = Spool(rows.unique(["at", "content"]).filter(pl.len().over("at") == 1) for (rows,) in aligned("at", known))
    return _updated(changed.documents, sure, "document_id", "content", "date", "reason")


def with_unread_parts(documents: Spool, changed: Changed, ledger: Ledger) -> Spool:
    """A sheet or a member that cannot be read holds on to what it gave before, as a whole file does."""
    if not (names := [reading.record.name for reading in changed.readings if reading.has_unread_parts]):
        return documents
    is_unread, given = pl.col("row").is_null(), ["row", "document_id", "learner"]
    before = Spool(rows.drop_nulls("document_id").select("name", "part", *given) for rows in ledger.rows_of(names))
    if not before.height:
        return documents
    parts = documents.filter(is_unread).collect().drop(given)
    held = before.map(lambda rows: rows.join(parts, on=["name", "part"]).select(documents.no_rows.columns))
    holding = pl.concat(rows["at"].unique() for rows in held).implode()
    return Spool(chain((rows.filter(~pl.col("at").is_in(holding)) for rows in documents), held))


def former_selves(documents: Spool, changed: Changed, ledger: Ledger) -> Spool:
    """The documents that had, or would have had, another id, learner or text. They have the columns of _FORMER too."""
    corrected = [reading for reading in changed.readings if reading.corrects]
    reread = [reading.record.name for reading in corrected if reading.is_reread]
    recorded = (
        rows.with_columns(text=pl.lit(None, pl.String), misread=pl.col("name").is_in(reread))
        for rows in ledger.rows_of([reading.record.name for reading in corrected])
    )
    earlier = Spool(
        rows.drop_nulls("document_id").select(_PLACE, _GIVEN, "misread", *_FORMER).rename(_FORMER)
        for rows in chain(recorded, changed.otherwise)
    )
    if earlier.height:  # a file that has grown gives nearly all its rows as it did
        earlier = earlier.join(documents.map(lambda rows: rows.select(_GIVEN)), ["given"], "anti")
    differs = pl.any_horizontal(
        pl.col("document_id").ne_missing("former_id"),
        pl.col("learner").ne_missing("former_learner"),
        pl.col("misread") & pl.col("content").ne_missing("former_content"),
    )
    wanted = earlier.may_hold("place")
    now = Spool(
        rows.select(_PLACE, "document_id", "content", "learner", "text", "text_hash", "question_hash").filter(wanted)
        for rows in (documents if earlier.height else [documents.no_rows])
    )
    formers = Spool(rows.join(before, on="place").filter(differs) for rows, before in aligned("place", now, earlier))
    return _without_shifted(formers, documents) if formers.height and corrected else formers


def _without_shifted(formers: Spool, documents: Spool) -> Spool:
    """If rows are counted differently now, the one that had this place may still be there, at another."""
    is_other = pl.col("former_text").is_null() & pl.col("document_id").ne_missing("former_id")
    unmoved = formers.filter(is_other).join(documents.map(lambda rows: rows.select(_AS_FORMER)), ["former_id"], "anti")
    return Spool(chain(formers.filter(~is_other), unmoved))


def successions(formers: Spool, documents: Spool, ledger: Ledger, answers: Table) -> Succeeded:
    pairs = formers.map(
        lambda rows: rows.drop_nulls("content").select("former_id", "former_content", "document_id", "misread")
    )
    if pairs.height:
        pairs = pairs.join(documents.map(lambda rows: rows.select(_AS_FORMER)), ["former_id"], "anti")
    former_ids = pairs.map(lambda rows: rows.select(document_id="former_id"))
    stored = stored_rows_of(answers, former_ids).map(
        lambda rows: (
            rows.filter(status=CURRENT)
            .unique("document_id")
            .with_columns(_AS_FORMER, former_content="content", text=pl.lit(""), question=pl.lit(None, pl.String))
            .drop("document_id")
        )
    )
    found = pairs.join(stored, ["former_content", "former_id"])
    found = found.join(ledger.held(former_ids).map(lambda rows: rows.select(_AS_FORMER)), ["former_id"], "anti")
    return Succeeded(
        found.map(lambda rows: rows.select("former_id", "document_id", "misread")),
        found.map(lambda rows: rows.select(ANSWERS.names)),
    )


def holding_on(documents: Spool, leaving: Spool) -> Spool:
    """A rejected row takes the id of a stored document with its words that would leave, and so keeps that one.

    `leaving` are those documents' versions. Of a garbled row only some letters are left to go by.
    """
    if not leaving.height:
        return documents
    answers = leaving.map(lambda rows: rows.filter(status=CURRENT).select("document_id", "text"))
    bad = documents.filter(pl.col("document_id").is_null(), pl.col("reason") != ERASED_REASON, pl.col("text") != "")
    held = Spool()
    for is_garbled in (False, True):

        def keyed(rows: pl.DataFrame, is_garbled: bool = is_garbled) -> pl.DataFrame:
            return rows.with_columns(letters(rows["text"]) if is_garbled else WORDS)

        some = bad.filter((pl.col("reason") == GARBLED) == is_garbled).map(
            lambda rows: keyed(rows.select("at", "text"))
        )
        for rows, stored in aligned("text", some, answers.map(keyed)):
            rows, stored = (each.with_columns(text=numbered("text")) for each in (rows, stored.sort("document_id")))
            held.add(rows.join(stored, on="text").select("at", "document_id"))
    return _updated(documents, held, "document_id")


def _current(stored: Spool) -> Spool:
    return stored.map(lambda rows: rows.filter(status=CURRENT).select("document_id", "content"))


def _updated(documents: Spool, changes: Spool, *columns: str) -> Spool:
    if not changes.height:
        return documents
    shares = aligned("at", documents, changes)
    return Spool(rows.update(new.select("at", *columns), "at", include_nulls=True) for rows, new in shares)

"""Checks that every row which the ledger accepted is among the answers, looking only at what is new to it."""

import polars as pl
from pydantic import BaseModel

from cefrflow.corpus.ledger import recorded_rows
from cefrflow.corpus.purge import GONE
from cefrflow.store.spool import Spool
from cefrflow.store.store import Store


class _Audited(BaseModel):
    files: list[str] = []  # the ledger's
    revision: int = 0
    answers: int = 0  # up to that revision. If there are fewer now, any row may be among the lost


def missing_answers(store: Store) -> int:
    ledger, answers = store.ledger(), store.answers()
    last = _Audited(**store.state.read("audited") or {})
    trusted = last.files if answers.count(pl.col("revision") <= last.revision) == last.answers else []
    is_read, new = pl.col("present") & pl.col("problem").is_null(), sorted(set(ledger.files).difference(trusted))
    accepted = Spool(
        rows.filter(pl.col("reason").is_null()).select("document_id") for rows in recorded_rows(ledger, is_read, new)
    )
    stored = Spool(answers.frames(["document_id"], answers.holding(rows["document_id"] for rows in accepted)))
    lost = accepted.join(stored, ["document_id"], "anti")
    # An erasure may have run since the ledger was opened.
    erased = store.noted(GONE) if lost.height else set()
    if not (count := sum(document not in erased for rows in lost for document in rows["document_id"])):
        now = _Audited(files=ledger.files, revision=answers.greatest("revision"), answers=answers.height)
        store.state.update("audited", lambda _saved: now.model_dump())
    return count

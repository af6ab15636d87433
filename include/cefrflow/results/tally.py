"""What an annotator has made of each lot of answers, in a few numbers. It holds no learner text.

Planning, the gate, publishing and the pages all go by it. Only the lots that have changed are counted again, which is
how a night's cost follows its new texts.
"""

from collections import Counter

import polars as pl
from pydantic import BaseModel

from cefrflow.config.branches import Branch
from cefrflow.corpus.corpus import STANDS
from cefrflow.hashing import hash_settings
from cefrflow.results.lots import Lot, count_lots, signature
from cefrflow.results.pin import Pin
from cefrflow.results.shortlists import RANKS, Order, Shortlist
from cefrflow.results.snapshot import LOT, Snapshot
from cefrflow.store.counts import Counts
from cefrflow.store.spool import Spool
from cefrflow.store.store import Store
from cefrflow.store.table import Table

_QUEUE_STEP = 1000
_SIGNED = ("document_id", "revision", "status", "text_hash", "question_hash", "label", "kept", "source")


class Tally(BaseModel):
    basis: str = ""  # a hash of what would change every lot
    grading: str = ""  # the calibration's
    signatures: dict[str, dict[int, int]] = {}  # of each lot's answers, in each file of that table
    latest: int = 0  # the last `computed_at`
    results: int = 0  # how many there were. If there are fewer up to then now, any lot may have lost one
    lots: dict[int, Lot] = {}
    shortlists: dict[Order, Shortlist] = {order: Shortlist() for order in RANKS}

    @property
    def digest(self) -> str:
        """Of the rows that it would publish."""
        return hash_settings([self.grading, [[key, lot.digest] for key, lot in self.lots.items() if lot.rows]])

    def total(self, counted: str) -> int:
        return sum(getattr(lot, counted) for lot in self.lots.values())

    def pending_lots(self) -> list[int]:
        return [key for key, lot in self.lots.items() if lot.pending]


def tally_of(branch: Branch, pin: Pin | None, snapshot: Snapshot, *, save: bool = True) -> Tally:
    store, erasures = snapshot.corpus.store, snapshot.corpus.erasures
    # Reviewed texts stay on the shortlists, so a review needs no new count until a thousand have been made.
    queued = _QUEUE_STEP * (2 + store.reviews().height // _QUEUE_STEP)
    shape = [branch.split_as, *vars(snapshot.checks).values(), branch.publishes_text, queued]
    # polars does not promise the same hashes in its next release.
    basis = hash_settings([snapshot.fingerprint, pin and pin.grading, erasures.digest, *shape, *RANKS, pl.__version__])
    saved = saved_tally(branch, store)
    is_of_use = saved.basis == basis and snapshot.results.count(pl.col("computed_at") <= saved.latest) == saved.results
    old = saved if is_of_use else Tally(basis=basis)
    tally = _updated(old, branch, pin, snapshot, queued)
    if any(new.has_holes(old.shortlists[order], queued) for order, new in tally.shortlists.items()):
        tally = _updated(Tally(basis=basis), branch, pin, snapshot, queued)
    if save and tally != saved:
        snapshot.corpus.keep(_kept(branch, store), tally)
    return tally


def saved_tally(branch: Branch, store: Store) -> Tally:
    """As last counted, which may be out of date."""
    return _kept(branch, store).read() or Tally()


def _kept(branch: Branch, store: Store) -> Counts[Tally]:
    return Counts(store, f"tally-{branch.name}", Tally)


def _updated(old: Tally, branch: Branch, pin: Pin | None, snapshot: Snapshot, queued: int) -> Tally:
    answers, results = snapshot.corpus.table, snapshot.results
    signatures = {
        file: old.signatures[file] if file in old.signatures else _signatures(answers, file) for file in answers.files
    }
    before, now = _by_lot(old.signatures), _by_lot(signatures)
    changed = {lot for lot in before.keys() | now.keys() if before[lot] != now[lot]}
    if results.height != old.results:
        changed |= set(old.pending_lots())
        changed |= _lots_redone(snapshot, old.latest) if now.keys() - changed else set()
    lots = {key: lot for key, lot in old.lots.items() if key not in changed}
    shortlists = old.shortlists
    if changed:
        counted = count_lots(
            branch, pin, snapshot, changed, queued, {order: own.least for order, own in shortlists.items()}
        )
        lots |= counted.lots
        shortlists = {
            order: own.renewed(changed, counted.ranked.get(order, ()), queued) for order, own in shortlists.items()
        }
    return Tally(
        basis=old.basis,
        grading=pin.grading if pin else "",
        signatures=signatures,
        latest=results.greatest("computed_at"),
        results=results.height,
        lots=dict(sorted(lots.items())),
        shortlists=shortlists,
    )


def _signatures(answers: Table, file: str) -> dict[int, int]:
    """Sums, so that moving rows between files changes no lot's total."""
    rows = pl.concat(answers.frames([*_SIGNED, "arrival", "day"], files=[file])).filter(STANDS)
    return dict(rows.group_by(LOT).agg(signature(*_SIGNED).sum()).rows())


def _by_lot(signatures: dict[str, dict[int, int]]) -> Counter[int]:
    total: Counter[int] = Counter()
    for some in signatures.values():
        total.update(some)
    return total


def _lots_redone(snapshot: Snapshot, since: int) -> set[int]:
    """Those with a text whose result was computed again. An equal text may be in any lot."""
    results, is_fresh = snapshot.results, pl.col("computed_at") > since
    fresh = Spool(results.frames(["input"], is_fresh))
    earlier = Spool(results.frames(["input"], results.holding(rows["input"] for rows in fresh) & ~is_fresh))
    if not (redone := earlier.join(fresh, ["input"], "semi")).height:
        return set()
    texts = snapshot.texts(pl.lit(True), LOT).join(redone, ["input"], "semi")
    return {lot for rows in texts for lot in rows["lot"].unique()}

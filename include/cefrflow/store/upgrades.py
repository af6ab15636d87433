"""Brings a pipeline's folder from an earlier format. Any step may be killed and repeated, or run by two at once."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl
import pyarrow as pa

from cefrflow.grading.scales import BAND_SCALE, LEVEL_SCALE
from cefrflow.models.annotator import Annotator
from cefrflow.store import schemas
from cefrflow.store.access import delete_folder
from cefrflow.store.catalogue import Catalogue
from cefrflow.store.identity import identity, known_as
from cefrflow.store.marks import Mark, id_marks
from cefrflow.store.nesting import rebuilt, with_rejects
from cefrflow.store.places import Place, close_to_others, places_in
from cefrflow.store.shared import Shared
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.state import State
from cefrflow.store.table import Table, retrying

About = dict[str, Any]  # `format`, `secret` and `id`
_OLD_TABLES = ("texts", "files", "results", "languages", "reviews", "summary")
_SPLIT = "/sentences"  # what `content` ended in, where answers were stored as sentences
_TEXTS = pa.schema([*schemas.ANSWERS, ("start", pa.int32())])
_FILES = pa.schema(
    field.with_type(pa.list_(pa.struct(list(schemas.FILE_ROW)[:-1]))) if field.name == "rows" else field
    for field in schemas.LEDGER
)


def is_upgraded(about: About) -> bool:
    return bool(about["format"] == schemas.FORMAT_VERSION and not about.get("has_old_tables"))


def share_erasures(place: Place) -> None:
    """From format 1, where each pipeline kept its own."""
    state = State(place.root)
    about = state.read("store")
    if not about or about["format"] > 1:
        return
    close_to_others(place)
    shared, own_id = Shared(place.store), identity(place, about)
    key = shared.secrets(about["secret"])[0]
    spared = tuple(known_as(other, key) for other in places_in(place.store) if other != place)
    tables = Catalogue(place.root)
    shared.add(Mark("learner", "", learner, spared) for learner in tables.noted("learner"))
    shared.add(mark for given in tables.noted("id") for mark in id_marks(given, own_id, key, spared))
    if (last := state.read("published")) and not last["destination"].endswith(f"/{place.name}/dataset"):
        state.update("destinations", lambda _saved: {last["destination"]: place.root})
    state.update("store", lambda saved: saved | {"format": max(2, saved["format"]), "id": own_id})


def keep_whole_answers(place: Place) -> None:
    """From format 2, which held the rows of one annotator. New tables are filled beside the old, which go last."""
    state = State(place.root)
    if state.read("store")["format"] == 2:
        retrying(lambda: _fill_tables(place.root))
        if pinned := state.read("model"):
            state.update("models", lambda saved: saved or {"default": pinned})
        state.update("store", lambda saved: saved | {"format": 3, "has_old_tables": True})
    if state.read("store").get("has_old_tables"):
        for name in _OLD_TABLES:
            delete_folder(f"{place.root}/{name}")
        state.update("store", lambda saved: saved | {"has_old_tables": False})


def _fill_tables(root: str) -> None:
    """Each gets one commit, so one that has rows is done."""
    new, results = (
        Catalogue(root),
        Table(f"{root}/results", pa.schema([*schemas.RESULT, *Annotator.stored.items()]), []),
    )
    fillings: list[tuple[Table, Iterable[pl.DataFrame]]] = [
        (new.answers(), _answers(Table(f"{root}/texts", _TEXTS, []))),
        (new.ledger(), map(_ledger, Table(f"{root}/files", _FILES, []).frames())),
        (new.reviews(), [_reviews(Table(f"{root}/reviews", schemas.REVIEWS, []))]),
    ]
    for folder in {file.partition("/")[0] for file in results.files}:
        rows = results.frames(files=[file for file in results.files if file.startswith(f"{folder}/")])
        fillings.append((new.results(folder.removeprefix("fingerprint="), Annotator.stored), rows))
    # All were opened before this look, so one that another upgrade has filled since then refuses the commit.
    if State(root).read("store")["format"] == 2:
        for table, filling in fillings:
            if not table.files:
                table.overwrite(filling)


def _answers(texts: Table) -> Iterator[pl.DataFrame]:
    for (rows,) in aligned("document_id", Spool(texts.frames())):
        split = rebuilt(rows.drop_nulls("start"), "document_id", "revision")
        answers = pl.concat([rows.filter(pl.col("start").is_null()).drop("start"), split], how="diagonal")
        newest = pl.col("arrival", "day").sort_by("revision").last().over("document_id")
        yield answers.with_columns(pl.col("content").str.strip_suffix(_SPLIT), arrival="revision").with_columns(newest)


def _ledger(pages: pl.DataFrame) -> pl.DataFrame:
    row = pl.element().struct.with_fields(pl.field("content").str.strip_suffix(_SPLIT), day=pl.lit(None, pl.Date))
    # Format 1 kept the first row of a file that had no header, in the reason for rejecting it.
    quoted = r"(?s) The columns are: .*\.( Add a header row)"
    return with_rejects(pages.with_columns(pl.col("rows").list.eval(row), pl.col("problem").str.replace(quoted, "$1")))


def _reviews(reviews: Table) -> pl.DataFrame:
    """A withdrawal is on the scale of the review before it. It withdrew every reviewer's, so each gets one."""
    scales = {name: scale.noun for scale in (LEVEL_SCALE, BAND_SCALE) for name in scale.names}
    scale = pl.col("reviewed_label").replace_strict(scales, default=None).forward_fill().over("id", "wording")
    is_withdrawal, own = pl.col("reviewed_label").is_null(), pl.concat_list("reviewer")
    everyone = pl.col("reviewer").unique(maintain_order=True).implode().over("id", "wording")
    rows = reviews.scan().sort("reviewed_at").collect()
    whose = pl.when(is_withdrawal).then(everyone).otherwise(own)
    return rows.with_columns(scale=scale, reviewer=whose).explode("reviewer")

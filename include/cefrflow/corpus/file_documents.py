"""One file's documents: as they read now, and as they would have read in other ways."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from zoneinfo import ZoneInfo

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.ways import Way, Ways
from cefrflow.errors import InputError
from cefrflow.grading.levels import is_number, mapped_label
from cefrflow.sources.dates import AMBIGUOUS
from cefrflow.sources.documents import NO_DOCUMENTS, Documents, stated_licenses
from cefrflow.sources.listing import Contents
from cefrflow.sources.tables import Table

_OTHERWISE = ["part", "row", "document_id", "content", "learner", "date", "reason"]
# `text` is null unless it was `misread`, and so may differ.
NONE_OTHERWISE = NO_DOCUMENTS.select(*_OTHERWISE, "text", misread=pl.lit(None, pl.Boolean)).clear()
NUMBERS_FOR_LEVELS = "its labels are numbers, which count as levels only if the source's `labels` maps them"


@dataclass
class FileDocuments:
    """`licenses` and `has_unmapped_numbers` are known once it has been gone through."""

    pipeline: Pipeline
    contents: Contents
    way: Way
    ways: Ways
    licenses: set[str] = field(default_factory=set)
    has_unmapped_numbers: bool = False

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        zone, basis, way = ZoneInfo(self.pipeline.timezone), self.ways.basis, self.way

        @cache
        def reader(other: Way, _for: str) -> Documents:
            columns = other.columns.model_copy(update={"text": way.columns.text})
            return Documents(self.contents.tables, columns, other.date_order, zone, basis)

        orders = [way.model_copy(update={"date_order": order}) for order in ("day_first", "month_first")]
        self.licenses |= set(self.contents.licenses)
        for table in self.contents.tables():
            documents = reader(way, "now").of(table, self.pipeline.keep)
            self.licenses |= stated_licenses(table)
            others = [NONE_OTHERWISE]
            for other in (*orders * (AMBIGUOUS in documents["reason"]), *self.ways.former):
                with suppress(InputError):  # the file lacks one of those columns
                    read = reader(other, "otherwise").of(
                        table if other.learner_in_path else replace(table, learner=None)
                    )
                    others.append(read.select(*_OTHERWISE, text=pl.lit(None, pl.String), misread=False))
            values_mended = pl.lit(False)
            with suppress(InputError):
                if literal := table.literal:
                    literal = replace(literal, part=table.part, problems=literal.problems.clear(len(literal.rows)))
                    read = reader(way, "literally").of(literal, self.pipeline.keep)
                    others.append(_by_row(read.select(*_OTHERWISE, "text", misread=True), table))
                    values_mended = pl.any_horizontal(pl.col(name).ne_missing(read[name]) for name in ("label", "kept"))
            yield self._labelled(documents.with_columns(values_mended=values_mended)), pl.concat(others)

    def _labelled(self, documents: pl.DataFrame) -> pl.DataFrame:
        if not (labels := documents["label"].drop_nulls().unique().to_list()):
            return documents
        if self.way.labels:
            grades = [mapped_label(label, dict(self.way.labels)) for label in labels]
            return documents.with_columns(pl.col("label").replace(labels, grades))
        whole = [branch.annotator for branch in self.pipeline.branches.values() if not branch.split_as]
        if whole and (numbers := list(filter(is_number, labels))):
            read = (grades for annotator in whole for grades in annotator.label_column(numbers).values())
            self.has_unmapped_numbers |= all(grades.type == "string" for grades in read)
        return documents


def _by_row(read: pl.DataFrame, table: Table) -> pl.DataFrame:
    """A table that was taken for one text is the former self of each of its rows."""
    if not read["row"].has_nulls():
        return read
    return read.drop("row").join(table.rows.to_frame(), how="cross").select(read.columns)

"""A corpus as it may leave the store: with stand-ins for its personal details, and with keyed ids."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import STANDS, Corpus
from cefrflow.corpus.name_parts import known_learners
from cefrflow.corpus.texts import sentence_rows, whole_rows, with_sentences
from cefrflow.errors import GateError
from cefrflow.pseudonyms.ids import KeyedIds
from cefrflow.pseudonyms.learners import Learners
from cefrflow.pseudonyms.replacing import Pseudonymizer, Replaced
from cefrflow.pseudonyms.spans import Level, Span
from cefrflow.publishing.manifest import Protection
from cefrflow.results.pin import pin_model
from cefrflow.results.snapshot import LOT, Snapshot
from cefrflow.results.tally import tally_of
from cefrflow.store.spool import Spool, aligned

_CHANGING = ["text", "question", "kept", "start", "end"]
_UNBROKEN = r"[^\s\d[:punct:]]+"  # no word runs past one of these
_FIELDS = ["document_id", "revision", "text", "question", "kept", "sentences"]


class Disguise:
    """`level` is the pipeline's, unless a weaker one must do while the name model is behind."""

    def __init__(self, pipeline: Pipeline, corpus: Corpus, level: Level | None = None) -> None:
        self.level = level or pipeline.publish.protection
        self._corpus, self._split_as, self._ids = corpus, pipeline.split_as, KeyedIds(corpus.store.secret)
        self._learners = known_learners(corpus.store) if self.level != "none" else Learners({}, b"")
        self.language = pipeline.main_language
        self._pseudonymizer = Pseudonymizer(self._learners, self.language)
        self.protection = Protection(level=self.level, name_parts=len(self._learners.parts))
        self.lots_naming_newcomers = cache(self._lots_naming_newcomers)  # each config asks, and it reads every text
        self._names, self.unexamined_lots = None, set[int]()
        if self.level == "names" and (finder := pipeline.name_finder):
            pin = pin_model(finder, corpus.store)
            self._names = Snapshot.of(corpus, finder, pin.fingerprint)
            self.protection = self.protection.model_copy(update={"model": pin.label, "fingerprint": pin.fingerprint})
            self.unexamined_lots = set(
                tally_of(finder, pin, self._names, save=not corpus.store.is_read_only).pending_lots()
            )

    def applied(self, rows: Spool, where: pl.Expr, *, is_split: bool) -> Spool:
        """Of the answers that `where` chooses. They need `id`, `document_id`, `revision` and `duplicate_of`."""
        if self.level == "none":
            return rows
        columns = ["id", "revision", *(name for name in _CHANGING if name in rows.no_rows)]
        shown = map(sentence_rows if is_split else whole_rows, self._changed_answers(where))
        return Spool(
            self._ids.keyed(some.update(changed, on=["id", "revision"]))
            for some, changed in aligned("id", rows, Spool(each.select(columns) for each in shown))
        )

    def replacements(self, where: pl.Expr) -> Iterator[list[tuple[dict[str, Any], dict[str, Replaced]]]]:
        """Some answers at a time, each with its fields that change. A kept value's field is `kept NAME`."""
        for answers, names in self._with_names(where):
            found = ((answer, self._replaced(answer, names)) for answer in answers.iter_rows(named=True))
            yield [(answer, fields) for answer, fields in found if fields]

    def _lots_naming_newcomers(self, known_parts: int) -> set[int]:
        """Those with a word that has become part of a learner's name since the list was that long."""
        newcomers = Learners(dict(islice(self._learners.parts.items(), known_parts, None)), self._learners.key)
        lots: set[int] = set()
        for some in self._corpus.answers(STANDS) if newcomers.parts else ():
            every = pl.concat_str("text", "question", "kept", separator=" ", ignore_nulls=True)
            words = some.select(LOT, word=every.str.replace_all(r"\\[nrt]", " ").str.extract_all(_UNBROKEN))
            words = words.explode("word").drop_nulls().unique()
            named = list(filter(newcomers.words_in, words["word"].unique()))
            lots.update(words.filter(pl.col("word").is_in(named))["lot"])
        return lots

    def _changed_answers(self, where: pl.Expr) -> Iterator[pl.DataFrame]:
        schema = pl.Schema({name: pl.Schema(self._corpus.table.schema)[name] for name in _FIELDS})
        for some in self.replacements(where):
            yield pl.DataFrame([_rewritten(*each) for each in some], schema)

    def _with_names(self, where: pl.Expr) -> Iterable[tuple[pl.DataFrame, dict[str, list[Span]]]]:
        answers = (
            with_sentences(some, self._split_as).select(_FIELDS) for some in self._corpus.answers(STANDS & where)
        )
        if not self._names:
            return ((some, {}) for some in answers)
        found = self._names.with_results(self._names.texts(where, "text"), ["names"])
        return ((some, _spans_by_text(names)) for some, names in aligned("document_id", Spool(answers), found))

    def _replaced(self, answer: dict[str, Any], names: dict[str, list[Span]]) -> dict[str, Replaced]:
        kept = {f"kept {name}": value for name, value in json.loads(answer["kept"] or "{}").items()}
        fields = {
            name: text for name, text in ({key: answer[key] for key in ("text", "question")} | kept).items() if text
        }
        replaced = self._pseudonymizer.replace([*fields.values()], names, answer["document_id"], answer["revision"])
        return {name: each for name, each in zip(fields, replaced, strict=True) if each.changes}


def _spans_by_text(results: pl.DataFrame) -> dict[str, list[Span]]:
    if (results["failed"].fill_null(True)).any():
        raise GateError("The name model has not examined every text. Run the pipeline, with --recompute if it has run.")
    rows = results.select("text", "names").rows() if results.height else []
    return {text: [Span(**span) for span in spans] for text, spans in rows}


def _rewritten(answer: dict[str, Any], fields: dict[str, Replaced]) -> dict[str, Any]:
    """Its sentences keep their hashes, and so their ids."""
    shown = {name: each.text for name, each in fields.items()}
    kept = {name: shown.get(f"kept {name}", value) for name, value in json.loads(answer["kept"] or "{}").items()}
    sentences = answer["sentences"]
    if sentences and (text := fields.get("text")):
        sentences = [each | {end: text.moved(each[end]) for end in ("start", "end")} for each in sentences]
    return answer | shown | {"kept": json.dumps(kept), "sentences": sentences}

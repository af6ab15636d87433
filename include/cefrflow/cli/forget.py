"""`cefrflow forget`."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from cefrflow.cli.options import ConfigFile, SomePipeline
from cefrflow.cli.terminal import say
from cefrflow.errors import CefrflowError, ConfigError, without_learner_text
from cefrflow.wording import plural

if TYPE_CHECKING:
    from cefrflow.cli.access import Access
    from cefrflow.config.loading import Config
    from cefrflow.privacy.forget import Forgotten


def forget(
    name: SomePipeline = None,
    ids: Annotated[list[str] | None, Option("--id", help="A row's id or document_id. May be repeated.")] = None,
    learners: Annotated[
        list[str] | None, Option("--learner", help="As in the learner column. May be repeated.")
    ] = None,
    squash: Annotated[
        bool, Option("--squash", help="Also replace the Hub repo's whole history with one commit.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Erase texts from the store and the published dataset, for good."""
    from cefrflow.cli.access import Access

    ids, learners = ids or [], learners or []
    if not (ids or learners) or not all(given.strip() for given in (*ids, *learners)):
        raise ConfigError("Say what to erase, with --id or --learner.")
    with Access(config) as access:
        pipelines = access.config.pipelines.values()
        if name and name not in access.config.mistakes:
            access.config.pipeline(name)
        if ids and not name and len(pipelines) > 1 and any(pipeline.has_named_ids for pipeline in pipelines):
            raise ConfigError("With columns.id, one id can mean different texts in two pipelines. Name the pipeline.")
        unfinished = list(_erase_everywhere(access, name, ids, learners, squash))
    if unfinished:
        raise CefrflowError("\n".join(["The erasure is not complete. Fix this, and run it again.", *unfinished]))


def _erase_everywhere(
    access: "Access", name: str | None, ids: list[str], learners: list[str], squash: bool
) -> Iterator[str]:
    """Yields what is left undone. One pipeline's trouble, of whatever kind, must not spare the others."""
    from cefrflow.privacy import forget as erasure
    from cefrflow.store.places import places_in

    config, chosen = access.config, access.chosen(name)
    spared = [other for other in access.chosen(None) if other not in chosen]
    # Folders of pipelines that were renamed or dropped. An id is tried there only if it is made from a text.
    dropped = [place.name for place in places_in(config.store) if place.name not in access.chosen(None)]
    hashed_ids = [each for each in ids if re.match("[0-9a-f]{32}", each)]
    ids_in = dict.fromkeys(chosen, ids) | dict.fromkeys(dropped, hashed_ids)
    taken = [pipeline.publish.repo or pipeline.folder for pipeline in config.pipelines.values()]
    # All are marked before any is purged, since what is found in one pipeline may be in the others too.
    for each in ids_in if len(ids_in) > 1 else ():
        with suppress(Exception), _opened(access, each, []) as (pipeline, queries):
            erasure.record_erasure(pipeline, ids_in[each], learners, spared, queries)
    for each in ids_in:
        faults = [config.mistakes[each]] if each in config.mistakes else []
        try:
            with _opened(access, each, faults) as (pipeline, queries):
                done = erasure.forget(
                    pipeline, ids_in[each], learners, squash=squash, spared=spared, taken=taken, queries=queries
                )
            _report(each if each in chosen else f"{each} (no longer in the config)", done)
            faults += done.unfinished
        except Exception as error:
            faults.append(without_learner_text(error))
        yield from (f"{each}: {fault}" for fault in faults)
    _report_spared(config, spared)


@contextmanager
def _opened(access: "Access", name: str, faults: list[str]) -> Iterator[tuple[Any, dict[str, str]]]:
    """The pipeline and its queries' rows, or if the config cannot give those, just its place in the store."""
    from cefrflow.store.places import Place

    with ExitStack() as stack:
        pipeline: Any = Place(access.config.store, name)
        queries = {}
        if name in access.config.pipelines:
            try:
                pipeline = stack.enter_context(access.pipeline(name))
            except CefrflowError as error:
                faults.append(str(error))
            else:
                with suppress(CefrflowError):
                    queries = access.queries(pipeline)
        yield pipeline, queries


def _report(name: str, done: "Forgotten") -> None:
    say(f"{name}: erased {plural(done.texts, 'stored text')} and {plural(done.published_rows, 'published row')}.")
    if not (done.texts or done.published_rows or done.source_files):
        say("  Nothing matched. Check the spelling; --learner also needs columns.learner in the config.")
    for file in done.source_files:
        say(f"  Still in the source, which was left alone and will not bring it back: {file}")
    for remark in done.remarks:
        say(f"  {remark}")


def _report_spared(config: "Config", spared: list[str]) -> None:
    from cefrflow.corpus.purge import touched
    from cefrflow.corpus.redaction import erasures_of
    from cefrflow.store.places import Place
    from cefrflow.store.store import Store

    for name in spared:
        with suppress(CefrflowError):
            store = Store(Place(config.store, name), read_only=True)
            every_mark = erasures_of(store).plus(store.shared.marks())
            if count := sum(touched(every_mark.applied(some)).height for some in store.answers().frames()):
                say(f"{name} was not named, and keeps {plural(count, 'text')} that other pipelines have erased.")

"""`cefrflow status`, `export`, `publish` and `forget`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cefrflow.cli.options import ConfigFile, PipelineName, SomePipeline
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.cli.watching import publish_lines
from cefrflow.errors import CefrflowError, ConfigError, some
from cefrflow.wording import plural

_REJECTS_SHOWN = 20


def status(name: SomePipeline = None, config: ConfigFile = None) -> None:
    """Show what is pending, rejected and published."""
    from cefrflow.cli.access import Access
    from cefrflow.pipeline.status import status as status_of
    from cefrflow.store.views import Reject

    with Access(config) as access:
        for chosen in access.chosen(name):
            if not name and (mistake := access.config.mistakes.get(chosen)):
                say(f"{chosen}\n  {mistake}")
                continue
            with access.pipeline(chosen) as pipeline:
                if not (name or pipeline.enabled):
                    say(f"{chosen}\n  switched off")
                    continue
                found = status_of(pipeline)
            days = some((f"{day} ({count:,})" for day, count in found.pending_by_day.items()), 7)
            say(f"{chosen}\n  model      {found.model}\n  texts      {found.texts:,}")
            say(f"  pending    {sum(found.pending_by_day.values()):,}{days and ': '}{days}")
            say(f"  published  {found.published}\n  rejected   {found.rejects.height:,}")
            for row in found.rejects.head(_REJECTS_SHOWN).rows():
                say(f"    {Reject(*row)}")
            if found.rejects.height > _REJECTS_SHOWN:
                say(f"    For all of them: cefrflow export {chosen} --rejects -o rejects.csv")


def export(
    name: PipelineName,
    output: Annotated[Path, Option("--output", "-o", help="A .parquet, .csv, .jsonl or .xlsx file.")],
    rejects: Annotated[bool, Option("--rejects", help="Write the rejects instead of the results.")] = False,
    config: ConfigFile = None,
) -> None:
    """Write a pipeline's results to a file."""
    from cefrflow.cli.access import Access
    from cefrflow.cli.outputs import check_output, write_tables
    from cefrflow.pipeline.dataset import dataset_tables
    from cefrflow.pipeline.status import all_rejects

    check_output(output)
    with Access(config) as access, access.pipeline(name) as pipeline, progress_bar("Exporting"):
        rows = write_tables([all_rejects(pipeline).to_arrow()] if rejects else dataset_tables(pipeline), output)
    say(f"Wrote {plural(rows, 'row')} to {output}.")


def publish(name: PipelineName, config: ConfigFile = None) -> None:
    """Publish the results that are ready, without running the model."""
    from cefrflow.cli.access import Access
    from cefrflow.pipeline.gate import gate
    from cefrflow.pipeline.publish import publish as publish_now

    with Access(config) as access, access.pipeline(name) as pipeline, progress_bar("Publishing"):
        gate(pipeline)
        published = publish_now(pipeline)
    for line in publish_lines(published):
        say(line)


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
    from cefrflow.pipeline.forget import forget as erase

    unfinished = []
    with Access(config) as access:
        pipelines = access.config.pipelines.values()
        if ids and not name and len(pipelines) > 1 and any(pipeline.has_named_ids for pipeline in pipelines):
            raise ConfigError("With columns.id, one id can mean different texts in two pipelines. Name the pipeline.")
        for chosen in access.chosen(name):
            try:
                with access.pipeline(chosen) as pipeline:
                    gone = erase(pipeline, ids or (), learners or (), squash=squash)
            except (CefrflowError, OSError) as error:  # one pipeline's trouble must not spare the others
                unfinished.append(f"{chosen}: {error}")
                continue
            stored, published = plural(gone.texts, "stored text"), plural(gone.published_rows, "published row")
            say(f"{chosen}: erased {stored} and {published}.")
            if not (gone.texts or gone.published_rows or gone.source_files):
                say("  Nothing matched. Check the spelling; --learner also needs columns.learner in the config.")
            for file in gone.source_files:
                say(f"  Still in the source, which was left alone and will not bring it back: {file}")
            if pipeline.publish.repo and squash:
                say(f"  The history of {pipeline.publish.repo} was squashed. Copies that people downloaded remain.")
            elif pipeline.publish.repo:
                say(f"  The history of {pipeline.publish.repo} still holds erased rows. --squash removes it for good.")
    if unfinished:
        raise CefrflowError("\n".join(["The erasure is not complete. Fix this, and run it again.", *unfinished]))

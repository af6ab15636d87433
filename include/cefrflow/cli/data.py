"""`cefrflow status`, `export`, `publish` and `squash`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cefrflow.cli.options import ConfigFile, PipelineName, SomePipeline
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.cli.watching import publish_lines
from cefrflow.errors import CefrflowError, some
from cefrflow.wording import plural

if TYPE_CHECKING:
    from cefrflow.config.settings import Pipeline

_REJECTS_SHOWN = 20


def status(name: SomePipeline = None, config: ConfigFile = None) -> None:
    """Show what is pending, rejected and published."""
    from cefrflow.cli.access import Access

    faults = []
    with Access(config) as access:
        for chosen in access.chosen(name):
            if not name and (mistake := access.config.mistakes.get(chosen)):
                say(f"{chosen}\n  {mistake}")
            elif not (name or access.config.pipeline(chosen).enabled):
                say(f"{chosen}\n  switched off")
            else:
                try:
                    with access.pipeline(chosen) as pipeline:
                        _show_status(pipeline)
                except CefrflowError as error:  # it hides no other pipeline
                    faults.append(f"{chosen}: {error}")
    if faults:
        raise CefrflowError("\n".join(faults))


def _show_status(pipeline: "Pipeline") -> None:
    from cefrflow.pipeline.status import status as status_of
    from cefrflow.store.views import Reject

    found = status_of(pipeline)
    days = some((f"{day} ({count:,})" for day, count in found.pending_by_day.items()), 7)
    say(f"{pipeline.name}\n  model      {found.model}\n  texts      {found.texts:,}")
    say(f"  pending    {sum(found.pending_by_day.values()):,}{days and ': '}{days}")
    say(f"  published  {found.published}\n  rejected   {found.rejects.height:,}")
    for row in found.rejects.head(_REJECTS_SHOWN).rows():
        say(f"    {Reject(*row)}")
    if found.rejects.height > _REJECTS_SHOWN:
        say(f"    For all of them: cefrflow export {pipeline.name} --rejects -o rejects.csv")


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


def squash(name: PipelineName, config: ConfigFile = None) -> None:
    """Free the Hub repo's history by replacing it with one commit. This cannot be undone."""
    from cefrflow.cli.access import Access
    from cefrflow.pipeline.squashing import free_history

    with Access(config) as access, access.pipeline(name) as pipeline, progress_bar("Squashing"):
        refs = free_history(pipeline)
    say(f"The history of {pipeline.publish.repo} is now one commit. The Hub may take a day or two to count the space.")
    if refs:
        say(f"These keep their files until you delete them: {some(refs, 20)}.")

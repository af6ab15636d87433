"""`cefrflow adopt`."""

from pathlib import Path
from typing import Annotated

from typer import Option, confirm

from cefrflow.cli.options import ConfigFile, PipelineName
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.errors import PublishError
from cefrflow.wording import plural

_ROWS_SHOWN, _CHARACTERS_SHOWN = 100, 60


def adopt(
    name: PipelineName,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    erasures_repeated: Annotated[
        bool, Option("--erasures-repeated", help="Confirm that each `forget` of the other store was run on this one.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Save the rows that would be lost to this file.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Take over a dataset that another store, or a later state of this one, wrote."""
    from cefrflow.cli.access import Access
    from cefrflow.cli.outputs import check_output, write_tables
    from cefrflow.publishing import adopt as adopting

    if output:
        check_output(output)
    with Access(config) as access, access.pipeline(name) as pipeline:
        with progress_bar("Comparing"):
            adoption = adopting.propose_adoption(pipeline, access.queries(pipeline))
        if adoption is None:
            say("There is nothing to adopt: this store may publish there already.")
            return
        lost = adoption.lost
        say(adoption.why)
        say(f"{plural(lost.height, 'row')} would be lost, which neither this store nor its sources have.")
        for row_id, day, text in lost.head(_ROWS_SHOWN).rows():
            say(f"  {row_id}  {day}  {' '.join((text or '').split())[:_CHARACTERS_SHOWN]}")
        if output:
            say(f"Wrote {plural(write_tables([lost.to_arrow()], output), 'row')} to {output}.")
        elif lost.height > _ROWS_SHOWN:
            say(f"  and {lost.height - _ROWS_SHOWN:,} more. -o FILE saves them all.")
        say("The other rows get this store's grades, labels and reviews.")
        if adoption.has_unreadable_marks and not erasures_repeated:
            raise PublishError(
                "Texts were erased under another secret, so this store cannot tell which, and could publish them. "
                "Repeat each erasure with `cefrflow forget`. Then confirm that with --erasures-repeated."
            )
        if not yes:
            confirm("Take the dataset over?", abort=True)
        adopting.adopt(pipeline, adoption)
    say(f"The dataset is now this store's. The next run replaces its rows: `cefrflow run {name}` does that now.")

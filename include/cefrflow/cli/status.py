"""`cefrflow status`."""

from typing import TYPE_CHECKING

from cefrflow.cli.options import ConfigFile, SomePipeline
from cefrflow.cli.terminal import say
from cefrflow.errors import CefrflowError, some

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
    from cefrflow.config.branches import DEFAULT
    from cefrflow.corpus.rejects import Reject
    from cefrflow.report.status import status as status_of

    found = status_of(pipeline)
    say(pipeline.name)
    for name, branch in found.branches.items():
        heading, indent = ("", "  ") if name == DEFAULT else (f"  {name}\n", "    ")
        days = some((f"{day} ({count:,})" for day, count in branch.pending_by_day.items()), 7)
        pending = f"{sum(branch.pending_by_day.values()):,}{days and ': '}{days}"
        facts = {"model": branch.model, "texts": f"{branch.texts:,}", "pending": pending, "published": branch.published}
        say(heading + "\n".join(f"{indent}{fact:10} {said}" for fact, said in facts.items() if said))
    say(f"  rejected   {found.rejects.height:,}")
    for row in found.rejects.head(_REJECTS_SHOWN).rows():
        say(f"    {Reject(*row)}")
    if found.rejects.height > _REJECTS_SHOWN:
        say(f"    For all of them: cefrflow export {pipeline.name} --rejects -o rejects.csv")

"""`cefrflow compare`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cefrflow.cli.options import ConfigFile, PipelineName
from cefrflow.cli.terminal import print_table, progress_bar, say
from cefrflow.wording import plural

if TYPE_CHECKING:
    from cefrflow.results.comparison import Comparison

_TITLES = {"accuracy": "Same grade", "adjacent_accuracy": "Within one", "qwk": "QWK", "mae": "Mean distance"}
_CHARACTERS_SHOWN = 200


def compare(
    name: PipelineName,
    graders: Annotated[
        list[str] | None, Argument(metavar="[NAME NAME]", help="Default: each grader against its previous model.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a list of the comparisons as JSON.")] = False,
    config: ConfigFile = None,
) -> None:
    """Compare two graders on the same texts."""
    from cefrflow.cli.access import Access
    from cefrflow.report.graders import compare_graders

    with Access(config) as access, access.pipeline(name) as pipeline, progress_bar("Comparing"):
        found = compare_graders(pipeline, graders or ())
    if as_json:
        print(
            json.dumps([{"title": title} | asdict(each) for title, each in found.items()], indent=2, ensure_ascii=False)
        )
        return
    for title, comparison in found.items():
        _show(title, comparison)


def _show(title: str, found: "Comparison") -> None:
    first, second = (found.first, found.second) if found.first != found.second else ("before", "now")
    say(f"{title}: {plural(found.texts, 'text')} that both have graded, by {found.scale}.")
    if not found.texts:
        return
    if found.averages_sentences:
        say("An answer's sentences count as their mean level, which is often below the whole answer's.")
    say(f"From {first} to {second}, {found.changes}. The mean shift is {found.mean_shift:+.2f} {found.scale}s.")
    scored = {"With each other": found.agreement}
    for name, scores in zip((first, second), found.against_labels.values(), strict=False):
        scored[f"{name}, with {plural(found.labelled, 'label')}"] = scores
    shown = (
        [name, *("" if each is None else f"{each:.2f}" for each in scores.values())] for name, scores in scored.items()
    )
    print_table([["Agreement", *_TITLES.values()], *shown])
    say(f"{first} down, {second} across:")
    rows = (
        [grade, *(f"{count:,}" if count else "" for count in row)]
        for grade, row in zip(found.grades, found.table, strict=True)
    )
    print_table([["", *found.grades], *rows])
    if found.most_different:
        say("The texts that differ most:")
    for each in found.most_different:
        say(f"  {each.first} to {each.second}  {each.id}\n    {' '.join(each.text.split())[:_CHARACTERS_SHOWN]}")

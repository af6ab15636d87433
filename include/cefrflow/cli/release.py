"""`cefrflow release`."""

from typing import Annotated

from typer import Argument

from cefrflow.cli.options import ConfigFile, PipelineName
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.wording import plural


def release(
    name: PipelineName, tag: Annotated[str, Argument(help="Its name, such as v1.0.")], config: ConfigFile = None
) -> None:
    """Keep what is published under a name, so that a paper can cite it."""
    from cefrflow.cli.access import Access
    from cefrflow.publishing.releases import release as release_now

    with Access(config) as access, access.pipeline(name) as pipeline, progress_bar("Releasing"):
        made = release_now(pipeline, tag)
    say(f"Released {plural(sum(made.rows.values()), 'row')}. The dataset's card has a citation.")
    say(f'datasets.load_dataset("{made.repo}", revision="{tag}")')

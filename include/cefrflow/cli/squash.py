"""`cefrflow squash`."""

from cefrflow.cli.options import ConfigFile, PipelineName
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.errors import some


def squash(name: PipelineName, config: ConfigFile = None) -> None:
    """Free the Hub repo's history by replacing it with one commit. This cannot be undone."""
    from cefrflow.cli.access import Access
    from cefrflow.privacy.squash import free_history

    with Access(config) as access, access.pipeline(name) as pipeline, progress_bar("Squashing"):
        refs = free_history(pipeline)
    say(f"The history of {pipeline.publish.repo} is now one commit. The Hub may take a day or two to count the space.")
    if refs:
        say(f"These keep their files until you delete them: {some(refs, 20)}.")

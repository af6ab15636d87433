"""`cefrflow publish`."""

from cefrflow.cli.options import ConfigFile, PipelineName
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.cli.watching import publish_lines
from cefrflow.errors import CefrflowError


def publish(name: PipelineName, config: ConfigFile = None) -> None:
    """Publish the results that are ready, without running the model."""
    from cefrflow.cli.access import Access
    from cefrflow.publishing.gate import require_every_row_stored
    from cefrflow.publishing.publish import publish as publish_now
    from cefrflow.store.store import Store

    with Access(config) as access, access.pipeline(name) as pipeline, progress_bar("Publishing"):
        require_every_row_stored(Store(pipeline))
        published = publish_now(pipeline)
    for line in publish_lines(published):
        say(line)
    if published["failed"]:
        raise CefrflowError("\n".join(published["failed"]))

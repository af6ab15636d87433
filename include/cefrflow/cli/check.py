"""`cefrflow check`."""

from cefrflow.cli.options import ConfigFile, SomePipeline
from cefrflow.cli.terminal import say
from cefrflow.errors import CefrflowError, ConfigError
from cefrflow.wording import plural


def check(name: SomePipeline = None, config: ConfigFile = None) -> None:
    """Test settings, sources, model access, memory and write access."""
    from cefrflow.cli.access import Access
    from cefrflow.runner.check import check as findings
    from cefrflow.store.store import viewable

    failures = 0
    with Access(config) as access:
        for chosen in access.chosen(name):
            say(chosen)
            try:
                with access.pipeline(chosen) as configured, viewable(configured) as pipeline:
                    if not (pipeline.enabled or name):
                        say(f"  off     settings are valid; `cefrflow check {chosen}` tests the rest")
                        continue
                    for finding in findings(pipeline, lambda: access.airflow.queries(pipeline)):
                        say(f"  {'ok' if finding.passed else 'FAILED':7} {finding.subject}: {finding.said}")
                        failures += not finding.passed
            except ConfigError as error:
                say(f"  FAILED  settings: {error}")
                failures += 1
        if access.config.notify:
            access.airflow.parse_dags()
    if failures:
        raise CefrflowError(f"{plural(failures, 'check')} failed.")

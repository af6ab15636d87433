"""A run's steps as a progress bar while it lasts, and as a few lines afterwards."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from cefrflow.wording import plural

if TYPE_CHECKING:
    from rich.progress import Progress


class RunWatcher:
    def __init__(self, bars: "Progress", name: str) -> None:
        self._bars, self._name = bars, name
        self._task = bars.add_task(f"{name}: starting Airflow", total=None)
        self.results: dict[str, list[Any]] = {}
        self.errors: list[str] = []

    def __call__(self, event: dict[str, Any]) -> None:
        step = event["step"]
        whose = f"{event['annotator']}: " if event.get("annotator") else ""
        self._bars.update(self._task, description=f"{self._name}: {whose}{step}", advance=event.get("progress", 0))
        if "error" in event:
            self.errors.append(f"{whose}{step} failed: {event['error']}")
        if "result" in event:
            self.results.setdefault(step, []).append(event["result"] | {"whose": whose})
            if step == "plan":
                self._bars.update(
                    self._task, completed=0, total=sum(shard["texts"] for shard in event["result"]["shards"]) or None
                )

    def lines(self) -> Iterator[str]:
        for ingested in self.results.get("ingest", []):
            others = [
                f", {ingested[key]:,} {key}"
                for key in ("edited", "repeated", "removed", "rejected", "refused")
                if ingested[key]
            ]
            read = f"{plural(ingested['rows'], 'row')} from {plural(ingested['files'], 'changed file')}"
            hint = ". `cefrflow status` gives the reasons" if ingested["rejected"] else ""
            yield f"Read {read}: {ingested['new']:,} new{''.join(others)}{hint}."
        for plan in self.results.get("plan", []):
            if not plan["shards"]:
                yield plan["whose"] + (plan["note"] or "Nothing was pending, so no model was loaded.")
            elif shards := [
                shard
                for shard in self.results.get("annotate", [])
                if shard["texts"] and shard["whose"] == plan["whose"]
            ]:
                texts, seconds = (sum(shard[key] for shard in shards) for key in ("texts", "seconds"))
                where = f"{plan['model']} on {shards[0]['hardware']}"
                yield f"{plan['whose']}Annotated {plural(texts, 'text')} in {seconds:.1f} s with {where}."
        for published in self.results.get("publish", []):
            yield from publish_lines(published)


def publish_lines(published: Mapping[str, Any]) -> Iterator[str]:
    rows = plural(published["rows"], "row")
    if published["commit"]:
        link = "" if published["commit"] == published["destination"] else f" ({published['commit']})"
        yield f"Published {rows} to {published['destination']}{link}."
        for name, held in published["configs"].items():
            counts = ", ".join(f"{value}: {count:,}" for value, count in held["distribution"].items())
            yield f"Distribution{f' in {name}' * (len(published['configs']) > 1)}: {counts}"
    elif published["rows"]:
        yield f"No commit: {published['destination']} keeps its {rows}."
    yield from published["notes"]

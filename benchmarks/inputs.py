"""Ingest's time and memory on large files of each kind, and on small ones that unpack without end.

    python benchmarks/inputs.py MODEL [CASE]... [--megabytes 500]

MODEL is a `prototype` folder, such as the demo's. Memory is the most that a step and its reader held together.
The case `annotated` runs the model on every essay, so on a CPU it needs a very small one.
"""

import argparse
import gzip
import json
import os
import random
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter
from store import SENTENCES, Bench

from cefrflow.privacy.forget import forget

_WORDS = " ".join(SENTENCES).split()


def table(megabytes: float, sentences: int, first: int = 0) -> pl.DataFrame:
    """Each text is so many sentences, in an order of its own."""
    chance, count = random.Random(first), int(megabytes * 1e6 / (sentences * 80 + 31))
    numbers = range(first, first + count)
    texts = [f"{' '.join(chance.choices(SENTENCES, k=sentences))} {number}" for number in numbers]
    days = [f"2025-{1 + number % 12:02}-{1 + number % 28:02}" for number in numbers]
    return pl.DataFrame({"text": texts, "day": days, "learner": [f"learner {number % 5000}" for number in numbers]})


def report(bench: Bench, name: str, step: str = "ingest", **arguments: object) -> dict:
    for path in (bench.folder / "inbox").iterdir():
        os.utime(path, (0, 0))
    result, seconds, peak = bench.step(step, **arguments)
    size = sum(path.stat().st_size for path in (bench.folder / "inbox").iterdir())
    pace = (
        f", {result['rows']:,} rows, {result['rows'] / seconds:,.0f} a second, {result['rejected']} rejected"
        if step == "ingest"
        else ""
    )
    print(f"{name} ({size / 1e6:,.1f} MB): {seconds:.1f} s, {peak:.2f} GB{pace}", flush=True)
    return result


def sentences(bench: Bench, megabytes: int) -> None:
    table(megabytes, 1).write_csv(path := bench.folder / "inbox/a.csv")
    report(bench, "CSV of sentences")
    with path.open("ab") as file:
        table(0.1, 1, 10**9).write_csv(file, include_header=False)
    report(bench, "  with a thousand rows appended")
    forget(bench.pipeline, learners=["learner 7"])
    bench.configure(columns={"date": "day"})
    report(bench, "  with every id changed, after an erasure")


def essays(bench: Bench, megabytes: int, annotating: bool = False) -> None:
    bench.configure(shard_size=10**9)
    table(megabytes, 30).write_csv(bench.folder / "inbox/a.csv")
    ingested = report(bench, "CSV of essays")
    shards = report(bench, "  plan", "plan")["shards"]
    if annotating:
        report(bench, "  annotate, in one shard", "annotate", shard=shards[0])
    bench.invent_results(6)
    report(bench, "  gate", "gate", ingested=ingested, shards=shards)
    report(bench, "  publish", "publish")
    report(bench, "  upkeep", "upkeep")


def split(bench: Bench, megabytes: int) -> None:
    bench.configure(split="sentences")
    table(megabytes, 30).write_csv(bench.folder / "inbox/a.csv")
    report(bench, "CSV of essays, split into sentences")


def many(bench: Bench, megabytes: int) -> None:
    for number in range(20):
        table(megabytes / 5, 30, number * 10**7).write_csv(bench.folder / f"inbox/{number}.csv")
    report(bench, "20 CSV files of essays")


def small(bench: Bench, _megabytes: int) -> None:
    for number, text in enumerate(table(4, 30)["text"]):
        (bench.folder / f"inbox/{number}.txt").write_text(text)
    report(bench, "TXT essays")


def _saved_as(
    suffix: str, save: Callable[[pl.DataFrame, Path], object], share: float = 1
) -> Callable[[Bench, int], None]:
    def case(bench: Bench, megabytes: int) -> None:
        save(table(megabytes * share, 30), bench.folder / f"inbox/a.{suffix}")
        report(bench, f"{suffix} of essays")

    return case


def bombs(bench: Bench, _megabytes: int) -> None:
    for name, write in _bombs():
        write(path := bench.folder / "inbox" / name)
        report(bench, name)
        path.unlink()


def _bombs() -> Iterator[tuple[str, Callable[[Path], object]]]:
    long = " ".join(islice(_WORDS * 100, 5000))

    def packed(member: str, start: str = "", end: str = "") -> Callable[[Path], None]:
        def write(path: Path) -> None:
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open(member, "w") as file:
                file.writelines([start.encode(), *[b"<p/>" * 2**20] * 400, end.encode()])

        return write

    def workbook(path: Path) -> None:
        with xlsxwriter.Workbook(path) as book:
            book.add_worksheet().write_column(0, 0, ["text", *[long] * 500_000])

    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 10**6, pa.int32()), [long])
    yield (
        "a.parquet",
        lambda path: pq.write_table(pa.table({"text": repeated}), path, compression="zstd", store_schema=False),
    )
    yield "a.xlsx", workbook
    yield "a.docx", packed("word/document.xml", "<document>", "</document>")
    yield "a.zip", packed("a.html")
    yield "a.csv.gz", lambda path: path.write_bytes(gzip.compress(b"text\n" + b"a\n" * 900_000_000))
    yield "a.csv", lambda path: path.write_text(",".join(["text", *map(str, range(699))]) + "\n" * 5_000_000)
    yield "a.json", lambda path: path.write_text(json.dumps([dict.fromkeys(map(str, range(700)), 1), *[{}] * 10**6]))


CASES = {
    "sentences": sentences,
    "essays": essays,
    "annotated": partial(essays, annotating=True),
    "split": split,
    "many": many,
    "small": small,
    "jsonl": _saved_as("jsonl", pl.DataFrame.write_ndjson),
    "json": _saved_as("json", pl.DataFrame.write_json),
    "parquet": _saved_as("parquet", lambda rows, path: pq.write_table(rows.to_arrow(), path)),
    "xlsx": _saved_as("xlsx", pl.DataFrame.write_excel, 0.2),
    "bombs": bombs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "cases",
        nargs="*",
        default=[name for name in CASES if name != "annotated"],
        metavar="CASE",
        help=", ".join(CASES),
    )
    parser.add_argument("--megabytes", type=int, default=500)
    options = parser.parse_args()
    for name in options.cases:
        with TemporaryDirectory() as scratch:
            CASES[name](
                Bench(Path(scratch), {"kind": "prototype", "model": str(options.model.absolute())}), options.megabytes
            )


if __name__ == "__main__":
    main()

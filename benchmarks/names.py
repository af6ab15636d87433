"""The share of names that `cefrflow pseudonymize` replaces, by words.

    python benchmarks/names.py LANGUAGE LABELLED.jsonl [--model MODEL]

A row has `text`, and as `names` the `start`, `end` and `kind` of each person or place. Words in contact details are
counted apart, since these corpora do not label them.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

CEFRFLOW = Path(sys.executable).with_name("cefrflow")


def covering(word: re.Match[str], spans: list[dict]) -> str | None:
    return next((span["kind"] for span in spans if span["start"] < word.end() and word.start() < span["end"]), None)


def shares(rows: list[dict], found: list[dict]) -> str:
    words, replaced = Counter[str](), Counter[str]()
    for row, own in zip(rows, found, strict=True):
        for word in re.finditer(r"\w+", row["text"]):
            words[kind := covering(word, row["names"]) or "other"] += 1
            taken = covering(word, own["replaced"])
            replaced[kind] += bool(taken)
            replaced["contacts"] += kind == "other" and taken not in (None, "person", "place")
    contacts = f"other words in contact details {replaced['contacts'] / words['other']:.1%}, "
    return contacts + ", ".join(
        f"{kind} {replaced[kind] / count:.1%} of {count:,}" for kind, count in sorted(words.items())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language")
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--model")
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.labelled.read_text().splitlines()]
    for name, spelled in (("as written", str), ("in lower case", str.lower)):
        with TemporaryDirectory() as scratch:
            given, output, started = Path(scratch, "in.jsonl"), Path(scratch, "out.jsonl"), time.perf_counter()
            given.write_text("".join(json.dumps({"text": spelled(row["text"])}) + "\n" for row in rows))
            command = [CEFRFLOW, "pseudonymize", given, "--language", options.language, "-o", output]
            subprocess.run(
                [*command, *(["--model", options.model] if options.model else [])],
                check=True,
                stdout=subprocess.DEVNULL,
            )
            found = [json.loads(line) for line in output.read_text().split("\n") if line]
            print(f"{name}: {shares(rows, found)}; {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()

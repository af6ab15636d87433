"""How many essays that are no honest attempt are flagged, and how many real ones.

    python benchmarks/attempts.py ESSAYS.jsonl

Each real essay is also shuffled, replaced by its first third thrice over, replaced by its question, and swapped for
the answer to another question. The rows need `text` and `label`, and may have `question`.
"""

import json
import sys
import time
from pathlib import Path
from random import Random

import numpy as np

from cefrflow.writing.attempts import attempt_flags


def main() -> None:
    rows, chance = list(map(json.loads, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines())), Random(1)
    started = time.perf_counter()
    real = [attempt_flags(row["text"], row.get("question")) for row in rows]
    print(f"{1000 * (time.perf_counter() - started) / len(rows):.2f} ms an essay")
    flagged, labels = np.array(list(map(bool, real))), np.array([row["label"] for row in rows])
    is_weak = labels <= np.sort(labels)[len(rows) // 4]
    print(f"Real essays flagged: {flagged.mean():.1%}. Of the weakest quarter {flagged[is_weak].mean():.1%},", end=" ")
    print(f"and of the rest {flagged[~is_weak].mean():.1%}")
    for flag in ("scrambled", "repeated", *["copies_question", "off_topic"] * ("question" in rows[0])):
        found = np.mean([flag in attempt_flags(spoiled(flag, row, rows, chance), row.get("question")) for row in rows])
        print(f"{flag}: {found:.1%} found, and {np.mean([flag in own for own in real]):.1%} of real essays")


def spoiled(flag: str, row: dict[str, str], rows: list[dict[str, str]], chance: Random) -> str:
    words = row["text"].split()
    if flag == "scrambled":
        return " ".join(chance.sample(words, len(words)))
    if flag == "repeated":
        return " ".join(words[: len(words) // 3] * 3)
    if flag == "copies_question":
        return row["question"]
    return chance.choice([other for other in rows if other["question"] != row["question"]])["text"]


if __name__ == "__main__":
    main()

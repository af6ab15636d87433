"""RTF."""

import re
from collections.abc import Iterator
from pathlib import Path

from striprtf.striprtf import rtf_to_text

from cefrflow.sources.formats.zipped import damaged
from cefrflow.sources.tables import Job, Table

_TOKEN = re.compile(r"\\([a-zA-Z]+)(-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+", re.DOTALL)
_HIDING = ("v", "deleted")


def read_rtf(path: Path, _job: Job) -> Iterator[Table]:
    source = path.read_bytes().decode("latin-1").lstrip()
    if not source.startswith("{\\rtf"):
        raise damaged()
    escaped = re.sub("[\x80-\xff]", lambda byte: f"\\'{ord(byte[0]):02x}", source)  # so that its code page applies
    text = rtf_to_text("".join(_shown(escaped)), errors="replace")
    yield Table.essay(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))  # an emoji is two escapes


def _shown(source: str) -> Iterator[str]:
    """striprtf would give hidden and deleted text, a link's address, and a bar for the end of each cell."""
    groups: list[set[str]] = [set()]
    for token in _TOKEN.finditer(source):
        word, hiding = token[1], groups[-1]
        if token[0] == "{":
            groups.append(set(hiding))
        elif token[0] == "}":
            groups.pop()
        elif word in (*_HIDING, "fldinst") and token[2] != "0":
            hiding.add(word)
        elif word == "plain" or word in _HIDING:
            hiding -= set(_HIDING) if word == "plain" else {word}
        if not hiding or token[0] in ("{", "}"):
            yield "\\par " if word == "cell" else "" if word == "row" else token[0]
        if len(groups) == 1:
            return
    raise damaged()

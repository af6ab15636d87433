"""Carries what a dataset's owner has added to its card over to the next card, letter for letter."""

import re
from collections import defaultdict
from difflib import SequenceMatcher
from typing import Any

import yaml

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
# A key with the comments above it, and every line up to the next one.
_ENTRY = re.compile(r"""^(?:#.*\n)*["']?(\w[^:"'\n]*).*\n(?:(?!(?:#.*\n)*["']?\w).*\n)*""", re.MULTILINE)
# The owner may add to these lists, and ours must stay in them.
_SHARED_LISTS = ("tags", "configs")


def with_owners_additions(new: str, written: str, found: str) -> str:
    """`written` is the card that cefrflow last wrote, and `found` the one that is there now."""
    headers, bodies = zip(*map(_parts, (new, written, found)), strict=True)
    return f"---\n{_merged_header(*headers)}---\n{_merged_body(*bodies)}"


def _parts(card: str) -> tuple[dict[str, str], list[str]]:
    """Each key's lines, and the body's. Parsing the YAML would drop comments, and turn the language `no` into false."""
    header = _HEADER.match(card)
    block = header[1] if header else ""
    if block.strip() and not _ENTRY.search(block):  # indented, or in braces
        block = yaml.safe_dump(_value(block), sort_keys=False, allow_unicode=True)
    keys = {entry[1].strip(): entry[0] for entry in _ENTRY.finditer(block)}
    return keys, card[header.end() if header else 0 :].splitlines()


def _merged_header(new: dict[str, str], written: dict[str, str], found: dict[str, str]) -> str:
    merged = dict(new)
    for key, entry in found.items():
        if key in _SHARED_LISTS:
            ours, former, there = (_listed(side.get(key, ""), key) for side in (new, written, found))
            if theirs := [item for name, item in there.items() if name not in ours | former]:
                merged[key] = yaml.safe_dump({key: [*ours.values(), *theirs]}, sort_keys=False, allow_unicode=True)
        elif key not in written or _value(entry) != _value(written[key]):
            merged[key] = entry
    return "".join(merged.values())


def _value(entry: str) -> Any:
    try:
        return yaml.safe_load(entry)
    except yaml.YAMLError:
        return entry


def _listed(entry: str, key: str) -> dict[Any, Any]:
    try:
        items = _value(entry)[key]
        items = items if isinstance(items, list) else [items]
        return {item["config_name"] if key == "configs" else item: item for item in items}
    except (TypeError, KeyError):
        return {}


def _merged_body(new: list[str], written: list[str], found: list[str]) -> str:
    """The owner's lines go to the end of the section of ours that they were in. Our own lines always come back."""
    sections, theirs = _sections(written), defaultdict[str, list[str]](list)
    for change, start, _, first, end in SequenceMatcher(None, written, found, autojunk=False).get_opcodes():
        if change != "equal":
            theirs[sections[start - 1] if start else ""].append("\n".join(found[first:end]))
    ours = defaultdict[str, list[str]](list)
    for section, line in zip(_sections(new), new, strict=True):
        ours[section].append(line)
    order = dict.fromkeys(["", *ours, *theirs])
    blocks = (block.strip("\n") for section in order for block in ("\n".join(ours[section]), *theirs[section]))
    return "\n" + "\n\n".join(block for block in blocks if block.strip()) + "\n"


def _sections(lines: list[str]) -> list[str]:
    """For each line, the start of the heading above it. The rest of a heading may name the pipeline or a column."""
    sections = [""]
    for line in lines:
        heading = re.match(r"# |## \S+", line)
        sections.append(heading[0] if heading else sections[-1])
    return sections[1:]

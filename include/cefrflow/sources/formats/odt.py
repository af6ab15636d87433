"""ODT. Its libraries give comments, deleted text and hidden text along with the rest."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

from cefrflow.sources.formats.zipped import damaged, opened_zip
from cefrflow.sources.limits import MOST_ROW_BYTES
from cefrflow.sources.tables import Job, Table

_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_SHOWS_PROMPT = "{urn:org:documentfoundation:names:experimental:office:xmlns:loext:1.0}showing-place-holder"
_NOT_SHOWN = {"annotation", "tracked-changes", "note", "placeholder", "hidden-text", "number", "title", "desc", "image"}
_SPELLED = {"p": "\n", "h": "\n", "line-break": "\n", "tab": "\t"}


def read_odt(path: Path, job: Job) -> Iterator[Table]:
    """The body with tracked changes applied, as of a DOCX."""
    with opened_zip(path, job) as archive:
        parts = {name: fromstring(archive.read(name)) for name in {"content.xml", "styles.xml"} & {*archive.namelist()}}
    if (body := parts.get("content.xml", Element("")).find("{*}body/{*}text")) is None:
        raise damaged()
    styles = [style for part in parts.values() for style in part.iter(f"{_STYLE}style")]
    hiding = {style.get(f"{_STYLE}name") for style in styles if style.find(f"*[@{_TEXT}display='none']") is not None}
    hiding |= {style.get(f"{_STYLE}name") for style in styles if style.get(f"{_STYLE}parent-style-name", "") in hiding}
    yield Table.essay(_text_of(body, hiding - {None}, in_paragraph=False))


def _text_of(element: Element, hiding: set[str | None], *, in_paragraph: bool) -> str:
    tag = element.tag.rpartition("}")[2]
    is_hidden = element.get(f"{_TEXT}style-name") in hiding or element.get(f"{_TEXT}display") == "none"
    if tag in _NOT_SHOWN or is_hidden or element.get(_SHOWS_PROMPT) == "true":
        return ""
    if tag == "s":
        return " " * min(int(element.get(f"{_TEXT}c", 1)), MOST_ROW_BYTES)
    inside = in_paragraph or tag in ("p", "h")

    def written(text: str | None) -> str:
        return re.sub(r"[ \t\r\n]+", " ", text or "") if inside else ""

    children = (_text_of(child, hiding, in_paragraph=inside) + written(child.tail) for child in element)
    return written(element.text) + "".join(children) + _SPELLED.get(tag, "")

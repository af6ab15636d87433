"""DOCX. Its libraries either drop tables and insertions, or spell out pictures, links and footnote marks."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

from cefrflow.sources.formats.zipped import damaged, opened_zip
from cefrflow.sources.tables import Job, Table

# Deleted and moved-away text, a second copy of each text box, and paragraph settings.
_NOT_SHOWN = {"del", "moveFrom", "Fallback", "pPr"}
_SPELLED = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}


def read_docx(path: Path, job: Job) -> Iterator[Table]:
    """The body with tracked changes applied. Page headers are left out, since a pupil's name is often there."""
    with opened_zip(path, job) as archive:
        names = archive.namelist()
        if not (main := next((name for name in names if re.fullmatch(r"word/document\d*\.xml", name)), None)):
            raise damaged()
        body = fromstring(archive.read(main))
        styles = fromstring(archive.read("word/styles.xml")) if "word/styles.xml" in names else Element("styles")
    everything = _text_of(body)
    _drop_unseen(body, _hiding_styles(styles))
    shown = _text_of(body)
    yield replace(Table.essay(shown), literal=Table.essay(everything) if shown != everything else None)


def _text_of(element: Element) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag == "t":
        return element.text or ""
    return "" if tag in _NOT_SHOWN else "".join(map(_text_of, element)) + _SPELLED.get(tag, "")


def _drop_unseen(body: Element, hiding: set[str | None]) -> None:
    """Hidden text, and the prompt of a form field that nobody filled in."""
    for field in body.findall(".//{*}sdt"):
        if _switch(field, "{*}sdtPr/{*}showingPlcHdr"):
            field[:], field.tag = [], "del"
    for paragraph in body.findall(".//{*}p"):
        by_paragraph = _value(paragraph.find("{*}pPr/{*}pStyle")) in hiding
        for run in paragraph.findall(".//{*}r"):
            own = _switch(run, "{*}rPr/{*}vanish")
            if own or (own is None and (by_paragraph or _value(run.find("{*}rPr/{*}rStyle")) in hiding)):
                run.tag = "del"


def _hiding_styles(styles: Element) -> set[str | None]:
    by_id = {_value(style, "styleId"): style for style in styles.findall("{*}style")}
    hiding: set[str | None] = set()
    for name, style in by_id.items():
        for _ in by_id:  # no further, since styles can be based on each other in a circle
            own, base = _switch(style, "{*}rPr/{*}vanish"), _value(style.find("{*}basedOn"))
            if own is not None or base not in by_id:
                break
            style = by_id[base]
        hiding |= {name} if own else set()
    return hiding - {None}


def _switch(element: Element, path: str) -> bool | None:
    found = element.find(path)
    return None if found is None else _value(found) not in ("0", "false", "off")


def _value(element: Element | None, name: str = "val") -> str | None:
    attributes = {} if element is None else element.attrib
    return next((value for key, value in attributes.items() if key.endswith(f"}}{name}")), None)

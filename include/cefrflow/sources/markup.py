"""HTML as the words that a browser shows."""

import html
import re
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_BLOCKS = "p,div,li,ul,ol,dl,dt,dd,table,tr,td,th,h1,h2,h3,h4,h5,h6,blockquote,pre,section,article,hr"
_TAGS = f"{_BLOCKS},a,b,i,u,s,em,strong,span,font,sub,sup,mark,code,ins,del,img,br,body,html".replace(",", "|")
_UNSEEN = "script,style,template,noscript,del,audio,video,svg,[hidden]"
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
# Not just any angle brackets: `a<b and c>d` and `<name>` are text.
_MARKUP = rf"(?i)</({_TAGS})\s*>|<(br|p|div)\s*/?>|<({_TAGS})\s+[\w-]+\s*=\s*[^\s<>][^<>]*>"
_ENTITY = r"&(?:[A-Za-z]{2,8}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});"
# Stand in for line ends while the source's own white space is folded. Unicode keeps these two out of text.
_EDGE, _BREAK = "\ufdd0", "\ufdd1"


def without_markup(cells: pl.Series) -> pl.Series:
    if not cells.str.contains("[<&]").any():
        return cells
    cells = cells.clone()
    at = (cells.str.contains(_ENTITY) & ~cells.str.contains(_MARKUP)).arg_true()
    cells.scatter(at, pl.Series([re.sub(_ENTITY, _character, cell) for cell in cells[at]], dtype=pl.String))
    at = cells.str.contains(_MARKUP).arg_true()
    return cells.scatter(at, pl.Series([shown_text(parsed(cell)) for cell in cells[at]], dtype=pl.String))


def parsed(source: str) -> "LexborNode":
    """The body, less what is not shown, and with its line ends marked."""
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(source)
    hidden = [node for node in page.css("[style]") if _HIDING.search(node.attributes["style"] or "")]
    for node in (*hidden, *page.css(_UNSEEN)):
        node.decompose(recursive=False)
    for node in page.css(_BLOCKS):
        node.insert_before(_EDGE)
        node.insert_after(_EDGE)
    for node in page.css("br"):
        node.insert_after(_BREAK)
    return page.body or page.create_node("body")


def shown_text(node: "LexborNode") -> str:
    text = node.text()
    if _EDGE not in text and _BREAK not in text:  # plain lines, with a word in bold
        return text.strip()
    text = re.sub(r"[ \t\r\n\f]+", " ", text)
    text = re.sub(f" ?{_BREAK}? ?{_EDGE}[ {_EDGE}]*| ?{_BREAK} ?", "\n", text)
    return text.strip()


def _character(entity: re.Match[str]) -> str:
    """`html.unescape` alone would also find `&not` in `&notes;`."""
    return character if len(character := html.unescape(entity[0])) == 1 else entity[0]

"""Fills the templates. A page holds its own style and script, and may load nothing else."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cefrflow import wording
from cefrflow.grading.calibration import ADVISED_LABELS
from cefrflow.grading.titles import SCORE_TITLES
from cefrflow.publishing.charts import GRADES, colours_of
from cefrflow.report import days, trends
from cefrflow.report.verdict import MENDING, verdicts_on
from cefrflow.review.queue import PAGE
from cefrflow.store.journal import STEPS


def _joined(*names: str) -> Markup:
    return Markup("".join(files(__package__).joinpath("templates", name).read_text(encoding="utf-8") for name in names))


_STYLE = _joined("style.css", "calendar.css", "review.css")
_PAGE = _joined("requests.js", "page.js", "backfill.js")
_REVIEW = _joined("requests.js", "outbox.js", "typing.js", "review.js")
_SCRIPTS = " ".join(f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'" for script in (_PAGE, _REVIEW))
CONTENT_POLICY = (
    f"default-src 'none'; script-src {_SCRIPTS}; style-src 'unsafe-inline'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'"
)

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), undefined=StrictUndefined, autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {
    "plural": wording.plural,
    "number": wording.number,
    "day": wording.day,
    "moment": wording.moment,
    "duration": wording.duration,
}
_TEMPLATES.globals |= {
    "style": _STYLE,
    "page_script": _PAGE,
    "review_script": _REVIEW,
    "content_policy": CONTENT_POLICY,
    "days": days,
    "trends": trends,
    "verdicts_on": verdicts_on,
    "MENDING": MENDING,
    "DRAWS_NEEDED": ADVISED_LABELS,
    "PAGE": PAGE,
    "SCORE_TITLES": SCORE_TITLES,
    "grade_colours": lambda scale: colours_of(scale, GRADES),
    "STEPS": STEPS,
}
for _name in _TEMPLATES.list_templates(["j2"]):  # compiled now, or the first visitor would wait for it
    _TEMPLATES.get_template(_name)


def render(page: str, root: str | None, **values: Any) -> str:
    """`root` is the address of the pages in Airflow. With none, the page is a file that links to no other."""
    return _TEMPLATES.get_template(f"{page}.html.j2").render(root=root, **values)

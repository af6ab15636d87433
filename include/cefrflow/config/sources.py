"""The keys of a source. Validation needs the config's folder as context, and makes each path absolute."""

import codecs
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Tag, field_validator

from cefrflow.config.values import Location, Name, RepoName, Section
from cefrflow.grading.levels import parse_band, parse_level

DateOrder = Literal["auto", "day_first", "month_first"]


def _grade(label: str) -> str:
    if parse_level(label) is None and parse_band(label) is None:
        raise ValueError("must be a level from A1 to C2, or a band")
    return label


Labels = dict[Name, Annotated[Name, AfterValidator(_grade)]]


class Columns(Section):
    text: Name | None = None
    question: Name | None = None
    label: Name | None = None
    id: Name | None = None
    date: Name | None = None
    learner: Name | None = None


class Source(Section):
    name: Name | None = None
    license: Name | None = None
    mirror: bool | None = None
    columns: Columns | None = None
    date_order: DateOrder = "auto"
    encoding: Name | None = None
    labels: Labels = {}

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(str(error)) from error

    @property
    def learner_pattern(self) -> str | None:
        return None

    @property
    def mirrors(self) -> bool:
        return isinstance(self, HubSource) if self.mirror is None else self.mirror


class PathSource(Source):
    path: Location

    @field_validator("path")
    @classmethod
    def _has_no_day_in_a_zip(cls, path: str) -> str:
        if re.search(r"\.zip/.*\{day\}", path, re.IGNORECASE):
            raise ValueError("{day} cannot stand inside a ZIP")
        return path

    @property
    def learner_pattern(self) -> str | None:
        """The end of the path, from the first folder or file name that holds the learner."""
        found = re.search(r"[^/]*\{learner\}.*", self.path)
        return found[0] if found else None


class HubSource(Source):
    hub: RepoName
    revision: Name | None = None
    subset: Name | None = None
    split: Name = "train"


class SqlSource(Source):
    sql: Name
    connection: Name


def _kind_of(given: Any) -> str | None:
    keys = [key for key in ("path", "hub", "sql") if isinstance(given, dict) and key in given]
    return f"<{keys[0]}>" if len(keys) == 1 else None


# The angle brackets tell a tag from a key, in the place of a mistake.
AnySource = Annotated[
    Annotated[PathSource, Tag("<path>")] | Annotated[HubSource, Tag("<hub>")] | Annotated[SqlSource, Tag("<sql>")],
    Discriminator(_kind_of, custom_error_type="kind", custom_error_message="give exactly one of path, hub and sql"),
]

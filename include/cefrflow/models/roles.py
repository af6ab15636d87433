"""Which column of a user's table is which. Files and data frames follow the same rules."""

import unicodedata
from collections.abc import Collection, Iterable
from typing import TypeVar

from cefrflow.errors import InputError, some

_Column = TypeVar("_Column")
_ALIKE = str.maketrans("-_", "  ", "\xad\u200b\u200e\u200f\u2060\ufeff")
USUAL_NAMES = {
    "text": ("text", "sentence", "essay"),
    "label": ("label", "level", "cefr_level", "band", "overall"),
    "question": ("question", "prompt"),
}
# A pipeline's learner column must be named, since ids depend on it. Elsewhere these are found unasked.
LEARNER_NAMES = ("learner", "learner_id", "student", "student_id")


def plain_name(name: str) -> str:
    """`CEFR Level ` and `cefr_level` name the same column."""
    return "_".join(unicodedata.normalize("NFC", name).casefold().translate(_ALIKE).split())


def matching(header: Iterable[str], names: Iterable[str]) -> list[str]:
    wanted = {plain_name(name) for name in names}
    return [column for column in header if plain_name(column) in wanted]


def candidate_columns(header: list[str], role: str, named: str | None) -> list[str]:
    """Of several usual names, the role's own wins."""
    if named or role not in USUAL_NAMES:
        return matching(header, [named] if named else [])
    return matching(header, [role]) or matching(header, USUAL_NAMES[role])


def find_column(header: list[str], role: str, named: str | None, setting: str = "columns.{}") -> str | None:
    """The column that plays `role`. Only the text, and a column that the user named, must be there."""
    found = candidate_columns(header, role, named)
    if len(found) > 1:
        raise InputError(f"{' and '.join(found)} could both be the {role} column. Name one in {setting.format(role)}.")
    if not found and (named or role == "text"):
        raise missing_column(header, role, named, setting)
    return found[0] if found else None


def missing_column(header: Iterable[str], role: str, named: str | None, setting: str = "columns.{}") -> InputError:
    wanted = named or " or ".join(USUAL_NAMES[role])
    names = [name if len(name) <= 30 and len(name.split()) <= 2 else "…" for name in header if name]
    # Where the header is missing, these are a learner's name and words.
    return InputError(
        f"No column is called {wanted}. Add a header row, or name the column in {setting.format(role)}.",
        quoting=f"The columns are: {some(names, 12) or 'none'}.",
    )


def beside[Column](inputs: dict[str, Column], taken: Collection[str]) -> dict[str, Column]:
    """Input columns under names that no output has: `level` becomes `input_level`."""
    renamed = {}
    for name, column in inputs.items():
        free = name
        while free in taken or (free != name and (free in inputs or free in renamed)):
            free = f"input_{free}"
        renamed[free] = column
    return renamed

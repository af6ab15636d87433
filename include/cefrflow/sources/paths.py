"""What a source's pattern says of a path: whether it is input, and its day and learner."""

import re
from collections.abc import Collection

from fsspec.utils import glob_translate

# Hidden files, Office's lock files, and downloads or copies under a temporary name.
_CLUTTER = re.compile(
    r"(^|/)(\.(?!\./)|~\$|__MACOSX/|lost\+found/)|(thumbs\.db|desktop\.ini|\.(tmp|part|partial|filepart|crdownload)|~)$",
    re.I,
)
_FIELDS = {"day": r"\d{4}-\d\d-\d\d|\d{8}", "learner": "[^/]+?"}
# What a pipeline's folder, a store's erasures and a published dataset each have, whichever config they belong to.
_OF_CEFRFLOW = re.compile(r"(.+/)(state/_delta_log/[^/]+|cefrflow\.json)", re.DOTALL)
WILDCARD = re.compile(r"[*?\[]|\{(day|learner)\}")


def is_clutter(path: str) -> bool:
    return bool(_CLUTTER.search(path))


def output_folders(paths: Collection[str]) -> tuple[str, ...]:
    """Those among the paths' folders that cefrflow wrote."""
    return tuple({found[1] for path in paths if (found := _OF_CEFRFLOW.fullmatch(path))})


def split_at_zip(pattern: str) -> tuple[str, str]:
    """A pattern goes on inside a ZIP as inside a folder."""
    found = re.search(r"\.zip/", pattern, re.IGNORECASE)
    return (pattern[: found.end() - 1], pattern[found.end() :]) if found else (pattern, "")


def matcher(pattern: str) -> re.Pattern[str]:
    """A pattern that names a folder takes everything below it."""
    if not pattern:
        return re.compile(".*", re.DOTALL)
    marked = re.sub(r"\{(day|learner)\}", r"CEFRFLOW\1", pattern)
    regex = re.sub(r"\\[Zz]$", "", glob_translate(marked))
    for name, spelling in _FIELDS.items():
        regex = regex.replace(f"CEFRFLOW{name}", f"(?P<{name}>{spelling})", 1).replace(
            f"CEFRFLOW{name}", f"(?P={name})"
        )
    return re.compile(regex + "(/.*)?", re.DOTALL)

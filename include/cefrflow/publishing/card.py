"""The dataset card. It holds no learner text, and no time of writing: an unchanged dataset has an unchanged card."""

import re
from collections.abc import Callable

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from cefrflow.config.branches import DEFAULT
from cefrflow.pseudonyms.finder import MEASURED
from cefrflow.publishing.manifest import DataFile, Manifest

# The Hub refuses a card whose licence is not on its list.
_HUB_LICENSE = re.compile(r"mit|apache-2\.0|cc0-1\.0|odbl|cc-by(-sa|-nc|-nc-sa|-nc-nd)?-[34]\.0|cc-by-nd-4\.0")


def render_card(manifest: Manifest, data_files: Callable[[str, list[DataFile]], str | list[str]]) -> str:
    """It declares no features and no sizes, so neither can go stale: readers take both from the Parquet files."""
    licenses = {name: each.about.licenses.get(name, []) for each in manifest.configs for name in each.total("sources")}
    header: dict[str, object] = {"tags": ["cefr", "cefrflow"]}
    if languages := sorted({each.about.language for each in manifest.configs} - {"any"}):
        header["language"] = languages
    if any(licenses.values()):
        header["license"] = sorted({_license_id(name) for names in licenses.values() for name in names or [""]})
    if filled := [each for each in manifest.configs if each.files]:
        header["configs"] = [
            {
                "config_name": each.name,
                "data_files": [
                    {"split": name, "path": data_files(each.name, files)} for name, files in each.splits.items()
                ],
            }
            for each in filled
        ]
    templates = Environment(
        loader=PackageLoader(__package__, "."), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["plain"] = _plain
    return templates.get_template("card.md.j2").render(
        header=yaml.safe_dump(header, sort_keys=False),
        manifest=manifest,
        licenses=licenses,
        measured=MEASURED,
        is_plain=[each.name for each in manifest.configs] == [DEFAULT],
    )


def _license_id(stated: str) -> str:
    spelled = "-".join(stated.lower().split())
    return spelled if _HUB_LICENSE.fullmatch(spelled) else "other"


def _plain(text: object) -> str:
    """Names come from users' files and settings, and must not become Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|#&]|(?<!\w)_", r"\\\g<0>", " ".join(str(text).split()))

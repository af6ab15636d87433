"""Where a dataset goes, and the one commit that changes it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cefrflow.pseudonyms.spans import Level
from cefrflow.publishing.card import render_card
from cefrflow.publishing.card_merging import with_owners_additions
from cefrflow.publishing.manifest import CARD, FORMAT_VERSION, MANIFEST, OUR_DATA_FILE, DataFile, Manifest
from cefrflow.publishing.plots import draw_plots


@dataclass(frozen=True)
class Head:
    """The destination as it stands."""

    revision: str | None = None
    manifest: Manifest | None = None
    paths: frozenset[str] = frozenset()
    public: bool = False
    stored_bytes: int | None = None  # with its history, where the Hub says

    @property
    def weakest(self) -> Level | None:
        """The least protection that its rows have ever had, if it has had any."""
        return self.manifest.weakest if self.manifest else "none" if self.our_files else None

    @property
    def our_files(self) -> list[str]:
        """The data files that cefrflow wrote, whether or not the manifest still lists them."""
        listed = set(self.manifest.paths if self.manifest else ())
        return sorted(path for path in self.paths if path in listed or re.fullmatch(OUR_DATA_FILE, path))


class Destination(ABC):
    name: str

    @abstractmethod
    def look(self) -> Head:
        """It writes nothing."""

    def head(self) -> Head:
        """For a writer, who first finishes whatever another left half done."""
        return self.look()

    @abstractmethod
    def link(self, head: Head) -> str:
        """Where a person can see it."""

    @abstractmethod
    def download(self, head: Head, path: str, folder: Path) -> Path: ...

    @abstractmethod
    def data_files(self, config: str, files: list[DataFile]) -> str | list[str]:
        """How the card names the files of one split."""

    @abstractmethod
    def commit(self, parent: Head, add: dict[str, Path], delete: list[str], message: str) -> str:
        """All or nothing, and only on top of `parent`. `add` is in a safe order to apply. Returns a link or a path."""

    @abstractmethod
    def check_write_access(self, head: Head) -> None: ...

    def replace(
        self,
        parent: Head,
        manifest: Manifest,
        built: Path,
        message: str,
        others: Mapping[str, Path | None] | None = None,
    ) -> str:
        """Makes the dataset what `manifest` says, from new files under `built`.

        `others` are files outside the manifest to replace, or with None to delete.
        """
        ours = render_card(manifest, self.data_files)
        described = {path: plot for subset in manifest.configs for path, plot in draw_plots(subset).items()} | {
            CARD: self._card(parent, ours, built / "old"),
            MANIFEST: manifest.model_copy(update={"card": ours, "format": FORMAT_VERSION}).model_dump_json(),
        }
        for path, content in described.items():
            (built / path).parent.mkdir(exist_ok=True)
            (built / path).write_text(content, encoding="utf-8")
        add = {path: file for path, file in (others or {}).items() if file}
        add |= {path: built / path for path in (*sorted(set(manifest.paths) - parent.paths), *described)}
        listed = [*parent.manifest.paths, *parent.manifest.plots] if parent.manifest else []
        superseded = parent.paths.intersection([*listed, *(others or ())])
        return self.commit(parent, add, sorted(superseded.difference(manifest.paths, add)), message)

    def _card(self, parent: Head, ours: str, folder: Path) -> str:
        if CARD not in parent.paths:
            return ours
        old = parent.manifest
        # Format 1 did not keep the card that it wrote, so that one is made again.
        written = (old.card or render_card(old, self.data_files)) if old else ours
        found = self.download(parent, CARD, folder).read_text(encoding="utf-8-sig", errors="replace")
        return with_owners_additions(ours, written, found)

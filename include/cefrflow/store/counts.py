"""Where counts of a store are kept between one look and the next. Deleting them loses nothing."""

from contextlib import suppress
from secrets import token_hex

from pydantic import BaseModel, ValidationError

from cefrflow.store.access import delete_folder, listed, located
from cefrflow.store.store import Store


class Counts[Counted: BaseModel]:
    def __init__(self, store: Store, name: str, kind: type[Counted]) -> None:
        self._path, self._kind = located(f"{store.root}/counts") / f"{name}.json", kind

    def read(self) -> Counted | None:
        try:
            return self._kind.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, counted: Counted) -> None:
        draft = self._path.with_name(f"{token_hex(8)}.draft")
        with suppress(FileNotFoundError):  # deleted meanwhile
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(counted.model_dump_json(), encoding="utf-8")
            draft.fs.mv(draft.path, self._path.path)


def names_in(store: Store, folder: str) -> list[str]:
    return [f"{folder}/{path.stem}" for path in listed(f"{store.root}/counts/{folder}") if path.suffix == ".json"]


def delete_counts(store: Store) -> None:
    delete_folder(f"{store.root}/counts")

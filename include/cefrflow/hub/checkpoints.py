"""Finds a model's files, on the Hub or in a folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Any

from cefrflow.errors import LOG_IN, ModelError, TransientError
from cefrflow.hashing import hash_settings

# No pickles and no Python files: nothing from a model repo is ever executed.
WEIGHT_FILES = ("model*.safetensors", "adapter_model.safetensors", "*.npz")
SMALL_FILES = ("*.json", "*.txt", "*.model")
# It changes no raw output, so it is no part of a model's identity.
CALIBRATION_FILE = "calibration.json"


@dataclass(frozen=True)
class Checkpoint:
    """A folder (no revision), or a Hub repo at one commit."""

    name: str
    revision: str | None = None

    @classmethod
    def locate(cls, name: str, revision: str | None = None, marker: str = "config.json") -> "Checkpoint":
        """Resolve `name` to something that cannot move. `marker` is a file that every such model has."""
        if folder := as_folder(name, Path.cwd()):
            if not folder.is_dir():
                raise ModelError(f"There is no model folder at {folder}. Check the path, or train a model into it.")
            checkpoint = cls(str(folder))
            checkpoint.file(marker)
            return checkpoint
        return cls(name, _download(name, revision, marker).parent.name)

    @property
    def public_name(self) -> str:
        """A folder's path is left out."""
        return self.name if self.revision else Path(self.name).name

    def file(self, filename: str) -> Path:
        if self.revision:
            return _download(self.name, self.revision, filename)
        path = Path(self.name, filename)
        if not path.is_file():
            raise _missing_file(self.name, filename)
        return path

    def json(self, filename: str, *required: str) -> dict[str, Any]:
        try:
            content = dict(json.loads(self.file(filename).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ModelError(f"{filename} of {self.name} is damaged ({error}). Fetch the model again.") from error
        if missing := [key for key in required if content.get(key) is None]:
            raise ModelError(f"{filename} of {self.name} has no {', '.join(missing)}. Is it a model of this kind?")
        return content

    def require_format(self, description: dict[str, Any], newest: int) -> None:
        """Folders that cefrflow trains state their format. Published checkpoints do not."""
        if description.get("cefrflow_format", newest) > newest:
            raise ModelError(f"{self.name} was saved by a newer cefrflow. Upgrade cefrflow to use it.")

    def identity(self) -> str:
        """The Hub commit, or a hash of the folder's files."""
        if self.revision:
            return self.revision
        digests = {}
        for path in model_files(self.name):
            if path.name != CALIBRATION_FILE:
                with path.open("rb") as content:
                    digests[path.name] = file_digest(content, "sha256").hexdigest()
        return hash_settings(digests)

    def folder(self, *, weights: bool) -> Path:
        """Weights are asked for separately, so that a model that cannot fit is refused before its download."""
        if not self.revision:
            return Path(self.name)
        small = _snapshot(self.name, self.revision, SMALL_FILES, show_progress=False)
        if weights:
            _snapshot(self.name, self.revision, WEIGHT_FILES, show_progress=not any(small.glob("*.safetensors")))
        return small


def model_files(folder: str) -> list[Path]:
    return [path for pattern in (*WEIGHT_FILES, *SMALL_FILES) for path in Path(folder).glob(pattern)]


def as_folder(name: str, start: Path) -> Path | None:
    """The folder that `name` means when read from `start`, or None if it is a Hub name."""
    path = start / Path(name).expanduser()
    return path.resolve() if name.startswith((".", "/", "~")) or name.count("/") > 1 or path.exists() else None


def _download(name: str, revision: str | None, filename: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _explained(name, revision, filename):
        return Path(hf_hub_download(name, filename, revision=revision))


def _snapshot(name: str, revision: str, patterns: tuple[str, ...], *, show_progress: bool) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class Silent(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"disable": True})  # type: ignore[no-untyped-call]

    with _explained(name, revision):
        folder = snapshot_download(
            name,
            revision=revision,
            allow_patterns=list(patterns),
            ignore_patterns="*/*",
            tqdm_class=None if show_progress else Silent,
        )
    return Path(folder)


def _missing_file(name: str, filename: str) -> ModelError:
    return ModelError(f"{name} has no {filename}. Check that it is a whole model, and of this annotator's kind.")


@contextmanager
def _explained(name: str, revision: str | None, filename: str = "") -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError as error:  # a subclass of RepositoryNotFoundError, so it comes first
        raise ModelError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then {LOG_IN}."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ModelError(
            f"{name} is neither a folder nor a model on the Hub. Check the spelling. If it is private, {LOG_IN}."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise ModelError(f"{name} has no revision {revision}. Correct or remove `revision`.") from error
    except errors.RemoteEntryNotFoundError as error:
        raise _missing_file(name, filename) from error
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if response is not None and response.status_code in (401, 403):
            raise ModelError(
                f"The Hub refused access to {name} ({response.status_code}). To use a token that may read it, "
                f"{LOG_IN}. Or name another model, or a folder that holds this one."
            ) from error
        raise TransientError(
            f"{name} is not in the local cache and the Hub did not answer. Check the network and HF_HUB_OFFLINE, "
            "or name a folder that holds the model."
        ) from error

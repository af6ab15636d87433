"""Sends a trained folder to the Hub, in one commit."""

from pathlib import Path

from huggingface_hub import errors

from cefrflow.errors import LOG_IN, PublishError
from cefrflow.hub.client import hub_api, with_retries
from cefrflow.training import seen_texts

# An earlier model's calibration or plots must not stay beside the new weights.
_OURS = [
    "calibration.json",
    "evaluation/*",
    "*.safetensors",
    "*.npz",
    "adapter_config.json",
    "meta.json",
    "config.json",
]


def require_repo(repo: str, *, public: bool) -> None:
    """Creates it private. Called before training too, so that a bad token costs no GPU time."""
    api = hub_api()
    try:
        with_retries(lambda: api.create_repo(repo, private=True, exist_ok=True))
        is_private = with_retries(lambda: api.model_info(repo)).private
    except (errors.HfHubHTTPError, errors.HFValidationError, errors.LocalTokenNotFoundError) as error:
        raise _refused(repo) from error
    if not (is_private or public):
        raise PublishError(f"{repo} is public, and a model can give away what learners wrote. To go on, add --public.")


def push(folder: Path, repo: str, *, public: bool = False) -> str:
    """The commit's URL."""
    if not (folder / "README.md").is_file() or not any(folder.glob("*.safetensors")):
        raise PublishError(f"{folder} is not a model folder from `cefrflow train`.")
    require_repo(repo, public=public)
    try:
        commit = with_retries(
            lambda: hub_api().upload_folder(
                repo_id=repo,
                folder_path=folder,
                commit_message=f"Add {folder.name}",
                ignore_patterns=[seen_texts.FILE, ".*"],
                delete_patterns=_OURS,
            )
        )
    except errors.HfHubHTTPError as error:
        raise _refused(repo) from error
    return str(commit.commit_url)


def _refused(repo: str) -> PublishError:
    return PublishError(f"The Hub refused {repo}. It must be OWNER/NAME. For a token that may write there, {LOG_IN}.")

"""A dataset repo on the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, errors, get_token

from cefrflow.errors import LOG_IN, PublishError
from cefrflow.hub_client import Outpaced, hub_api
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.manifest import CARD, DATA_PATTERN, MANIFEST, Manifest, read_manifest


class HubRepo(Destination):
    def __init__(self, repo: str) -> None:
        self.name, self._api = repo, hub_api()

    def head(self) -> Head:
        if not get_token():
            raise PublishError(f"Publishing to {self.name} needs a token with write access: {LOG_IN}.")
        with self._explained():
            try:
                info = self._api.dataset_info(self.name)
            except errors.RepositoryNotFoundError:
                self._api.whoami()  # to a wrong token, every private repo is missing
                return Head()
        paths = frozenset(file.rfilename for file in info.siblings or ())
        manifest = None
        if MANIFEST in paths:
            with TemporaryDirectory() as scratch:
                manifest = read_manifest(self.download(Head(info.sha), MANIFEST, Path(scratch)).read_bytes(), self.name)
        return Head(info.sha, manifest, paths, public=not info.private)

    def link(self, head: Head) -> str:
        return f"{self._api.endpoint}/datasets/{self.name}/commit/{head.revision}"

    def download(self, head: Head, path: str, folder: Path) -> Path:
        with self._explained():
            saved = self._api.hf_hub_download(
                self.name, path, repo_type="dataset", revision=head.revision, local_dir=folder
            )
        return Path(str(saved))

    def data_files(self, manifest: Manifest) -> str:
        return DATA_PATTERN  # a list would cost each reader a request for every file

    def commit(self, parent: Head, add: dict[str, Path], delete: list[str], message: str) -> str:
        with self._explained():
            if parent.revision is None:
                self._api.create_repo(self.name, repo_type="dataset", private=True, exist_ok=True)
                parent = self.head()
                if parent.public or parent.paths & {CARD, MANIFEST}:
                    raise Outpaced
            operations: list[CommitOperationAdd | CommitOperationDelete] = [
                *(CommitOperationAdd(path, file) for path, file in add.items()),
                *(CommitOperationDelete(path) for path in delete),
            ]
            commit = self._api.create_commit(
                self.name, operations, commit_message=message, repo_type="dataset", parent_commit=parent.revision
            )
        return commit.commit_url

    def check_write_access(self, head: Head) -> None:
        with self._explained():
            if head.revision:
                self._api.auth_check(self.name, repo_type="dataset", write=True)
                return
            user = self._api.whoami()
        owners = {user["name"].lower(), *(org["name"].lower() for org in user.get("orgs", []))}
        reads_only = user.get("auth", {}).get("accessToken", {}).get("role") == "read"
        if reads_only or self.name.partition("/")[0].lower() not in owners:
            raise self._refused("it cannot create that repo")

    def squash_history(self) -> None:
        with self._explained():
            self._api.super_squash_history(self.name, repo_type="dataset", commit_message="Squash after an erasure")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except errors.HfHubHTTPError as error:
            if error.response.status_code in (401, 403):
                raise self._refused(error.server_message or str(error.response.status_code)) from error
            raise

    def _refused(self, why: str) -> PublishError:
        return PublishError(
            f"The Hub refused this token for {self.name} ({why}). Get one with write access, then {LOG_IN}."
        )

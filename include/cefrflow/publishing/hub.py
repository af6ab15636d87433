"""A dataset repo on the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, RepoFile, errors, get_token
from huggingface_hub.utils import disable_progress_bars

from cefrflow.errors import LOG_IN, PublishError
from cefrflow.hub.client import Outpaced, hub_api
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.manifest import CARD, MANIFEST, DataFile, data_folder, read_manifest


class HubRepo(Destination):
    """Its main branch, or that of one `release`."""

    def __init__(self, repo: str, pipeline: str, release: str | None = None) -> None:
        self.repo, self.release, self._pipeline, self._api = repo, release, pipeline, hub_api()
        self.name = f"{repo}@{release}" if release else repo

    def at(self, release: str) -> "HubRepo":
        return HubRepo(self.repo, self._pipeline, release)

    def start_at(self, commit: str) -> None:
        """Makes the release's branch."""
        with self._explained():
            self._api.create_branch(
                self.repo, branch=str(self.release), revision=commit, repo_type="dataset", exist_ok=True
            )

    def look(self) -> Head:
        if not get_token():
            raise PublishError(f"Publishing to {self.name} needs a token with write access: {LOG_IN}.")
        with self._explained():
            try:
                info = self._api.dataset_info(self.repo, revision=self.release)
            except errors.RepositoryNotFoundError:
                self._api.whoami()  # to a wrong token, every private repo is missing
                return Head()
            except errors.RevisionNotFoundError:
                return Head()
        paths = frozenset(self.files_at(str(info.sha)))
        manifest = None
        if MANIFEST in paths:
            with TemporaryDirectory() as scratch:
                manifest = read_manifest(self.download(Head(info.sha), MANIFEST, Path(scratch)).read_bytes(), self.name)
        return Head(info.sha, manifest, paths, public=not info.private, stored_bytes=info.used_storage)

    def link(self, head: Head) -> str:
        return f"{self._api.endpoint}/datasets/{self.repo}/commit/{head.revision}"

    def download(self, head: Head, path: str, folder: Path) -> Path:
        with self._explained():
            saved = self._api.hf_hub_download(
                self.repo, path, repo_type="dataset", revision=head.revision, local_dir=folder
            )
        return Path(str(saved))

    def data_files(self, config: str, files: list[DataFile]) -> str:
        """A list would cost each reader a request for every file."""
        return f"{data_folder(config)}/*/{files[0].stem}-*.parquet"

    def commit(self, parent: Head, add: dict[str, Path], delete: list[str], message: str) -> str:
        with self._explained():
            if parent.revision is None:
                self._api.create_repo(self.repo, repo_type="dataset", private=True, exist_ok=True)
                parent = self.head()
                if parent.public or parent.paths & {CARD, MANIFEST}:
                    raise Outpaced
            # The Hub gives a commit 60 s, so the data goes first, and the commit only names it.
            additions = [CommitOperationAdd(path, file) for path, file in add.items()]
            self._api.preupload_lfs_files(self.repo, additions, repo_type="dataset", revision=self.release)
            operations: list[CommitOperationAdd | CommitOperationDelete] = [
                *additions,
                *map(CommitOperationDelete, delete),
            ]
            commit = self._api.create_commit(
                self.repo,
                operations,
                commit_message=message,
                repo_type="dataset",
                revision=self.release,
                parent_commit=parent.revision,
            )
        return commit.commit_url

    def check_write_access(self, head: Head) -> None:
        with self._explained():
            if head.revision:
                self._api.auth_check(self.repo, repo_type="dataset", write=True)
                return
            user = self._api.whoami()
        owners = {user["name"].lower(), *(org["name"].lower() for org in user.get("orgs", []))}
        reads_only = user.get("auth", {}).get("accessToken", {}).get("role") == "read"
        if reads_only or self.repo.partition("/")[0].lower() not in owners:
            raise self._refused("it cannot create that repo")

    def files_at(self, commit: str) -> dict[str, str]:
        """Each path, with the id of its contents. The list that comes with a repo's info may be cut short."""
        with self._explained():
            tree = self._api.list_repo_tree(self.repo, recursive=True, revision=commit, repo_type="dataset")
            return {entry.path: entry.blob_id for entry in tree if isinstance(entry, RepoFile)}

    def other_refs(self) -> dict[str, str]:
        """The commit of each branch but main, and of each tag, pull request and conversion by the Hub's viewer."""
        with self._explained():
            refs = self._api.list_repo_refs(self.repo, repo_type="dataset", include_pull_requests=True)
        every = (*refs.branches, *refs.tags, *refs.converts, *(refs.pull_requests or ()))
        return {ref.ref: ref.target_commit for ref in every if ref.ref != "refs/heads/main"}

    def ancestry(self, commit: str) -> list[str]:
        with self._explained():
            commits = self._api.list_repo_commits(self.repo, repo_type="dataset", revision=commit)
        return [each.commit_id for each in commits]

    def squash_history(self) -> None:
        """Of this branch alone."""
        with self._explained():
            self._api.super_squash_history(
                self.repo, branch=self.release, repo_type="dataset", commit_message="Squash the history"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with disable_progress_bars():  # it would draw one for each of many small files
                yield
        except (errors.HfHubHTTPError, ConnectionError, RuntimeError) as error:  # the last two are from uploads
            if re.search(r"storage (limit|quota)|quota exceeded", f"{error} {error.__cause__}", re.IGNORECASE):
                raise PublishError(
                    f"The Hub refused the upload to {self.name}, because its owner's storage quota is full. Replaced "
                    f"files count until the history is squashed. `cefrflow squash {self._pipeline}` frees them, which "
                    "the Hub may take a day or two to notice. With publish.shuffle set to false, vectors add far less."
                ) from error
            if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403):
                raise self._refused(error.server_message or str(error.response.status_code)) from error
            raise

    def _refused(self, why: str) -> PublishError:
        return PublishError(
            f"The Hub refused this token for {self.name} ({why}). Get one with write access, then {LOG_IN}."
        )

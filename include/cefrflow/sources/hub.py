"""A dataset on the Hub as one input file, pinned to a commit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from huggingface_hub import DatasetInfo, HfApi, errors

from cefrflow.config.sources import Columns, HubSource
from cefrflow.errors import LOG_IN, ConfigError, InputError
from cefrflow.hub.client import hub_api, with_retries
from cefrflow.sources.formats.parquet import with_class_names
from cefrflow.sources.listing import Contents, Fetched, InputFile
from cefrflow.sources.reader_process import Tables, read_tables
from cefrflow.sources.tables import Table


def hub_dataset(repo: str, source: HubSource) -> InputFile:
    """Resolves the commit first: during an outage `load_dataset` would hand back its cache in silence."""
    api = hub_api()
    try:
        info = with_retries(lambda: api.dataset_info(repo, revision=source.revision))
    except errors.RevisionNotFoundError as error:
        raise ConfigError(f"The dataset {repo} has no revision {source.revision}.") from error
    except errors.HfHubHTTPError as error:
        raise _no_access(repo, error) from error
    name = "/".join(filter(None, (f"hub:{repo}", source.subset, source.split)))

    def fetch(folder: Path) -> Fetched:
        (commit := folder / "commit").write_text(str(info.sha))
        return Fetched(commit, partial(_read, api, info, source, folder))

    return InputFile(name, str(info.sha), fetch)


def _no_access(repo: str, error: errors.HfHubHTTPError) -> ConfigError:
    return ConfigError(
        f"The dataset {repo} cannot be read ({error.response.status_code}). Check its name. "
        f"If it is private or gated, get access and {LOG_IN}."
    )


def _read(api: HfApi, info: DatasetInfo, source: HubSource, folder: Path, columns: Columns) -> Contents:
    """It is downloaded to a folder that goes away, since a cached copy would outlive an erasure."""
    names, classes = _layout(info, source, str(folder))
    parts: dict[str, Tables] = {}
    for name in names:
        download = partial(api.hf_hub_download, info.id, name, repo_type="dataset", revision=info.sha, cache_dir=folder)
        try:
            path = Path(str(with_retries(download))).resolve()
        except errors.HfHubHTTPError as error:
            raise _no_access(info.id, error) from error
        # Our own readers, because load_dataset turns the answers "NA" and "None" into nulls.
        parts[name] = read_tables(name, path, columns, source.encoding, folder)

    def tables() -> Iterator[Table]:
        for name, read in parts.items():
            untyped = name.removesuffix(".gz").endswith((".csv", ".tsv"))
            yield from (replace(with_class_names(table, classes, untyped=untyped), part=name) for table in read)

    stated = info.card_data.get("license") if info.card_data else None
    return Contents(tables, [stated] if isinstance(stated, str) else list(stated or []))


def _layout(info: DatasetInfo, source: HubSource, scratch: str) -> tuple[list[str], dict[str, list[str]]]:
    """The split's files, and the names of each ClassLabel that the card declares."""
    import datasets

    datasets.config.USE_PARQUET_EXPORT = False  # a call to another server, with a 100 s timeout
    try:
        builder = with_retries(
            lambda: datasets.load_dataset_builder(info.id, source.subset, revision=info.sha, cache_dir=scratch)
        )
    except (ValueError, datasets.exceptions.DataFilesNotFoundError, datasets.data_files.EmptyDatasetError) as error:
        raise InputError(f"The dataset's files cannot be found: {error}") from error
    splits = builder.config.data_files
    if source.split not in splits:
        raise InputError(f"There is no split {source.split}. Set `split` to one of {', '.join(splits)}.")
    features = builder.info.features or {}
    classes = {name: kind.names for name, kind in features.items() if isinstance(kind, datasets.ClassLabel)}
    return [url.partition(f"@{info.sha}/")[2] for url in splits[source.split]], classes

import itertools

import huggingface_hub.hf_api
import pytest
from huggingface_hub import constants
from hypothesis import settings

from cefrflow.hub.client import hub_api
from support.hub import LoopbackHub
from support.project import Project

pytest_plugins = ["support.model_fixtures"]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"hub", "bucket", "machine", "vllm"} & set(item.fixturenames):
            item.add_marker("servers")
    # The longest files go first, so that parallel workers finish together.
    slow = {item.path for item in items if item.get_closest_marker("airflow") or item.get_closest_marker("downloads")}
    items.sort(key=lambda item: (item.path not in slow, item.path.parent.name not in ("pipeline", "training")))


@pytest.fixture(autouse=True)
def model_copies(tmp_path, monkeypatch):
    """Where a worker keeps the model folders that it fetched from a store on S3."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets"


@pytest.fixture
def project(tmp_path, prototype):
    return Project(tmp_path / "project", "prototype", prototype)


@pytest.fixture
def vector_project(tmp_path, gemma):
    return Project(tmp_path / "project", "vectors", gemma)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Points this process and its children at a loopback Hub. The client reads its variables once, on import."""
    import datasets

    loopback = LoopbackHub()
    for name, value in loopback.environment(tmp_path / "hf").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(constants, "ENDPOINT", loopback.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", loopback.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf/hub"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hf/token"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", loopback.url)
    monkeypatch.setattr(datasets.config, "HF_ENDPOINT", loopback.url)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)
    hub_api.cache_clear()
    yield loopback
    hub_api.cache_clear()
    loopback.close()


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    """With a fresh cache each time, since `datasets` answers from its cache when loading fails."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    caches = (str(tmp_path / f"datasets-{number}") for number in itertools.count())
    return lambda path, **options: datasets.load_dataset(str(path), split="train", cache_dir=next(caches), **options)

"""docker-compose.yaml as `docker-compose config` reads it, and the .env that `make compose-env` writes."""

import json
import os
from pathlib import Path

import pytest
from cryptography.fernet import Fernet

from cefrflow.config.loading import load_config
from cefrflow.config.sources import PathSource
from support import ROOT
from support.compose import checkout, services

pytestmark = pytest.mark.servers
SERVERS = {"postgres", "redis", "s3", "api-server", "scheduler", "dag-processor", "triggerer"}
SECRETS = [
    "ADMIN_PASSWORD",
    "FERNET_KEY",
    "JWT_SECRET",
    "POSTGRES_PASSWORD",
    "REDIS_PASSWORD",
    "S3_SECRET",
    "SESSION_SECRET",
]


def env_file(folder):
    return dict(line.split("=", 1) for line in (folder / ".env").read_text().splitlines())


def test_shards_go_to_the_cpu_by_default_and_only_to_gpus_by_profile(tmp_path):
    assert services(checkout(tmp_path)).keys() == {*SERVERS, "init", "worker", "cpu-worker"}
    with_gpus = services(tmp_path, "--profile", "gpu", CEFRFLOW_GPUS="3")
    assert with_gpus.keys() == {*SERVERS, "init", "worker", "gpu-worker"}
    worker = with_gpus["gpu-worker"]
    assert "--queues gpu --concurrency 3" in " ".join(worker["command"])
    assert worker["deploy"]["resources"]["reservations"]["devices"][0]["count"] == 3
    assert worker["environment"]["CEFRFLOW_DEVICE"] == "cuda"
    assert "pools set gpu 3 " in with_gpus["init"]["command"][-1]


def test_ports_are_on_loopback_and_whatever_keeps_running_is_checked(tmp_path):
    found = services(checkout(tmp_path), "--profile", "*")
    assert {port["host_ip"] for service in found.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert {name for name, service in found.items() if "healthcheck" not in service} == {"init", "cli"}


def test_no_mount_lies_inside_another_and_the_config_s_link_holds_in_a_container(tmp_path):
    (tmp_path / "deployment").mkdir()
    (tmp_path / "deployment/cefrflow.yaml").touch()  # as Docker leaves it after mounting a file there
    folder, config = (Path(mount["target"]) for mount in services(checkout(tmp_path))["worker"]["volumes"])
    assert not config.is_relative_to(folder)
    assert os.path.normpath(folder / (tmp_path / "deployment/cefrflow.yaml").readlink()) == str(config)


def test_nothing_starts_without_its_secrets(tmp_path):
    checkout(tmp_path)
    for name in SECRETS:
        with pytest.raises(ValueError, match=f"{name}.*make compose-env"):
            services(tmp_path, **{name: ""})


def test_a_worker_holds_only_the_secrets_of_the_queue_and_the_store(tmp_path):
    worker = json.dumps(services(checkout(tmp_path))["cpu-worker"])
    assert {name for name in SECRETS if env_file(tmp_path)[name] in worker} == {"REDIS_PASSWORD", "S3_SECRET"}


def test_secrets_are_generated_once_and_the_user_s_own_lines_stay(tmp_path):
    (tmp_path / ".env").write_text("CEFRFLOW_UID=1234")
    first, other = env_file(checkout(tmp_path)), env_file(checkout(tmp_path / "other"))
    assert len({secrets[name] for secrets in (first, other) for name in SECRETS}) == 2 * len(SECRETS)
    assert Fernet(first["FERNET_KEY"]).encrypt(b"token")
    assert (first["CEFRFLOW_UID"], (tmp_path / ".env").stat().st_mode & 0o777) == ("1234", 0o600)
    assert env_file(checkout(tmp_path)) == first


def test_the_deployment_has_the_standard_pipelines_and_their_inboxes(tmp_path):
    deployment = checkout(tmp_path) / "deployment"
    config, standard = map(load_config, (deployment / "cefrflow.yaml", ROOT / "include/cefrflow/config/standard.yaml"))
    assert (config.pipelines.keys(), config.mistakes) == (standard.pipelines.keys(), {})
    inboxes = {
        source.path
        for pipeline in config.pipelines.values()
        for source in pipeline.sources
        if isinstance(source, PathSource)
    }
    assert inboxes == set(map(str, deployment.glob("inbox/*")))

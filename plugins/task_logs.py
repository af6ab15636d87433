"""Task logs in a bucket, so that the UI shows those of workers on other machines.

Set `[logging] logging_config_class` to this module's LOGGING_CONFIG, and `remote_base_log_folder` to an fsspec URL.
Airflow's own handler for S3 is in its Amazon provider, which would bring a dozen clients that nothing here uses.
"""

import os
from pathlib import Path
from typing import Any

import fsspec
from airflow.config_templates.airflow_local_settings import DEFAULT_LOGGING_CONFIG
from airflow.configuration import conf


class BucketLogs:
    """Airflow's RemoteLogIO. Paths are relative to the log folder, and each try of a task has its own."""

    processors = ()

    def upload(self, path: os.PathLike[str] | str, ti: Any = None) -> None:
        fs, remote = _locate(path)
        fs.put_file(str(Path(conf.get("logging", "base_log_folder"), path)), remote)

    def read(self, relative_path: str, ti: Any = None) -> tuple[list[str], list[str]]:
        fs, remote = _locate(relative_path)
        try:
            return [fs.unstrip_protocol(remote)], [fs.cat_file(remote).decode(errors="replace")]
        except FileNotFoundError:  # the task is running, or its worker was killed
            return [], []


def _locate(path: os.PathLike[str] | str) -> tuple[Any, str]:
    fs, root = fsspec.core.url_to_fs(conf.get("logging", "remote_base_log_folder"))
    return fs, f"{root}/{path}"


LOGGING_CONFIG = DEFAULT_LOGGING_CONFIG
REMOTE_TASK_LOG = BucketLogs()

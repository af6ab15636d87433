"""Task logs in a bucket, so that the UI shows those of workers on other machines.

Set `[logging] logging_config_class` to this module's LOGGING_CONFIG, and `remote_base_log_folder` to an s3:// URL.
Airflow's own handler for S3 is in its Amazon provider, which would bring a dozen clients that nothing here uses.
"""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

import fsspec
from airflow.config_templates.airflow_local_settings import DEFAULT_LOGGING_CONFIG
from airflow.configuration import conf


class BucketLogs:
    """Airflow's RemoteLogIO. Paths are relative to the log folder, and each try of a task has its own."""

    processors = ()

    def upload(self, path: os.PathLike[str] | str, ti: Any = None) -> None:
        """Not by s3fs. A worker forks each task from this process, and a task that drops its copy of an
        asynchronous client takes our sockets out of the event loop. The next upload would then wait for ever.
        """
        from botocore.session import Session

        bucket, _, key = _remote(path).removeprefix("s3://").partition("/")
        with (
            Path(conf.get("logging", "base_log_folder"), path).open("rb") as log,
            closing(Session().create_client("s3")) as client,
        ):
            client.put_object(Bucket=bucket, Key=key, Body=log)

    def read(self, relative_path: str, ti: Any = None) -> tuple[list[str], list[str]]:
        fs, remote = fsspec.core.url_to_fs(_remote(relative_path))
        try:
            return [fs.unstrip_protocol(remote)], [fs.cat_file(remote).decode(errors="replace")]
        except FileNotFoundError:  # the task is running, or its worker was killed
            return [], []


def _remote(path: os.PathLike[str] | str) -> str:
    return f"{conf.get('logging', 'remote_base_log_folder').rstrip('/')}/{path}"


LOGGING_CONFIG = DEFAULT_LOGGING_CONFIG
REMOTE_TASK_LOG = BucketLogs()

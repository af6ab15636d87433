"""`cefrflow up`. Airflow's own `standalone` opens log servers on every interface, so the parts are started singly."""

import json
import math
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from urllib.request import ProxyHandler, build_opener

from filelock import FileLock, Timeout

from cefrflow.errors import CefrflowError
from cefrflow.runner.home import AIRFLOW, GPU_POOL, Home, gpu_slots

# No task is deferred, but with no triggerer Airflow's home page has a red badge.
_PARTS = {"api-server": [], "dag-processor": [], "triggerer": ["--skip-serve-logs"], "scheduler": ["--skip-serve-logs"]}
_START_SECONDS = 180
_STOP_SECONDS = 20
_STEADY_SECONDS = 60


def serve(home: Home, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Returns on Ctrl-C or SIGTERM, and raises if a part does not start, or keeps stopping."""
    home.prepare()
    url = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
    environment = {"AIRFLOW__CORE__AUTH_MANAGER": "cefrflow.plugins.accounts.LiveAccounts"} | home.environment()
    environment |= {
        "AIRFLOW__API__HOST": host,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
    }
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        try:
            stack.enter_context(FileLock(home.folder / "up.lock", timeout=0))
            socket.create_server((host, port)).close()
        except Timeout:
            raise CefrflowError(f"`cefrflow up` is running already for {home.config}.") from None
        except OSError as error:
            raise CefrflowError(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port.") from None
        home.airflow("pools", "set", GPU_POOL, str(gpu_slots()), "One slot for each GPU")
        parts: dict[str, subprocess.Popen[bytes]] = {}
        stack.callback(_stop, parts)
        deadline = time.monotonic() + _START_SECONDS
        # The scheduler starts tasks at once, and one fails if the API server does not answer yet.
        *first, last = _PARTS
        for names, checked in ((first, ["metadatabase"]), ([last], ["dag_processor", "triggerer", "scheduler"])):
            parts |= {name: _start(name, home, environment) for name in names}
            while not _is_healthy(url, checked):
                _require_running(home, parts)
                if time.monotonic() > deadline:
                    raise CefrflowError(f"Airflow did not start in {_START_SECONDS} s. Its logs are in {home.logs}.")
        on_ready(url)
        _keep_running(home, environment, parts)


def _start(name: str, home: Home, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    with (home.logs / f"{name}.log").open("ab") as log:
        command = [*AIRFLOW, name, *_PARTS[name]]
        return subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )


def _keep_running(home: Home, environment: dict[str, str], parts: dict[str, subprocess.Popen[bytes]]) -> None:
    """SQLite has no row locks, so now and then the scheduler dies of a change that the UI has just made."""
    restarted: dict[str, float] = {}
    while True:
        time.sleep(0.5)
        for name in [name for name, part in parts.items() if part.poll() is not None]:
            if time.monotonic() < restarted.get(name, -math.inf) + _STEADY_SECONDS:
                _require_running(home, parts)
            _stop({name: parts[name]})  # for the processes that it left
            parts[name], restarted[name] = _start(name, home, environment), time.monotonic()


def _require_running(home: Home, parts: dict[str, subprocess.Popen[bytes]]) -> None:
    time.sleep(0.5)
    for name, part in parts.items():
        if part.poll() is not None:
            raise CefrflowError(f"Airflow's {name} stopped. See {home.logs / name}.log.")


def _is_healthy(url: str, checked: list[str]) -> bool:
    try:
        with build_opener(ProxyHandler({})).open(f"{url}/api/v2/monitor/health", timeout=5) as response:
            health = json.load(response)
    except OSError:
        return False
    return all(health[part]["status"] == "healthy" for part in checked)


def _stop(parts: dict[str, subprocess.Popen[bytes]]) -> None:
    """The API server goes last, since tasks report to it as they end."""
    for part in reversed(parts.values()):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(part.pid, signal.SIGTERM)
            part.wait(_STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(part.pid, signal.SIGKILL)

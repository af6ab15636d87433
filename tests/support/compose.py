"""Runs the services of docker-compose.yaml as plain processes, from their own commands, settings and health checks.

Only what a container would supply is replaced: a mount becomes a folder, and every address becomes 127.0.0.1.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from support import ROOT
from support.programs import require
from support.waiting import free_port, wait_for

_HOST = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}


def checkout(folder):
    """What a user has after `make compose-env`."""
    require("docker-compose", "make", "openssl")
    (folder / "include").mkdir(parents=True, exist_ok=True)
    for name in ("Makefile", "docker-compose.yaml", "include/cefrflow.yaml"):
        shutil.copy(ROOT / name, folder / name)
    subprocess.run(["make", "compose-env"], cwd=folder, env=_HOST, check=True, capture_output=True)
    return folder


def services(folder, *options, **variables):
    command = ["docker-compose", *options, "config", "--format", "json"]
    done = subprocess.run(command, cwd=folder, env=_HOST | variables, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return json.loads(done.stdout.replace("$$", "$"))["services"]


class Machine:
    """One checkout and the services started from it. `settings` are added to each service's own."""

    def __init__(self, folder, variables, settings):
        self.folder, self.deployment, self.config = folder, folder / "deployment", folder / "include/cefrflow.yaml"
        self.services = services(folder, "--profile", "*", **variables)
        self.started, self._s3_ports = {}, []
        self._settings, self._postgres_port = settings, free_port()
        # Not under `folder`, which PostgreSQL's user may not enter.
        self._containers = Path(tempfile.mkdtemp(prefix="cefrflow-containers-"))
        self._containers.chmod(0o755)

    def environment(self, name):
        service = self.services[name]
        image = dict(re.findall(r"(\w+)=(\S+)", (ROOT / "Dockerfile").read_text())) if "build" in service else {}
        given = {key: self._translate(name, value) for key, value in (image | service["environment"]).items() if value}
        container = {"TMPDIR": str(self._disk(name)), "HOSTNAME": f"{self.folder.name}-{name}"}
        return _HOST | container | {"PGPORT": str(self._postgres_port)} | given | self._settings

    def start(self, *names):
        for name in names:
            command, user = self._command(name), None
            if name == "postgres":
                command, user = self._initialize_postgres()
            with (self.folder / f"{name}.log").open("ab") as log:
                self.started[name] = subprocess.Popen(
                    command,
                    cwd=self._disk(name),
                    env=self.environment(name),
                    user=user,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )

    def run(self, name, *arguments):
        command, environment = [*self._command(name), *arguments], self.environment(name)
        done = subprocess.run(command, cwd=self.deployment, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def wait_until_healthy(self, *names):
        for name in names:
            wait_for(lambda name=name: self._is_healthy(name), pause=0.5)

    def processes(self, name):
        with suppress(psutil.NoSuchProcess):
            first = psutil.Process(self.started[name].pid)
            return [first, *first.children(recursive=True)]
        return []

    def kill(self, name):
        """As a power cut would."""
        for process in self.processes(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.started.pop(name).wait()

    def close(self):
        for name in reversed(list(self.started)):
            if name == "postgres":  # killing it would leave its shared memory behind
                self.started[name].send_signal(signal.SIGINT)
                self.started.pop(name).wait()
            else:
                self.kill(name)
        for port in self._s3_ports:  # SeaweedFS ignores TMPDIR
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()
        shutil.rmtree(self._containers, ignore_errors=True)

    def _disk(self, name):
        (self._containers / name).mkdir(exist_ok=True)
        return self._containers / name

    def _translate(self, name, text):
        text = text.replace("0.0.0.0", "127.0.0.1").replace("@postgres:5432", f"@postgres:{self._postgres_port}")
        text = re.sub(rf"(?<=[@/])({'|'.join(self.services)})(?=:\d)", "127.0.0.1", text)
        places = {"/deployment": self.deployment, "/tmp": self._disk(name), "/data": self._disk(name)}
        return re.sub(r"(?<![^=])/\w+", lambda found: str(places.get(found[0], found[0])), text)

    def _command(self, name):
        service = self.services[name]
        command = [self._translate(name, word) for key in ("entrypoint", "command") for word in service.get(key) or []]
        if name == "s3":  # a container has these ports to itself
            inner = ("master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port")
            ports = {option: free_port() for option in (*inner, "filer.port.grpc", "s3.port.grpc")}
            command += [f"-{option}={port}" for option, port in ports.items()]
            self._s3_ports = [*ports.values(), service["ports"][0]["target"]]
        if "--queues" in command:  # and a host name
            command += ["--celery-hostname", self.environment(name)["HOSTNAME"]]
        return command

    def _is_healthy(self, name):
        assert self.started[name].poll() is None, (self.folder / f"{name}.log").read_text()[-3000:]
        kind, *check = self.services[name]["healthcheck"]["test"]
        environment = self.environment(name)
        return not subprocess.run(check, shell=kind == "CMD-SHELL", env=environment, capture_output=True).returncode

    def _initialize_postgres(self):
        """What the image does before it starts the server, which refuses to run as root."""
        given, disk = self.services["postgres"]["environment"], self._disk("postgres")
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(disk, user)
        (disk / "password").write_text(given["POSTGRES_PASSWORD"])
        options = {"cwd": disk, "user": user, "check": True, "capture_output": True}
        account = ["--username", given["POSTGRES_USER"], "--pwfile", "password", "--auth", "scram-sha-256"]
        subprocess.run(["initdb", "-D", "data", "--encoding", "UTF8", "--no-locale", "--no-sync", *account], **options)
        create = f"create database {given['POSTGRES_USER']}".encode()
        subprocess.run(["postgres", "--single", "-D", "data", "postgres"], input=create, **options)
        return ["postgres", "-D", "data", "-h", "127.0.0.1", "-k", str(disk)], user

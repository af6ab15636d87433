"""Waiting for servers."""

import random
import socket
import time
from contextlib import suppress

# Below the range that outgoing connections take theirs from, so a port stays free while its server starts.
_PORTS = iter(random.SystemRandom().sample(range(10_000, 20_000), 10_000))


def free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def wait_for(condition, seconds=300, pause=1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return found

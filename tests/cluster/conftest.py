from contextlib import ExitStack, closing

import pytest

from support.compose import Machine, checkout
from support.waiting import free_port


@pytest.fixture
def variables():
    """What a user would put in .env."""
    return {name: str(free_port()) for name in ("CEFRFLOW_PORT", "CEFRFLOW_REDIS_PORT", "CEFRFLOW_S3_PORT")}


@pytest.fixture
def machine(tmp_path, variables):
    """Makes machines that have their secrets in common, and nothing else. The first is the main one."""
    with ExitStack() as stack:

        def make(name, settings=None, **own_variables):
            folder = checkout(tmp_path / name)
            (folder / ".env").write_text((tmp_path / "main/.env").read_text())
            return stack.enter_context(closing(Machine(folder, variables | own_variables, settings or {})))

        yield make

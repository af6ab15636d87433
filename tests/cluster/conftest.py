import re
from contextlib import ExitStack, closing

import pytest

from support.compose import Machine, checkout
from support.project import write
from support.waiting import free_port


@pytest.fixture
def variables():
    """What a user would put in .env."""
    return {name: str(free_port()) for name in ("CEFRFLOW_PORT", "CEFRFLOW_REDIS_PORT", "CEFRFLOW_S3_PORT")}


@pytest.fixture
def machine(tmp_path, variables):
    """Makes machines that have two secrets in common, and nothing else. Make "main" first."""
    with ExitStack() as stack:

        def make(name, settings=None, **own_variables):
            if name != "main":
                shared = re.findall(r"(?m)^(?:REDIS_PASSWORD|S3_SECRET)=.*", (tmp_path / "main/.env").read_text())
                write(tmp_path / name / ".env", "\n".join(shared))
            folder = checkout(tmp_path / name)
            return stack.enter_context(closing(Machine(folder, variables | own_variables, settings or {})))

        yield make

"""Programs that tests need and pip cannot install."""

import os
import shutil

import pytest


def require(*programs):
    """Skips without them, or in CI fails."""
    if missing := [program for program in programs if not shutil.which(program)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"needs {', '.join(missing)} on PATH. For the servers, run `micromamba create -p DIR -c conda-forge "
            "postgresql redis-server seaweedfs docker-compose`, and add DIR/bin to PATH. "
            "Others come from your system's packages"
        )

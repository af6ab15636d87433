import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import programs

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser():
    programs.require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())

"""Headless Chromium, driven by Playwright, which can resolve no name but those of localhost."""

import pytest

from support import PATIENCE, machine

ARGUMENTS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE *.localhost, "
    "EXCLUDE 127.0.0.1, EXCLUDE ::1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
]


# Not for the session: while Playwright runs, this thread can have no other asyncio loop.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from playwright.sync_api import sync_playwright

    program = machine.need("chromium")
    env = {"HOME": str(tmp_path_factory.mktemp("browser")), "PATH": machine.SYSTEM_PATH}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=ARGUMENTS, env=env)


@pytest.fixture
def page(browser):
    """A tab with cookies and storage of its own."""
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context.new_page()

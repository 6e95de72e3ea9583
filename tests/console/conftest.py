import shutil
import threading
from contextlib import ExitStack

import httpx
import pytest

from stenope.console.server import ConsoleServer
from tests.console.client import Console

OFFLINE_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture
def serve(tmp_path):
    """Start a rig file's console on a free port, and end it with the test."""

    def start(rig):
        server = ConsoleServer(rig, tmp_path / "session")
        thread = threading.Thread(target=server.serve_until_stopped)
        thread.start()
        running.callback(thread.join)
        running.callback(setattr, server, "should_exit", True)
        client = httpx.Client(base_url=server.guard.url, trust_env=False, timeout=60)
        console = Console(server, running.enter_context(client))
        console.finished("connect")
        return console

    with ExitStack() as running:
        yield start


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on the PATH: the console's page is not tested")
    with playwright.sync_playwright() as driver:
        # The first test shot on a machine waits for the compiler.
        playwright.expect.set_options(timeout=240_000)
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE_CHROMIUM)


@pytest.fixture
def page(browser, serve):
    """A laptop's window, in which no script fails and nothing is asked of another server."""
    context = browser.new_context(viewport={"width": 1366, "height": 700})
    page, faults = context.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request", lambda r: r.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(r)
    )
    yield page
    context.close()
    assert faults == []

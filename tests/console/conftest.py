import shutil
import threading
from contextlib import ExitStack

import httpx
import pytest

from stenope.console.server import ConsoleServer
from stenope.formats.session.writer import TakeWriter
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
    """Start a rig file's console on a free port, and end it with the test.

    With ``instead_of``, that console ends first, as at a restart.
    """

    def start(rig, instead_of=None):
        if instead_of:
            instead_of.running.close()
        own = running.enter_context(ExitStack())
        server = ConsoleServer(rig, tmp_path / "session")
        thread = threading.Thread(target=server.serve_until_stopped)
        thread.start()
        own.callback(thread.join)
        own.callback(setattr, server, "should_exit", True)
        client = httpx.Client(base_url=server.guard.url, trust_env=False, timeout=60)
        console = Console(server, own.enter_context(client), own)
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
        playwright.expect.set_options(timeout=30_000)
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE_CHROMIUM)


@pytest.fixture
def page(browser, serve):
    """A laptop's window, in which no script fails and nothing is asked of another server."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []
    context.set_default_timeout(30_000)
    context.on("weberror", lambda error: faults.append(error.error))
    local = ("http://127.0.0.1:", "data:", "file:")
    context.on("request", lambda r: r.url.startswith(local) or faults.append(r))
    yield context.new_page()
    context.close()
    assert faults == []


@pytest.fixture
def disk_is_free(serve, monkeypatch):
    """An event before which no take can end, however slow the test is to look at it."""
    free, write = threading.Event(), TakeWriter.write
    monkeypatch.setattr(TakeWriter, "write", lambda *given: free.wait() and write(*given))
    yield free
    free.set()

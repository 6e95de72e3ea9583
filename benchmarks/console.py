"""The console's preview, test shot and viewer, and the demo."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import httpx
import numpy as np

from benchmarks.harness import Bench, Skipped, Table, benchmark
from stenope.formats.footage import open_footage
from stenope.report.pictures import Display

_ARRAY = Path(__file__).parents[1] / "configs" / "sim-array.yaml"
_CROPS_PX = [(96, 56, 128, 128), (0, 0, 128, 128), (192, 112, 128, 128), (40, 100, 128, 128)]
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_COUNT_PICTURES = """async (ms) => {
  let count = 0;
  document.querySelector("#sheet img").addEventListener("load", () => count++);
  await new Promise((resolve) => setTimeout(resolve, ms));
  return count;
}"""
_CHANGE_CAMERAS = """async () => {
  const viewer = document.querySelector("#viewer");
  const select = viewer.querySelector("select");
  const times = [];
  for (const { value } of select.options) {
    const started = performance.now();
    select.value = value;
    select.dispatchEvent(new Event("change"));
    do await new Promise(requestAnimationFrame);
    while (!viewer.dataset.shows.startsWith(`${value}|`));
    times.push(performance.now() - started);
  }
  return times;
}"""


@contextmanager
def _console(bench: Bench) -> Iterator[httpx.Client]:
    """Run the console of 25 simulated cameras as a process of its own."""
    command = [sys.executable, "-m", "stenope", "console", _ARRAY, "--no-browser"]
    with subprocess.Popen(command, cwd=bench.folder(), stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                _wait(client)
                yield client
        finally:
            server.terminate()


@contextmanager
def _page() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        raise Skipped("it needs chromium on the PATH")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=_OFFLINE)
        yield browser.new_page(viewport={"width": 1280, "height": 800})


def _wait(client: httpx.Client) -> None:
    while (job := client.get("api/state").json()["jobs"][-1])["outcome"] == "running":
        time.sleep(0.05)
    if job["outcome"] != "done":
        raise RuntimeError(job["message"])


@benchmark
def preview(bench: Bench) -> Table:
    """New pictures a second that Chromium shows of 25 simulated cameras."""
    seconds = 1 if bench.quick else 8
    with _page() as page, _console(bench) as client:
        page.goto(f"{client.base_url}#aim-and-focus")
        page.locator("#sheet").wait_for()
        rate_hz = page.evaluate(_COUNT_PICTURES, 1000 * seconds) / seconds
        dropped = client.get("api/state").json()["sync"]["dropped"]
    return Table(
        ["Cameras", "Sets shown a second", "Frames dropped"],
        [["25 of 320×240 RGB", f"{rate_hz:.1f}", dropped]],
    )


@benchmark
def shot(bench: Bench) -> Table:
    """Seconds from asking for a 128×128 test shot of 25 views to having its pictures."""
    # The first console leaves the compiled kernels on disk, as any earlier run would have.
    for _ in range(1 if bench.quick else 2):
        with _console(bench) as client:
            client.post("api/record", json={"purpose": "scene", "frames": 1}).raise_for_status()
            _wait(client)
            seconds = [_shot_s(client, crop_px) for crop_px in _CROPS_PX]
    rows = [["The console's first", seconds[0]], ["Slowest of three more", max(seconds[1:])]]
    return Table(["128×128 test shot, uncalibrated", "Seconds"], rows)


def _shot_s(client: httpx.Client, crop_px: tuple[int, ...]) -> float:
    started_s = time.perf_counter()
    form = {"take": "scene", "view": "cam12", "crop_px": crop_px}
    number = client.post("api/shot", json=form).raise_for_status().json()["number"]
    _wait(client)
    query = {"shot": number, "view": "cam12", "instant": "", "layer": "Denoised"}
    client.get("api/viewer/pictures", params=query).raise_for_status()
    return time.perf_counter() - started_s


@benchmark
def viewer(bench: Bench) -> Table:
    """Seconds from choosing another camera of a result to its pictures being drawn."""
    frames = 1 if bench.quick else 10
    with _page() as page, _console(bench) as client:
        for path, form in (
            ("record", {"purpose": "scene", "frames": frames}),
            ("run", {"take": "scene"}),
        ):
            client.post(f"api/{path}", json=form).raise_for_status()
            _wait(client)
        page.goto(f"{client.base_url}#full-run")
        page.locator("#viewer[data-shows]").wait_for()
        seconds = np.array(page.evaluate(_CHANGE_CAMERAS)) / 1000
    return Table(
        ["Result", "Median, s", "Slowest, s"],
        [
            [
                f"25 views of 320×240 RGB, {frames} instants",
                f"{np.median(seconds):.2f}",
                f"{seconds.max():.2f}",
            ]
        ],
    )


@benchmark
def demo(bench: Bench) -> Table:
    """The demo with nothing compiled, and again. It also makes the README's picture."""
    folder = bench.folder()
    fresh = {} if bench.quick else {"NUMBA_CACHE_DIR": str(bench.folder())}
    names = ["Later"] if bench.quick else ["First, with compiling", "Later"]
    with mock.patch.dict(os.environ, fresh):
        runs = {name: bench.stenope("demo", folder) for name in names}
    reports = len(list(folder.rglob("*.html"))) - 1
    disk_mb = round(sum(path.stat().st_size for path in folder.rglob("*")) / 2**20)
    return Table(
        ["Run", "Seconds", "Memory, MB", "Disk, MB", "Reports"],
        [[name, round(r.seconds), round(r.peak_mb), disk_mb, reports] for name, r in runs.items()],
        files={"demo.jpg": before_and_after(folder)},
    )


def before_and_after(folder: Path, view: str = "cam05") -> bytes:
    """Return a JPEG of one of the demo's views as recorded and as denoised, on one scale."""
    sources = (folder / "session" / "takes" / "scene", folder / "denoised")
    before, after = (open_footage(source).frames_of(view)[0].read() for source in sources)
    display = Display.fit(after)
    gap = np.full((len(after), 3, 3), 255, np.uint8)
    both = np.hstack([display.show(before), gap, display.show(after)])[..., ::-1]
    both = cv2.resize(both, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    return cv2.imencode(".jpg", both, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()

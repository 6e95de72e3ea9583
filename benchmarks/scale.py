"""Large pictures, long takes and several workers."""

import math
import os
import shutil
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

from benchmarks.harness import Bench, Run, Table, benchmark
from benchmarks.scenes import Scene, load_scene, psnr
from stenope.formats.images import read_image, write_tiff
from stenope.jit.compiled import THREADS_VARIABLE
from stenope.simulation.rigs import render_grid
from stenope.workflows.add_noise import with_noise

_TAU2 = 50.0**2
_TOLD = ("--tau2", _TAU2, "--json")


def _enlarged(scene: Scene, view: int, size_px: tuple[int, int]) -> np.ndarray:
    grey = cv2.cvtColor(scene.images[view], cv2.COLOR_RGB2GRAY).astype(np.float32)
    return cv2.resize(grey, size_px, interpolation=cv2.INTER_CUBIC).clip(0, 255)[..., None]


@benchmark
def full_size(bench: Bench) -> Table:
    """25 grey views of 5 megapixels in 4 GB, beside a tenth of the pixels."""
    scene, rng, rows = load_scene(bench, "chess"), np.random.default_rng(0), []
    for size_px in [(96, 64), (192, 128)] if bench.quick else [(936, 535), (2960, 1691)]:
        with bench.passing_folder() as work:
            for view, name in enumerate(scene.names):
                noisy = with_noise(_enlarged(scene, view, size_px), rng, tau2=_TAU2)
                write_tiff(work / f"in/{name}.tiff", noisy)
            run = bench.stenope(
                "denoise", work / "in", "-o", work / "out", *_TOLD, "--memory", "4GB"
            )
            scores_db = [
                psnr(read_image(work / f"out/views/{name}.tiff"), _enlarged(scene, view, size_px))
                for view, name in enumerate(scene.names)
            ]
        pixel_us = 1e6 * run.seconds / (len(scene.names) * math.prod(size_px))
        size = "{}×{}".format(*size_px)
        figures = [run.seconds, f"{pixel_us:.3f}", round(run.peak_mb), np.mean(scores_db)]
        rows.append([size, run.json["tiles"], *figures])
    header = ["25 grey views of", "Tiles", "Seconds", "µs a pixel", "Peak, MB", "Mean PSNR, dB"]
    return Table(header, rows)


@benchmark
def budget(bench: Bench) -> Table:
    """Peak memory under a budget of 2 GB, from one large view to many small ones."""
    scene, rng, rows = load_scene(bench, "chess"), np.random.default_rng(0), []
    for count, size_px in [(1, (4400, 3000)), (2, (3200, 2100)), (25, (930, 530))]:
        size_px = (96, 64) if bench.quick else size_px
        with bench.passing_folder() as work:
            for name, image in zip(scene.names[:count], scene.images, strict=False):
                large = cv2.resize(image.astype(np.float32), size_px, interpolation=cv2.INTER_CUBIC)
                write_tiff(work / f"in/{name}.tiff", with_noise(large, rng, tau2=_TAU2))
            runs = []
            for threads in ("2", "16"):
                with mock.patch.dict(os.environ, {THREADS_VARIABLE: threads}):
                    options = ("-o", work / threads, *_TOLD, "--memory", "2GB")
                    runs.append(bench.stenope("denoise", work / "in", *options))
        size = "{} of {}×{}".format(count, *size_px)
        rows.append([size, runs[0].json["tiles"], *(round(run.peak_mb) for run in runs)])
    return Table(["Colour views", "Tiles", "Peak with 2 threads, MB", "With 16"], rows)


@benchmark
def seams(bench: Bench) -> Table:
    """One tile against 3×3 or more: scores, and the steps across the cuts."""
    rows = []
    for name in ("toys", "tarot"):
        scene = load_scene(bench, name)
        height, centre = scene.images.shape[1], len(scene.names) // 2
        with bench.passing_folder() as work:
            source = scene.noisy(sigma=_TAU2**0.5).write(work / "in")
            bench.stenope("denoise", source, "-o", work / "one", *_TOLD)
            run = bench.stenope(
                "denoise", source, "-o", work / "many", *_TOLD, "--tile-size", height // 3
            )
            scores_db, steps = [], []
            for views in (work / "one/views", work / "many/views"):
                scores_db.append(scene.score_files(views).mean_db)
                error = read_image(views / f"{scene.names[centre]}.tiff") - scene.images[centre]
                steps.append(np.diff(error, axis=0)[[height // 3 - 1, 2 * height // 3 - 1]].std())
        rows.append([name, run.json["tiles"], *(f"{db:.3f}" for db in scores_db), *steps])
    header = ["Scene", "Tiles", "One tile, dB", "Tiled, dB"]
    return Table([*header, "Error's step at the cuts: one tile", "Tiled"], rows)


def _write_take(folder: Path, instants: int, side: int, size_px: tuple[int, int]) -> Path:
    """A still, rendered take. Its frames are copies, since only their number matters here."""
    rng = np.random.default_rng(0)
    for view in render_grid(side, side, size_px):
        first = folder / view.name / "0.tiff"
        write_tiff(first, with_noise(255 * view.image, rng, tau2=_TAU2))
        for instant in range(1, instants):
            shutil.copyfile(first, first.with_stem(str(instant)))
    return folder


def _first_instants(bench: Bench, take: Path, count: int, *options: object) -> Run:
    with bench.passing_folder() as out:
        return bench.stenope(
            "denoise", take, "-o", out, *_TOLD, "--instants", f":{count}", *options
        )


@benchmark
def long_take(bench: Bench) -> Table:
    """Memory and time for 10 instants and for 100."""
    counts, size_px = ((2, 4), (64, 48)) if bench.quick else ((10, 100), (320, 240))
    take = _write_take(bench.folder(), counts[1], 3, size_px)
    runs = {count: _first_instants(bench, take, count, "--fast") for count in counts}
    rows = [[count, run.seconds, round(run.peak_mb)] for count, run in runs.items()]
    return Table(
        ["Instants of 3×3 colour views, {}×{}".format(*size_px), "Seconds", "Peak, MB"], rows
    )


@benchmark
def workers(bench: Bench) -> Table:
    """One and two one-thread Dask workers."""
    count, side, size_px = (2, 2, (64, 48)) if bench.quick else (16, 5, (320, 240))
    take = _write_take(bench.folder(), count, side, size_px)
    with mock.patch.dict(os.environ, {THREADS_VARIABLE: "1"}):
        tries = [_first_instants(bench, take, count, "--workers", n) for n in (1, 2, 1, 2)]
    seconds = {n: min(run.seconds for run in tries[n - 1 :: 2]) for n in (1, 2)}
    # A pixel's float32 colours are read, and written again with its depth.
    traffic_mb = count * side**2 * math.prod(size_px) * 4 * (3 + 3 + 1) / 1e6
    rows = [
        [n, count, f"{one_s:.1f}", seconds[1] / one_s, round(traffic_mb / one_s)]
        for n, one_s in seconds.items()
    ]
    return Table(["Workers", "Instants", "Seconds", "Speed-up", "Storage traffic, MB/s"], rows)

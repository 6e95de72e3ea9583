"""Denoising through time: quality and cost on real sequences, still takes, and memory."""

from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Run, Table, benchmark
from stenope import psnr, with_noise
from stenope.formats.images import read_image, write_tiff
from stenope.simulation.motion import Motion
from stenope.simulation.rigs import render_grid

Pictures = dict[str, np.ndarray]

# The mean PSNR in dB of V-BM3D and of VNLB, at σ = 25.
_PEERS = {
    "foliage": (29.71, 31.69),
    "calendar": (28.12, 30.34),
    "drive": (28.96, 30.69),
    "terrace": (28.81, 30.32),
}
_ALONE = ("--neighbours", 0)


@benchmark
def quality(bench: Bench) -> Table:
    """Mean PSNR and time on real sequences, with and without the help of other instants."""
    rows = []
    for name, peers_db in list(_PEERS.items())[: 1 if bench.quick else None]:
        clean = _sequence(bench, name)
        noisy, told = _noisy(bench, clean, 25), ("--tau2", 625)
        blind_db, _ = _scores(bench, noisy, clean)
        alone_db, alone = _scores(bench, noisy, clean, *told, *_ALONE)
        helped_db, helped = _scores(bench, noisy, clean, *told)
        means_db = [each.mean() for each in (alone_db, helped_db, blind_db)]
        rows.append([name, *peers_db, *means_db, helped.seconds / alone.seconds])
    header = ["Sequence", "V-BM3D", "VNLB", "Each alone", "Default", "Not told", "Time ratio"]
    return Table(header, rows)


@benchmark
def least_gain(bench: Bench) -> Table:
    """The least that any frame gains from other instants, in weak and in strong noise."""
    takes = {name: _sequence(bench, name) for name in ("foliage", "terrace")}
    foliage, terrace = (list(take.values()) for take in takes.values())
    if not bench.quick:
        takes |= {name: _sequence(bench, name) for name in ("calendar", "drive")}
    takes["foliage cut to terrace"] = {
        f"camera/{instant}": picture for instant, picture in enumerate(foliage[:4] + terrace[:5])
    }
    rows = []
    for name, clean in list(takes.items())[-1 if bench.quick else 0 :]:
        rows.append([name])
        for sigma in (10, 50):
            noisy, told = _noisy(bench, clean, sigma), ("--tau2", sigma**2)
            helped, alone = (_scores(bench, noisy, clean, *told, *how)[0] for how in ((), _ALONE))
            rows[-1].append(f"{(helped - alone).min():+.2f}")
    return Table(["Sequence", "σ = 10", "σ = 50"], rows)


@benchmark
def still(bench: Bench) -> Table:
    """A still take of 2 cameras and 8 instants, against its average denoised."""
    views = render_grid(1, 2, (96, 72) if bench.quick else (512, 384))
    clean = {f"{view.name}/{instant}": 255 * view.image for view in views for instant in range(8)}
    noisy, mean = _noisy(bench, clean, 25), bench.folder()
    rows: list[list[object]] = [
        [f"`--neighbours {n}`", _scores(bench, noisy, clean, "--tau2", 625, "--neighbours", n)[0]]
        for n in (0, 3, 7)
    ]
    for view in views:
        frames = [read_image(path) for path in (noisy / view.name).iterdir()]
        write_tiff(mean / f"{view.name}.tiff", np.mean(frames, axis=0))
    once = {view.name: 255 * view.image for view in views}
    rows.append(["Averaged, then denoised", _scores(bench, mean, once, "--tau2", 625 / 8)[0]])
    return Table(["Method", "PSNR, dB"], [[name, np.mean(scores)] for name, scores in rows])


@benchmark
def memory(bench: Bench) -> Table:
    """Peak memory and time for each instant, in a short and in a long moving take."""
    size_px, motion = (96, 72) if bench.quick else (384, 288), Motion(objects_mm=10)
    cycle = [render_grid(1, 2, size_px, motion=motion, instant=instant) for instant in range(6)]
    cycle += cycle[-2:0:-1]
    rows = []
    for count in (3, 12) if bench.quick else (20, 200):
        shown = ((n, view) for n in range(count) for view in cycle[n % len(cycle)])
        noisy = _noisy(bench, {f"{view.name}/{n:03}": 255 * view.image for n, view in shown}, 25)
        run = bench.stenope("denoise", noisy, "-o", bench.folder(), "--tau2", 625)
        rows.append([count, round(run.peak_mb), run.seconds / count])
    return Table(["Instants", "Peak MB", "Seconds an instant"], rows)


def _sequence(bench: Bench, name: str) -> Pictures:
    paths = sorted(bench.dataset(f"sequences/{name}").glob("*/*.png"))
    return {f"{path.parent.name}/{path.stem}": read_image(path) for path in paths}


def _noisy(bench: Bench, clean: Pictures, sigma: float) -> Path:
    folder, rng = bench.folder(), np.random.default_rng(0)
    for name, picture in clean.items():
        write_tiff(folder / f"{name}.tiff", with_noise(picture, rng, tau2=sigma**2), sync=False)
    return folder


def _scores(bench: Bench, noisy: Path, clean: Pictures, *options: object) -> tuple[np.ndarray, Run]:
    """Each frame's PSNR in dB, and the run that gave them."""
    with bench.passing_folder() as out:
        run = bench.stenope("denoise", noisy, "-o", out, *options)
        results = (read_image(out / f"views/{name}.tiff").clip(0, 255) for name in clean)
        return np.array(
            [psnr(*pair, peak=255) for pair in zip(results, clean.values(), strict=True)]
        ), run

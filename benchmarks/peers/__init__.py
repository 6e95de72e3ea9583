"""The denoisers that Stenope is compared with. Each runs as a process of its own."""

import hashlib
import importlib.util
import math
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Run, Skipped
from benchmarks.scenes import Scores, Shot, psnr
from stenope.formats.files import write_text
from stenope.formats.images import read_image, write_tiff
from stenope.formats.view_names import grid_positions

_HERE = Path(__file__).parent


def require(bench: Bench, *, bm3d: bool = False, vbm3d: bool = False) -> None:
    """Skip the benchmark, before it has spent any time, if a peer that it needs is missing."""
    if bm3d and importlib.util.find_spec("bm3d") is None:
        raise Skipped("it needs BM3D: pip install bm3d")
    if vbm3d and bench.peer_python is None:
        raise Skipped("it needs V-BM3D: give --peer-python, as docs/benchmarks.md describes")


def run_bm3d(bench: Bench, shot: Shot, view: int) -> tuple[float, Run]:
    """Return the PSNR of BM3D on one view alone, with photon noise stabilised."""
    with bench.passing_folder() as work:
        noisy, result = work / "noisy.tiff", work / "result.tiff"
        write_tiff(noisy, shot.images[view])
        noise = shot.noise.tau2, shot.noise.kappa
        run = bench.process(sys.executable, _HERE / "run_bm3d.py", *noise, noisy, result)
        return psnr(read_image(result), shot.scene.images[view]), run


def bm3d_db(bench: Bench, shot: Shot, view: int) -> float:
    """``run_bm3d``'s score, kept in the cache under all that it depends on."""
    key = hashlib.sha256(f"{version('bm3d')} {shot.noise}".encode())
    key.update((_HERE / "run_bm3d.py").read_bytes())
    key.update(shot.images[view].tobytes() + shot.scene.images[view].tobytes())
    path = bench.cache / f"bm3d-{key.hexdigest()[:20]}.txt"
    if not path.exists():
        write_text(path, repr(run_bm3d(bench, shot, view)[0]))
    return float(path.read_text(encoding="utf-8"))


def run_vbm3d(bench: Bench, shot: Shot) -> tuple[Scores, Run]:
    """Score V-BM3D on the views as a film that winds through the grid, row by row."""
    names = shot.scene.names
    sigma = math.sqrt(np.mean(shot.noise.variance(shot.scene.images), dtype=np.float64))
    if not shot.scene.cameras:
        places = dict(zip(names, grid_positions(names), strict=True))
        names = sorted(names, key=lambda name: _along_the_rows(*places[name]))
    with bench.passing_folder() as work:
        source, script = shot.write(work / "in"), _HERE / "run_vbm3d.py"
        frames = [source / f"{name}.tiff" for name in names]
        run = bench.process(bench.peer_python, script, sigma, work, *frames)
        return shot.scene.score_files(work), run


def _along_the_rows(row: float, column: float) -> tuple[float, float]:
    return row, -column if row % 2 else column

"""The depth maps against true ones, and the cloud that is fused from them."""

from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Table, benchmark
from benchmarks.scenes import Shot, load_scene
from stenope import DenoiseSettings, denoise_files, read_cameras
from stenope.formats.images import read_image
from stenope.workflows.export import export_result

_KAPPA = 38
_VIEW = "view_00_02"
_TRUTH_STEP_PX = {"tsukuba": 1.0, "cones": 1 / 16}
_BACKGROUND_LEVELS = (20, 40)


def _denoised(bench: Bench, shot: Shot) -> Path:
    work = bench.folder()
    settings = DenoiseSettings(kappa=_KAPPA, cameras=shot.scene.cameras)
    denoise_files(shot.write(work / "in"), work / "out", settings)
    return work / "out"


@benchmark
def accuracy(bench: Bench) -> Table:
    """The share of pixels whose disparity is over a pixel off."""
    rows = []
    for name, step_px in _TRUTH_STEP_PX.items():
        truth = read_image(bench.dataset(f"depth/{name}_{_VIEW}.pgm"))[..., 0] / 16
        shot = load_scene(bench, name).noisy(kappa=_KAPPA)
        out = _denoised(bench, shot)
        disparity, confidence = (
            read_image(out / kind / f"{_VIEW}.tiff")[..., 0] for kind in ("depth", "confidence")
        )
        top, left = np.subtract(truth.shape, disparity.shape) // 2  # A quick run has the middle.
        truth = truth[top : top + len(disparity), left : left + disparity.shape[1]]
        known = truth > 0
        wrong = ~(np.abs(np.rint(disparity / step_px) * step_px - truth) <= 1)[known]
        surer = confidence[known] >= np.median(confidence[known])
        shares = wrong.mean(), wrong[surer].mean()
        rows.append([name, *(100 * share for share in shares)])
    return Table(["Scene", "Wrong, %", "In the more confident half, %"], rows)


@benchmark
def cloud(bench: Bench) -> Table:
    """Temple's cloud as the middle view sees it, against that view's clean picture."""
    scene = load_scene(bench, "temple")
    scene = scene.select([2, 3, 4]) if bench.quick else scene
    out, middle = bench.folder(), len(scene.names) // 2
    export_result(_denoised(bench, scene.noisy(kappa=_KAPPA)), out, "ply")
    body = (out / "cloud.ply").read_bytes().partition(b"end_header\n")[2]
    points = np.frombuffer(body, [("position", "<f4", 3), ("colour", "u1", 3)])["position"]
    camera, brightness = (
        read_cameras(scene.cameras)[scene.names[middle]],
        scene.images[middle].max(2),
    )
    seen = np.insert(points, 3, 1, axis=1) @ (camera.intrinsics @ camera.cam_from_world[:3]).T
    pixels = np.rint(seen[:, :2] / seen[:, 2:]).astype(int)
    x, y = pixels[((pixels >= 0) & (pixels < brightness.shape[::-1])).all(axis=1)].T
    hit = np.zeros(brightness.shape, bool)
    hit[y, x] = True
    off = [
        100 * (1 - np.sum(brightness[y, x] > level) / len(points)) for level in _BACKGROUND_LEVELS
    ]
    return Table(
        [
            "Points",
            *(f"On pixels up to {level}, %" for level in _BACKGROUND_LEVELS),
            "Object covered, %",
        ],
        [[len(points), *off, 100 * hit[brightness > max(_BACKGROUND_LEVELS)].mean()]],
    )

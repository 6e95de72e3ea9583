"""Time-of-flight: quality on real frames, the truth on the simulated rig, and speed."""

import itertools
import time
from pathlib import Path

import cv2
import numpy as np
import pywt
import tifffile
import yaml

from benchmarks.harness import Bench, Table, benchmark
from benchmarks.tof_scenes import SCENES, Filter, Score, StillScene
from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import planted_range
from stenope.formats.depth_series import DepthInput, open_depth
from stenope.model.depth import DepthFrame
from stenope.tof.denoise import denoise_depth
from stenope.tof.options import METHODS, TofOptions

_RIG = Path(__file__).parents[1] / "configs" / "sim-tof.yaml"
_MOTION = {"objects_mm": 15, "rig_mm": [5, 0, 5], "rig_deg": [0, 0.3, 0]}
_BILATERAL_SIGMAS_M = (0.01, 0.02, 0.04, 0.08, 0.15, 0.25, 0.35, 0.5, 0.7)
_BILATERAL_SIGMAS_PX = (1, 1.5, 2)


def _ours(method: str) -> Filter:
    return lambda frame: denoise_depth(frame, TofOptions(method)).frame.depth_m


def _without_amplitude(frame: DepthFrame) -> np.ndarray:
    return denoise_depth(DepthFrame(frame.depth_m)).frame.depth_m


def _bilateral(sigma_m: float, sigma_px: float) -> Filter:
    return lambda frame: cv2.bilateralFilter(np.nan_to_num(frame.depth_m), 7, sigma_m, sigma_px)


def _shrinkage(frame: DepthFrame) -> np.ndarray:
    """BayesShrink on the depth alone: db4, two levels, one noise level for the frame."""
    holes = np.isnan(frame.depth_m)
    depth_m = cv2.inpaint(np.nan_to_num(frame.depth_m), holes.view(np.uint8), 1, cv2.INPAINT_NS)
    mean, *levels = pywt.wavedec2(depth_m, "db4", level=2)
    variance = (np.median(np.abs(levels[-1][2])) / 0.6745) ** 2

    def shrunk(band: np.ndarray) -> np.ndarray:
        signal = np.sqrt(max(np.mean(band**2) - variance, 1e-12))
        return pywt.threshold(band, variance / signal, "soft")

    result_m = pywt.waverec2([mean, *([shrunk(band) for band in level] for level in levels)], "db4")
    return result_m[: depth_m.shape[0], : depth_m.shape[1]]


def _best_bilateral(scene: StillScene) -> Score:
    settings = itertools.product(_BILATERAL_SIGMAS_M, _BILATERAL_SIGMAS_PX)
    return max((scene.score(_bilateral(*one)) for one in settings), key=lambda s: s.everywhere)


@benchmark
def gains(bench: Bench) -> Table:
    """Gain and PSNR of each method and of two peers, on real still stacks."""
    names = SCENES[-1:] if bench.quick else SCENES
    scenes = [StillScene(bench.dataset(f"tof/{name}")) for name in names]
    filters = {f"`{method}`": _ours(method) for method in METHODS}
    filters["`nonlocal`, without amplitude"] = _without_amplitude
    filters["Wavelet shrinkage of depth alone"] = _shrinkage
    scores = {label: [scene.score(one) for scene in scenes] for label, one in filters.items()}
    scores["Bilateral, best of 27 for the scene"] = [_best_bilateral(scene) for scene in scenes]
    scores["Noisy input"] = [scene.score(lambda frame: frame.depth_m) for scene in scenes]
    rows = [
        [
            label,
            *(f"{s.everywhere:.1f} / {s.bright:.1f} / {s.edges:.1f}" for s in row),
            " / ".join(f"{s.psnr_db:.1f}" for s in row),
        ]
        for label, row in scores.items()
    ]
    return Table(["Filter", *(f"{name}: gain, dB" for name in names), "PSNR of each, dB"], rows)


@benchmark
def truth(bench: Bench) -> Table:
    """Errors against the planted scene of the simulated rig, from capture to denoising."""
    moving = bench.folder() / "rig.yaml"
    values = yaml.safe_load(_RIG.read_text(encoding="utf-8"))
    values["simulation"]["motion"] = _MOTION
    moving.write_text(yaml.safe_dump(values), encoding="utf-8")
    sessions = {rig: bench.folder() / "out" for rig in (_RIG, moving)}
    for rig, session in sessions.items():
        bench.stenope("capture", rig, "-o", session)

    def errors(images: list[np.ndarray], rig: Path = _RIG) -> np.ndarray:
        pairs = zip(images, planted_range(read_rig_file(rig), 10), strict=True)
        return np.array([np.sqrt(np.nanmean((a - b) ** 2)) for a, b in pairs]) * [1000, 1]

    def written(rig: Path, pattern: str, *command: str) -> np.ndarray:
        bench.stenope("tof", *command, sessions[rig], "-o", folder := bench.folder() / "out")
        paths = (next(folder.glob(pattern.format(part))) for part in ("depth", "amplitude"))
        return errors([tifffile.imread(path) for path in paths], rig)

    series = open_depth(sessions[_RIG], DepthInput())
    frame = series.reader.read(series.frames[10])
    one = errors([frame.depth_m, frame.amplitude])
    rows = [
        ["One frame", *one],
        ["The same, over √20", *one / np.sqrt(20)],
        ["`tof truth`", *written(_RIG, "{}.tiff", "truth")],
    ]
    for rig, label in ((_RIG, ""), (moving, ", with the rig and two objects moving")):
        for words in ("denoise", "denoise --neighbours 2"):
            scores = written(rig, "{}/*/*.tiff", *words.split(), "--instants", "10")
            rows.append([f"`tof {words}`{label}", *scores])
    return Table(["", "RMS error of range, mm", "Of amplitude, counts"], rows)


def _seconds(frame: DepthFrame, method: str) -> float:
    started = time.perf_counter()
    denoise_depth(frame, TofOptions(method))
    return time.perf_counter() - started


@benchmark
def speed(bench: Bench) -> Table:
    """Seconds a frame in a running process, and the ratio for ten times the pixels."""
    folder = bench.dataset("tof/boxes")
    planes = [np.load(folder / f"{part}.npy")[0] for part in ("range", "amplitude")]

    def mirrored(rows: int, columns: int) -> DepthFrame:
        growth = [(0, rows - planes[0].shape[0]), (0, columns - planes[0].shape[1])]
        return DepthFrame(*(np.pad(plane, growth, "symmetric") for plane in planes))

    small = mirrored(144, 176) if bench.quick else mirrored(480, 640)
    large = mirrored(*(round(side * 10**0.5) for side in small.depth_m.shape))
    rows = []
    for method in METHODS:
        rounds = [[_seconds(frame, method) for frame in (small, large)] for _ in range(3)]
        small_s, large_s = np.min(rounds, axis=0)
        rows.append([f"`{method}`", small_s, large_s / small_s])
    return Table(["Method", "Seconds for 640×480", "Ten times the pixels, as a multiple"], rows)

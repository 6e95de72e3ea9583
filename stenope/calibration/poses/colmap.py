"""Have pycolmap place views by the scene's own features."""

import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stenope.calibration.poses import colmap_process, pictures
from stenope.calibration.poses.bundle import lens_of
from stenope.calibration.poses.placing import centred_camera
from stenope.calibration.poses.solution import Station
from stenope.jit.compiled import thread_count
from stenope.model.errors import InputError, MissingExtraError
from stenope.model.progress import Progress

GUESSED_FOCAL_SHARE = 1.2

_LONGEST_SIDE_PX = 1600
_FEATURE_COUNTS = (1200, 6000)
_PIXELS_PER_FEATURE = 150
_FEATURES_IN_ALL = 80_000
_MOST_THREADS = 8
_POLL_S = 0.25
_TYPICAL_S_PER_VIEW = 1.0


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """The views that were placed, in pixels of the full pictures and in an arbitrary scale.

    Attributes:
        view: (observation,) index into ``stations``, as ``point`` is into ``points``.
        pixels: (observation, 2).
    """

    stations: list[Station]
    cam_from_world: np.ndarray
    focal_px: np.ndarray
    points: np.ndarray
    view: np.ndarray
    point: np.ndarray
    pixels: np.ndarray


def reconstruct(
    stations: Sequence[Station], read_grey: Callable[[str], np.ndarray], progress: Progress
) -> Reconstruction | None:
    """Return the largest group of views that match each other, or None if no two do."""
    if importlib.util.find_spec("pycolmap") is None:
        raise MissingExtraError("Finding poses with no board", "colmap")
    with tempfile.TemporaryDirectory(prefix="stenope-poses-") as name:
        folder = Path(name)
        factors = _write_job(folder, stations, read_grey, progress)
        _run(folder, len(stations), progress)
        if not (folder / colmap_process.RESULT_FILE).exists():
            return None
        with np.load(folder / colmap_process.RESULT_FILE) as stored:
            result = dict(stored)
    placed = np.array([int(Path(name).stem) for name in result["names"]])
    view, point = result["tracks"][:, :2].astype(np.intp).T
    poses = np.tile(np.eye(4), (len(placed), 1, 1))
    poses[:, :3] = result["cam_from_world"]
    return Reconstruction(
        [stations[index] for index in placed],
        poses,
        result["focal_px"] * factors[placed],
        result["points"],
        view,
        point,
        result["tracks"][:, 2:] * factors[placed][view, None] - 0.5,
    )


def _write_job(
    folder: Path,
    stations: Sequence[Station],
    read_grey: Callable[[str], np.ndarray],
    progress: Progress,
) -> np.ndarray:
    """Write the copies and the lenses, and return by how much each picture was reduced."""
    (images := folder / colmap_process.IMAGE_FOLDER).mkdir()
    lenses: dict[str, dict[str, Any]] = {}
    factors = []
    for index, station in enumerate(stations):
        progress("Preparing the pictures", 0.1 * index / len(stations))
        small, factor = pictures.reduced(read_grey(station.name), _LONGEST_SIDE_PX)
        picture = pictures.to_bytes(pictures.for_features(small))
        (images / f"{index:05d}.png").write_bytes(cv2.imencode(".png", picture)[1].tobytes())
        lens = lenses.setdefault(station.device, _colmap_lens(station, factor) | {"images": []})
        lens["images"].append(f"{index:05d}.png")
        factors.append(factor)
    # Matching takes the square of the features in all, so many views get fewer each.
    feature_count = min(picture.size // _PIXELS_PER_FEATURE, _FEATURES_IN_ALL // len(stations))
    job = {
        "feature_count": int(np.clip(feature_count, *_FEATURE_COUNTS)),
        "lenses": list(lenses.values()),
        "fit_lenses": any(station.lens is None for station in stations),
        "threads": min(thread_count(), _MOST_THREADS),
    }
    (folder / colmap_process.JOB_FILE).write_text(json.dumps(job), encoding="utf-8")
    return np.array(factors, float)


def _colmap_lens(station: Station, factor: int) -> dict[str, Any]:
    camera = station.lens or centred_camera(station.size_px, GUESSED_FOCAL_SHARE)
    focal, aspect, cx, cy, *distortion = lens_of(camera).tolist()
    fx, fy, cx, cy = (value / factor for value in (focal, focal * aspect, cx + 0.5, cy + 0.5))
    if station.lens is None:
        return {"model": "SIMPLE_RADIAL", "params": [fx, cx, cy, 0.0]}
    if camera.fisheye:
        return {"model": "OPENCV_FISHEYE", "params": [fx, fy, cx, cy, *distortion[:4]]}
    if any(distortion):
        return {"model": "FULL_OPENCV", "params": [fx, fy, cx, cy, *distortion]}
    return {"model": "PINHOLE", "params": [fx, fy, cx, cy]}


def _run(folder: Path, view_count: int, progress: Progress) -> None:
    # Run by its path, the program needs no installed package, and no lab's module shadows one.
    command = [sys.executable, colmap_process.__file__, str(folder)]
    log, start_s = folder / "log.txt", time.monotonic()
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as process,
    ):
        try:
            while process.poll() is None:
                spent = (time.monotonic() - start_s) / (_TYPICAL_S_PER_VIEW * view_count)
                progress("Matching the views", 0.1 + 0.9 * spent / (1 + spent))
                time.sleep(_POLL_S)
        finally:
            process.kill()
    if process.returncode:
        last = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
        raise InputError(
            f"pycolmap stopped with status {process.returncode} ({''.join(last)}). See that "
            "it is version 4 or later and that memory is free, or calibrate from a board."
        )

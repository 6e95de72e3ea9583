"""One camera on a rail, with no target: the readings give the scale, the pictures the direction.

Only two numbers are unknown, and every tracked point speaks to them, so this holds in far less
light and on a far shorter rail than a general reconstruction does.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from stenope.calibration.poses import pictures
from stenope.calibration.poses.bundle import Bundle, Free, Observations, lens_of, residuals
from stenope.calibration.poses.colmap import GUESSED_FOCAL_SHARE
from stenope.calibration.poses.from_scene import adjusted_without_outliers
from stenope.calibration.poses.placing import centred_camera, ideal_rays
from stenope.calibration.poses.solution import Solution, Station, ViewFit
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.poses import RailPoses
from stenope.model.progress import Progress, silent

_LONGEST_SIDE_PX = 1000
_MOST_POINTS = 600
_LEAST_POINTS = 15
_WINDOW_PX = (21, 21)
_MOST_RETURN_PX = 1.0
_LEAST_PARALLAX = 4.0


def solve_rail(
    stations: Sequence[Station], read_grey: Callable[[str], np.ndarray], progress: Progress = silent
) -> Solution:
    """Return the cameras at one device's stops, in metres, and the rail that places any other."""
    ordered = sorted(stations, key=lambda one: one.reading_m or 0.0)
    device, size_px = ordered[0].device, ordered[0].size_px
    lens = ordered[0].lens or centred_camera(size_px, GUESSED_FOCAL_SHARE)
    readings_m = np.array([one.reading_m for one in ordered], np.float64)
    tracks = _tracks([one.name for one in ordered], readings_m, read_grey, progress)
    tracks = tracks[:, np.isfinite(tracks[..., 0]).sum(axis=0) > max(len(ordered) // 3, 1)]
    if tracks.shape[1] < _LEAST_POINTS:
        raise _untraceable(device)

    progress("Adjusting the bundle", 0.9)
    stop, point = np.nonzero(np.isfinite(tracks[..., 0]))
    seen = Observations(0 * stop, 0 * stop, point, readings_m[stop], tracks[stop, point])
    bundle, seen = adjusted_without_outliers(_start(seen, lens), seen, Free(points=True, rail=True))
    errors, scale = residuals(bundle, seen), np.linalg.norm(bundle.rail_direction)
    spreads = [seen.pixels[seen.point == one].std(axis=0).max() for one in np.unique(seen.point)]
    if len(spreads) < _LEAST_POINTS or np.median(spreads) < _LEAST_PARALLAX * np.median(
        abs(errors)
    ):
        raise _untraceable(device)

    rail = RailPoses(bundle.rail_direction / scale, {device: bundle.camera(0, size_px)})
    own = {one.name: seen.reading_m == one.reading_m for one in stations}
    solution = Solution(
        {one.name: rail.camera_at(device, one.reading_m or 0.0) for one in stations},
        {name: ViewFit(seen.pixels[at], errors[at]) for name, at in own.items() if at.any()},
        True,
        bundle.points[np.unique(seen.point)] / scale,
        rail,
    )
    guessed = (
        f"{device}: a straight rail cannot show the focal length, so it is taken as "
        f"{lens.intrinsics[0, 0]:.0f} px. Denoising does not suffer, but depth is off by the same "
        "factor as that guess. For true depth, give the intrinsics or calibrate from a board."
    )
    if ordered[0].lens:
        return solution
    return replace(solution, focal_uncertainty_px={device: np.inf}, warnings=[guessed])


def _untraceable(device: str) -> InputError:
    return InputError(
        f"{device}: too little of the scene can be followed from stop to stop. Record a still, "
        "textured scene with more light or more frames at each stop, and see that the rail moves."
    )


def _tracks(
    names: Sequence[str],
    readings_m: np.ndarray,
    read_grey: Callable[[str], np.ndarray],
    progress: Progress,
) -> np.ndarray:
    """(stop, point, 2) pixels of the middle stop's corners; NaN where one was lost."""

    def prepared(stop: int) -> tuple[np.ndarray, int]:
        small, factor = pictures.reduced(read_grey(names[stop]), _LONGEST_SIDE_PX)
        return pictures.to_bytes(pictures.for_features(small)), factor

    middle = len(names) // 2
    home, factor = prepared(middle)
    corners = cv2.goodFeaturesToTrack(home, _MOST_POINTS, 0.01, max(home.shape) / 50, blockSize=9)
    if corners is None:
        return np.zeros((len(names), 0, 2))
    corners = corners.reshape(-1, 2)
    tracks = np.full((len(names), len(corners), 2), np.nan)
    tracks[middle] = corners
    # Each point's motion per metre so far predicts it at the next stop outwards.
    moved, travelled = np.zeros(corners.shape), np.full((len(corners), 1), 1e-18)
    outwards = np.argsort(np.abs(readings_m - readings_m[middle]), kind="stable")
    for done, stop in enumerate(outwards[outwards != middle]):
        progress("Following the scene", 0.9 * done / len(names))
        offset_m = readings_m[stop] - readings_m[middle]
        guesses = (corners + moved / travelled * offset_m).astype(np.float32)
        found, good = _followed(home, prepared(stop)[0], corners, guesses, 3 if done < 2 else 1)
        tracks[stop, good] = found[good]
        moved[good] += (found - corners)[good] * offset_m
        travelled[good] += offset_m**2
    return pictures.enlarged_pixels(tracks, factor)


def _followed(
    home: np.ndarray, other: np.ndarray, corners: np.ndarray, guesses: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Lucas-Kanade there and back: the points in ``other``, and which of them came home."""

    def flow(
        source: np.ndarray, target: np.ndarray, points: np.ndarray, start: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        found, status, _ = cv2.calcOpticalFlowPyrLK(
            source,
            target,
            points,
            start.copy(),
            winSize=_WINDOW_PX,
            maxLevel=levels,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        return found.reshape(-1, 2), status.ravel() > 0

    there, arrived = flow(home, other, corners, guesses)
    back, returned = flow(other, home, there, there + corners - guesses)
    inside = np.all((there >= 4) & (there <= np.array(home.shape[::-1]) - 5), axis=1)
    close = np.linalg.norm(back - corners, axis=1) < _MOST_RETURN_PX
    return there, arrived & returned & inside & close


def _start(seen: Observations, lens: Camera) -> Bundle:
    """Every point slides along a line through the epipole, at a speed that gives its depth."""
    rays = ideal_rays(lens, seen.pixels)
    middle_m, count = float(np.median(seen.reading_m)), seen.point.max() + 1
    design = np.column_stack([seen.reading_m - middle_m, np.ones(len(seen))])
    tracks = (seen.point == point for point in range(count))
    lines = [np.linalg.lstsq(design[own], rays[own], rcond=None)[0] for own in tracks]
    speeds, places = np.array(lines).swapaxes(0, 1)
    places = np.column_stack([places, np.ones(count)])
    planes = np.cross(places, np.column_stack([speeds, np.zeros(count)]))
    planes /= np.linalg.norm(planes, axis=1, keepdims=True) + 1e-12
    weights = np.ones(count)
    for _ in range(10):
        direction = np.linalg.svd(planes * weights[:, None], full_matrices=False)[2][-1]
        misfit = np.abs(planes @ direction)
        weights = 1 / np.hypot(1, misfit / (2 * np.median(misfit) + 1e-12))
    slides = places[:, :2] * direction[2] - direction[:2]
    nearness = np.sum(speeds * slides, axis=1) / (np.sum(slides**2, axis=1) + 1e-12)
    if np.median(nearness) < 0:
        direction, nearness = -direction, -nearness
    nearness = np.maximum(nearness, 0.02 * np.median(nearness) + 1e-9)
    return Bundle(
        lens_of(lens)[None],
        np.array([lens.fisheye]),
        np.zeros(1, np.intp),
        np.eye(4)[None],
        places / nearness[:, None] + middle_m * direction,
        rail_direction=direction,
    )

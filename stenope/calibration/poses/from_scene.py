"""Lenses and poses with no target: pycolmap's reconstruction, adjusted and given a frame."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from stenope.calibration.poses import colmap
from stenope.calibration.poses.bundle import (
    Bundle,
    Free,
    Observations,
    adjust,
    lens_deviations,
    lens_of,
    lens_terms,
    residuals,
)
from stenope.calibration.poses.placing import centred_camera
from stenope.calibration.poses.solution import (
    USELESS_FOCAL_UNCERTAINTY,
    Solution,
    Station,
    ViewFit,
    fit_rail,
    rides_rail,
)
from stenope.calibration.poses.tracks import sharpened
from stenope.calibration.poses.uncertainty import focal_uncertainties_px, sectors_of_scene
from stenope.model.errors import InputError
from stenope.model.poses import RailPoses
from stenope.model.progress import Progress, silent, span
from stenope.model.wording import listed

_LEAST_POINTS = 12
_WORRYING_FOCAL_UNCERTAINTY = 0.04
_CERTAIN = 4.0


def solve_scene(
    stations: Sequence[Station],
    read_grey: Callable[[str], np.ndarray],
    progress: Progress = silent,
) -> Solution:
    """Return the cameras of the views that can be placed, in the first one's axes.

    The scale is arbitrary, with the median depth at 1, unless a rail's readings give metres.

    Args:
        read_grey: returns a view's picture as ``pictures.grey_of`` does.
    """
    if len(stations) < 2:
        raise InputError(
            f"{stations[0].name} is the only view, and poses take two or more. "
            "Add views, or describe the board that the pictures show, to calibrate one lens."
        )
    found = colmap.reconstruct(stations, read_grey, span(progress, 0, 0.85))
    if found is None:
        raise _unplaced(stations)
    progress("Adjusting the bundle", 0.85)
    devices = list(dict.fromkeys(one.device for one in found.stations))
    bundle, seen, free = _start(found, devices)
    bundle, seen = adjusted_without_outliers(bundle, seen, free)
    _check_placed(seen, stations)
    seen = sharpened(bundle, seen, lambda view: read_grey(found.stations[view].name))
    bundle, seen = adjusted_without_outliers(bundle, seen, free)
    _check_placed(seen, stations)
    bundle, uncertainties_px, warnings = _with_supported_lenses(bundle, seen, free, devices)
    bundle = _in_first_view(bundle, seen, found.stations)

    errors, cameras, fits = residuals(bundle, seen), {}, {}
    for index, station in enumerate(found.stations):
        if (own := seen.camera == index).sum() >= _LEAST_POINTS:
            cameras[station.name] = bundle.camera(index, station.size_px)
            fits[station.name] = ViewFit(seen.pixels[own], errors[own])
    if missing := [one.name for one in stations if one.name not in cameras]:
        warnings.append(
            f"{listed(missing)} could not be placed, and {len(cameras)} views were. Take more "
            "views that overlap both groups, or leave those out when you denoise."
        )
    placed = [one for one in stations if one.name in cameras]
    rail = None
    if rides_rail(placed):
        direction, poses = fit_rail(placed, cameras)
        at_zero = {
            one.device: replace(cameras[one.name], cam_from_world=poses[one.device])
            for one in placed
        }
        rail = RailPoses(direction, at_zero)
    points = bundle.points[np.unique(seen.point)]
    return Solution(
        cameras,
        fits,
        bool(rail),
        points,
        rail,
        focal_uncertainty_px=uncertainties_px,
        warnings=warnings,
    )


def _check_placed(seen: Observations, stations: Sequence[Station]) -> None:
    if np.sum(np.bincount(seen.camera) >= _LEAST_POINTS) < 2:
        raise _unplaced(stations)


def _unplaced(stations: Sequence[Station]) -> InputError:
    return InputError(
        f"No two of {listed([one.name for one in stations])} could be placed: they share too "
        "little detail, or were taken from one spot. Take overlapping views of a textured scene "
        "from different places, with more light or more frames, or calibrate from a board."
    )


def adjusted_without_outliers(
    bundle: Bundle, seen: Observations, free: Free
) -> tuple[Bundle, Observations]:
    """Fit robustly, drop the observations left far off and the points left alone, and fit again."""
    for _ in range(2):
        if not len(seen):
            break
        typical_px = max(float(np.median(np.linalg.norm(residuals(bundle, seen), axis=1))), 0.02)
        bundle = adjust(bundle, seen, free, outlier_px=2 * typical_px, rounds=25, tolerance=1e-4)
        errors = np.linalg.norm(residuals(bundle, seen), axis=1)
        seen = seen[errors < max(5 * np.median(errors), 0.3)]
        seen = seen[np.bincount(seen.point)[seen.point] >= 2]
    return bundle, seen


def _start(found: colmap.Reconstruction, devices: list[str]) -> tuple[Bundle, Observations, Free]:
    lenses, unknown = {}, {}
    for station, focal_px in zip(found.stations, found.focal_px, strict=True):
        guess = centred_camera(station.size_px, focal_px / max(station.size_px))
        lenses[station.device], unknown[station.device] = station.lens or guess, not station.lens
    bundle = Bundle(
        np.array([lens_of(camera) for camera in lenses.values()]),
        np.array([camera.fisheye for camera in lenses.values()]),
        np.array([devices.index(one.device) for one in found.stations]),
        found.cam_from_world,
        found.points,
    )
    zeros = np.zeros_like(found.view)
    seen = Observations(found.view, zeros, found.point, zeros * 0.0, found.pixels)
    # The first pose, and the one shift that says most of the scale, stay as they are.
    poses = np.ones((len(found.stations), 6), bool)
    poses[0] = False
    first_centre = np.linalg.inv(found.cam_from_world[0])[:, 3]
    offsets = np.abs(found.cam_from_world[:, :3] @ first_centre)
    view, axis = np.unravel_index(offsets.argmax(), offsets.shape)
    poses[view, 3 + axis] = False
    fitted = np.array(list(unknown.values()))[:, None] & lens_terms("f", "k1")
    return bundle, seen, Free(fitted, poses, points=True)


def _with_supported_lenses(
    bundle: Bundle, seen: Observations, free: Free, devices: list[str]
) -> tuple[Bundle, dict[str, float], list[str]]:
    """Drop distortion that may be chance, and say how well each focal length is known."""
    if not np.any(free.lenses):
        return bundle, {}, []
    uncertainties_px = focal_uncertainties_px(bundle, seen, free, sectors_of_scene(bundle, seen))
    unsure = np.abs(bundle.lenses) < _CERTAIN * lens_deviations(bundle, seen, free)
    unsure &= lens_terms("k1")
    free = replace(free, lenses=free.lenses & ~unsure)
    bundle = replace(bundle, lenses=np.where(unsure, 0, bundle.lenses))
    typical_px = float(np.median(np.linalg.norm(residuals(bundle, seen), axis=1)))
    bundle = adjust(bundle, seen, free, outlier_px=3 * typical_px + 1e-3, rounds=25)
    shares = uncertainties_px / np.abs(bundle.lenses[:, 0])
    loose = [devices[index] for index in np.flatnonzero(shares > _WORRYING_FOCAL_UNCERTAINTY)]
    useless = shares.max() > USELESS_FOCAL_UNCERTAINTY
    how = "is undetermined" if useless else f"is known only to ±{shares.max():.0%}"
    warning = (
        f"{listed(loose)}: the focal length {how}, so depth may be stretched. The poses still "
        "serve for denoising. Turn the camera between views, or give the intrinsics."
    )
    known = {name: float(one) for name, one in zip(devices, uncertainties_px, strict=True) if one}
    return bundle, known, [warning] if loose else []


def _in_first_view(bundle: Bundle, seen: Observations, stations: Sequence[Station]) -> Bundle:
    first = bundle.cam_from_world[0]
    poses = bundle.cam_from_world @ np.linalg.inv(first)
    points = bundle.points @ first[:3, :3].T + first[:3, 3]
    unit = float(np.median(np.abs(points[np.unique(seen.point), 2])))
    if rides_rail(stations):
        moved = replace(bundle, cam_from_world=poses)
        cameras = {one.name: moved.camera(i, one.size_px) for i, one in enumerate(stations)}
        unit = float(np.linalg.norm(fit_rail(stations, cameras)[0]))
    poses[:, :3, 3] /= unit
    return replace(bundle, cam_from_world=poses, points=points / unit)

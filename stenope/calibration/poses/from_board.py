"""Lenses and poses from sightings of a board, in one bundle adjustment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from stenope.calibration.poses.bundle import (
    Bundle,
    Free,
    Observations,
    adjust,
    lens_deviations,
    lens_of,
    lens_terms,
    residuals,
    rms_px,
)
from stenope.calibration.poses.placing import Placement, Sightings, first_lens, place
from stenope.calibration.poses.solution import Solution, Station, ViewFit, fit_rail, rides_rail
from stenope.model.board import Board
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.poses import Rail
from stenope.model.progress import Progress, silent
from stenope.model.wording import listed

_FOLDS = 3
_LEAST_TILT_DEG = 5.0
_MOST_FOCAL_DOUBT = 0.05
_WORRYING_FOCAL_DOUBT = 0.01
_MOST_RMS_SHARE = 0.003
_MOST_RAIL_SCALE_ERROR = 0.01
_CERTAIN = 3.0
_FITTED_TERMS = lens_terms("f", "aspect", "cx", "cy", "k1", "k2", "p1", "p2", "k3")
# A term that the corners do not call for only bends the picture where the board never was.
_OPTIONAL_TERMS = ((("k3",), ("p1", "p2")), (("k2",),))
_OPTIONAL_FISHEYE_TERMS = ((("p2",),), (("p1",),))


@dataclass(frozen=True, eq=False)
class _Problem:
    """The observations, each with the index of its view, and what is to be fitted to them."""

    stations: Sequence[Station]
    devices: list[str]
    instants: list[str]
    seen: Observations
    view: np.ndarray
    free: Free

    def keeping(self, chosen: np.ndarray) -> "_Problem":
        return replace(self, seen=self.seen[chosen], view=self.view[chosen])

    def pictures(self) -> set[tuple[str, str]]:
        pairs = np.unique(np.column_stack([self.view, self.seen.object]), axis=0)
        return {(self.stations[view].name, self.instants[instant]) for view, instant in pairs}


def solve_board(
    stations: Sequence[Station],
    sightings: Sightings,
    board: Board,
    *,
    fisheye: bool = False,
    progress: Progress = silent,
) -> Solution:
    """Return every view's camera, in metres and in the first one's axes.

    Views of one device share a lens. On a rail they share a pose too, moved along by the readings.
    """
    progress("Placing the cameras", 0.0)
    on_rail = rides_rail(stations)
    found = {view for view, _ in sightings}
    lenses = _first_lenses(stations, sightings, board)
    sighted = [one for one in stations if one.name in found]
    placement = place(sightings, {one.name: lenses[one.device] for one in sighted}, board)
    bundle, whole = _start(sighted, placement, lenses, board, on_rail, fisheye)

    progress("Adjusting the bundle", 0.2)
    try:
        bundle, problem = _with_plain_lenses(*_without_outliers(bundle, whole))
        deviations = lens_deviations(bundle, problem.seen, problem.free)[:, 0]
        warnings = _judge(bundle, problem, deviations, on_rail)
    except InputError as error:
        if not placement.out_of_step:
            raise
        others = [one.name for one in sighted if one.name not in placement.out_of_step]
        raise InputError(
            f"{listed(placement.out_of_step)} saw the board elsewhere than {listed(others)} did at "
            "the same instants. Trigger the cameras together or hold the board still, keep the "
            "cameras fixed, and give the pictures of one instant the same name."
        ) from error
    progress("Trying pictures held out", 0.7)
    solution = _solution(bundle, problem, stations, on_rail)
    return replace(
        solution,
        held_out_rms_px=_held_out_rms_px(bundle, problem),
        focal_deviation_px={
            name: float(one) for name, one in zip(problem.devices, deviations, strict=True) if one
        },
        set_aside=sorted(whole.pictures() - problem.pictures()),
        warnings=warnings,
    )


def _first_lenses(
    stations: Sequence[Station], sightings: Sightings, board: Board
) -> dict[str, Camera]:
    device_of = {one.name: one.device for one in stations}
    lenses, faults = {}, []
    for device, station in {one.device: one for one in stations}.items():
        seen = [corners for (view, _), corners in sightings.items() if device_of[view] == device]
        try:
            known = station.lens if seen else None
            lenses[device] = known or first_lens(device, seen, board, station.size_px)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))
    return lenses


def _start(
    stations: Sequence[Station],
    placement: Placement,
    lenses: dict[str, Camera],
    board: Board,
    on_rail: bool,
    fisheye: bool,
) -> tuple[Bundle, _Problem]:
    devices, instants = list(lenses), list(placement.world_from_board)
    lens_of_view = np.array([devices.index(one.device) for one in stations])
    poses, direction = [placement.cam_from_world[one.name] for one in stations], np.zeros(3)
    if on_rail:
        posed = {
            one.name: Camera(np.eye(3), placement.cam_from_world[one.name]) for one in stations
        }
        direction, at_zero = fit_rail(stations, posed)
        poses = [at_zero[device] for device in devices]
    given = {one.device for one in stations if one.lens}
    unknown = np.array([device not in given for device in devices])
    terms = np.array([lens_of(camera) for camera in lenses.values()])
    fitted = unknown[:, None] & _FITTED_TERMS
    if fisheye:
        terms[unknown, 4:], fitted = 0, fitted & ~lens_terms("k3")
    bundle = Bundle(
        terms,
        np.where(unknown, fisheye, [camera.fisheye for camera in lenses.values()]),
        np.arange(len(devices)) if on_rail else lens_of_view,
        np.array(poses),
        board.points_m,
        np.array(list(placement.world_from_board.values())),
        direction,
    )
    names = [one.name for one in stations]
    pictures = [(names.index(view), instants.index(at)) for view, at in placement.sightings]
    corners = list(placement.sightings.values())
    view, instant = np.repeat(pictures, [len(one.ids) for one in corners], axis=0).T
    seen = Observations(
        lens_of_view[view] if on_rail else view,
        instant,
        np.concatenate([one.ids for one in corners]),
        np.array([one.reading_m if on_rail else 0.0 for one in stations])[view],
        np.concatenate([one.pixels for one in corners]),
    )
    free = Free(fitted, np.arange(len(poses))[:, None] > 0, objects=True, rail=on_rail)
    return bundle, _Problem(stations, devices, instants, seen, view, free)


def _without_outliers(bundle: Bundle, problem: _Problem) -> tuple[Bundle, _Problem]:
    """Set aside the pictures, and the lone corners, that a robust fit leaves far off."""
    bundle = adjust(bundle, problem.seen, problem.free, outlier_px=3.0, rounds=25, tolerance=1e-3)
    bundle = adjust(bundle, problem.seen, problem.free, outlier_px=1.0, rounds=25, tolerance=1e-3)
    errors = np.linalg.norm(residuals(bundle, problem.seen), axis=1)
    lens = bundle.lens_of_camera[problem.seen.camera]
    typical = np.array([np.median(errors[lens == index]) for index in range(len(bundle.lenses))])
    good = errors < np.maximum(6 * typical[lens], 1.0)
    picture = problem.view * len(problem.instants) + problem.seen.object
    good &= (np.bincount(picture, good) >= 0.75 * np.bincount(picture))[picture]
    for index, device in enumerate(problem.devices):
        if good[lens == index].mean() < 0.5:
            raise _unfitting(device, float(np.median(errors[lens == index])))
    problem = problem.keeping(good)
    return adjust(bundle, problem.seen, problem.free), problem


def _with_plain_lenses(bundle: Bundle, problem: _Problem) -> tuple[Bundle, _Problem]:
    """Hold at zero the distortion terms that are within their own error of it."""
    if not np.any(problem.free.lenses):
        return bundle, problem
    for plain_groups, fisheye_groups in zip(_OPTIONAL_TERMS, _OPTIONAL_FISHEYE_TERMS, strict=True):
        fitted = np.array(problem.free.lenses)
        certain = np.abs(bundle.lenses) > _CERTAIN * lens_deviations(
            bundle, problem.seen, problem.free
        )
        for index, fisheye in enumerate(bundle.fisheye):
            for names in fisheye_groups if fisheye else plain_groups:
                higher_kept = names == ("k2",) and fitted[index, lens_terms("k3")].any()
                if not (higher_kept or certain[index, lens_terms(*names)].any()):
                    fitted[index, lens_terms(*names)] = False
        bundle = replace(bundle, lenses=np.where(problem.free.lenses & ~fitted, 0, bundle.lenses))
        problem = replace(problem, free=replace(problem.free, lenses=fitted))
        bundle = adjust(bundle, problem.seen, problem.free)
    return bundle, problem


def _unfitting(device: str, error_px: float) -> InputError:
    return InputError(
        f"{device}: the corners lie {error_px:.2g} px from the best fit. Check the board's size "
        "and that it is flat, that the cameras fire together, and that zoom and focus stay fixed. "
        "For a very wide lens, pass --fisheye."
    )


def _judge(bundle: Bundle, problem: _Problem, deviations: np.ndarray, on_rail: bool) -> list[str]:
    """Refuse a fit that the pictures do not determine, and return the lesser doubts."""
    errors, lens = residuals(bundle, problem.seen), bundle.lens_of_camera[problem.seen.camera]
    sizes = {one.device: max(one.size_px) for one in problem.stations}
    warnings = []
    for index, device in enumerate(problem.devices):
        own = problem.seen[lens == index]
        if (error_px := rms_px(errors[lens == index])) > max(_MOST_RMS_SHARE * sizes[device], 1.5):
            raise _unfitting(device, error_px)
        poses = bundle.cam_from_world[own.camera] @ bundle.world_from_object[own.object]
        normals = np.unique(poses[:, :3, 2], axis=0)
        tilt_deg = np.degrees(np.arccos(min(np.min(normals @ normals.T), 1.0)))
        doubt = deviations[index] / abs(bundle.lenses[index, 0])
        remedy = "Record the board tilted by 20° to 40° in several directions, and filling more "
        if deviations[index] and (tilt_deg < _LEAST_TILT_DEG or doubt > _MOST_FOCAL_DOUBT):
            raise InputError(
                f"{device}: the board's tilt varies by {tilt_deg:.0f}°, and the focal length is "
                f"left undetermined. {remedy}of the picture, or give --intrinsics."
            )
        if doubt > _WORRYING_FOCAL_DOUBT:
            warnings.append(
                f"{device}: the focal length is known only to {doubt:.1%}. {remedy}of the picture."
            )
    scale = float(np.linalg.norm(bundle.rail_direction))
    if on_rail and scale < 0.5:
        raise InputError(
            f"{', '.join(problem.devices)}: the board shows {scale:.2f} of the travel that the "
            "rail reads. Check the square's size, and keep the board still while the rail moves."
        )
    if on_rail and abs(scale - 1) > _MOST_RAIL_SCALE_ERROR:
        warnings.append(
            f"By the board, the rail travels {scale:.3f} times what it reads. Lengths follow the "
            "board: measure its squares, and check the rail's scale."
        )
    return warnings


def _held_out_rms_px(bundle: Bundle, problem: _Problem) -> float | None:
    """Fit without every third instant in turn; then move only those instants' boards."""
    seen, errors = problem.seen, []
    if len(problem.instants) < 2 * _FOLDS:
        return None
    for fold in range(_FOLDS):
        held = seen.object % _FOLDS == fold
        if held.any() and set(seen.camera[held]) <= set(seen.camera[~held]):
            trained = adjust(bundle, seen[~held], problem.free, tolerance=1e-3)
            tested = adjust(trained, seen[held], Free(objects=True), tolerance=1e-3)
            errors.append(residuals(tested, seen[held]))
    return rms_px(np.concatenate(errors)) if errors else None


def _solution(
    bundle: Bundle, problem: _Problem, stations: Sequence[Station], on_rail: bool
) -> Solution:
    errors, fits, cameras = residuals(bundle, problem.seen), {}, {}
    for index, station in enumerate(problem.stations):
        if (own := problem.view == index).any():
            count = len(np.unique(problem.seen.object[own]))
            fits[station.name] = ViewFit(problem.seen.pixels[own], errors[own], count)
            if not on_rail:
                cameras[station.name] = bundle.camera(index, station.size_px)
    rail = None
    if on_rail:
        sizes = {one.device: one.size_px for one in stations}
        at_zero = {name: bundle.camera(i, sizes[name]) for i, name in enumerate(problem.devices)}
        rail = Rail(bundle.rail_direction, at_zero)
        cameras = {one.name: rail.camera_at(one.device, one.reading_m or 0.0) for one in stations}
    used = np.unique(problem.seen.object)
    boards = {problem.instants[index]: bundle.world_from_object[index] for index in used}
    points = [bundle.points @ pose[:3, :3].T + pose[:3, 3] for pose in boards.values()]
    return Solution(cameras, fits, True, np.concatenate(points), rail, world_from_board=boards)


def as_moving_camera(solution: Solution, board: Board) -> Solution:
    """Turn one camera that saw many boards into a view for each picture, around one board."""
    (camera,) = solution.cameras.values()
    # Only an odd and an even side let the squares' colours say which way up a chessboard is.
    # Otherwise each picture takes the way that turns the camera least from the one before.
    turn_count = 1 if sum(board.corners) % 2 else len(board.symmetries)
    turns = np.tile(np.eye(4), (turn_count, 1, 1))
    angles = np.outer(np.arange(turn_count) * 2 * np.pi / turn_count, [0, 0, 1])
    turns[:, :3, :3] = Rotation.from_rotvec(angles).as_matrix()
    cameras, before = {}, np.eye(4)
    for name, pose in solution.world_from_board.items():
        before = (pose @ turns)[np.argmax(np.sum((pose @ turns * before)[:, :3, :3], axis=(1, 2)))]
        cameras[name] = replace(camera, cam_from_world=before)
    return replace(solution, cameras=cameras, points_world=board.points_m, world_from_board={})

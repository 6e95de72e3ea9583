"""Lenses and poses from sightings of a board, in one bundle adjustment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from stenope.calibration.poses.board_problem import (
    Problem,
    start_problem,
    unfitting,
    with_plain_lenses,
    without_outliers,
)
from stenope.calibration.poses.bundle import (
    Bundle,
    Free,
    adjust,
    lens_deviations,
    residuals,
    rms_px,
)
from stenope.calibration.poses.placing import Sightings, cam_from_board, first_lens, place
from stenope.calibration.poses.solution import Solution, Station, ViewFit, rides_rail
from stenope.calibration.poses.uncertainty import (
    focal_uncertainties_px,
    runs_of_instants,
    timing_ratio,
)
from stenope.calibration.poses.untriggered import averaged_poses
from stenope.model.board import Board
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.poses import RailPoses
from stenope.model.progress import Progress, silent
from stenope.model.wording import listed

_FOLDS = 3
_LEAST_TILT_DEG = 5.0
_MOST_FOCAL_DEVIATION = 0.05
_WORRYING_FOCAL_UNCERTAINTY = 0.02
_MOST_RMS_SHARE = 0.003
_MOST_RAIL_SCALE_ERROR = 0.01
_UNTRIGGERED_RATIO = 20.0
_MORE_TILT = (
    "Record the board tilted by 20° to 40° in several directions, and filling more of the picture"
)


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
    Where the cameras caught a moving board at different moments, one pose of it for each instant
    would bend their lenses, so each lens is then fitted alone and held while the poses are.
    """
    progress("Placing the cameras", 0.0)
    on_rail = rides_rail(stations)
    found = {view for view, _ in sightings}
    lenses = _first_lenses(stations, sightings, board)
    sighted = [one for one in stations if one.name in found]
    placement = place(sightings, {one.name: lenses[one.device] for one in sighted}, board)
    bundle, whole = start_problem(sighted, placement, lenses, board, on_rail, fisheye)

    progress("Adjusting the bundle", 0.2)
    try:
        bundle, problem = without_outliers(bundle, whole)
        timing = 1.0 if on_rail else timing_ratio(bundle, problem)
        if timing < _UNTRIGGERED_RATIO or placement.out_of_step:
            bundle, problem, uncertainties_px = _with_lenses_settled(bundle, problem, timing)
            _check_fit(bundle, problem)
            progress("Trying pictures held out", 0.7)
            held_out_rms_px, warnings = _held_out_rms_px(bundle, problem), []
        else:
            alone = {
                name: _alone(name, sighted, sightings, lenses, board, fisheye) for name in lenses
            }
            uncertainties_px = np.array([uncertainty_px for _, uncertainty_px in alone.values()])
            sighted = [replace(one, lens=alone[one.device][0]) for one in sighted]
            bundle, problem, place_uncertainty_m = _posed_untriggered(sighted, sightings, board)
            held_out_rms_px = None
            warnings = [_untriggered(bundle, place_uncertainty_m, uncertainties_px)]
    except InputError as error:
        if not placement.out_of_step:
            raise
        others = [one.name for one in sighted if one.name not in placement.out_of_step]
        raise InputError(
            f"{listed(placement.out_of_step)} saw the board elsewhere than {listed(others)} did at "
            "the same instants. Trigger the cameras together or hold the board still, keep the "
            "cameras fixed, and give the pictures of one instant the same name."
        ) from error
    warnings += [
        f"{device}: the focal length is known only to ±{share:.1%}. {_MORE_TILT}."
        for device, share in zip(
            problem.devices, uncertainties_px / bundle.lenses[:, 0], strict=True
        )
        if share > _WORRYING_FOCAL_UNCERTAINTY
    ]
    by_device = zip(problem.devices, uncertainties_px.tolist(), strict=True)
    return replace(
        _solution(bundle, problem, stations, on_rail),
        held_out_rms_px=held_out_rms_px,
        focal_uncertainty_px={device: one for device, one in by_device if one},
        set_aside=sorted(whole.pictures() - problem.pictures()),
        warnings=warnings + (_rail_warnings(bundle, problem) if on_rail else []),
    )


def _with_lenses_settled(
    bundle: Bundle, problem: Problem, timing: float
) -> tuple[Bundle, Problem, np.ndarray]:
    """Drop the distortion terms that are not needed, and add the focal uncertainties."""
    groups = runs_of_instants(problem)
    uncertainties_px = focal_uncertainties_px(bundle, problem.seen, problem.free, groups, timing)
    plain, problem = with_plain_lenses(bundle, problem)
    # A dropped term is not known to be zero, so the uncertainty stays that of the full lens.
    return plain, problem, np.hypot(uncertainties_px, 2 * (plain.lenses - bundle.lenses)[:, 0])


def _posed_untriggered(
    stations: Sequence[Station], sightings: Sightings, board: Board
) -> tuple[Bundle, Problem, float]:
    """Place cameras whose lenses are known, and add the uncertainty of their places in metres."""
    lenses = {one.name: one.lens for one in stations if one.lens}
    placement = place(sightings, lenses, board)
    by_device = {one.device: lenses[one.name] for one in stations}
    bundle, problem = start_problem(stations, placement, by_device, board, False, False)
    seen = problem.seen
    first = np.unique(np.column_stack([problem.view, seen.object]), axis=0, return_index=True)[1]
    camera, instant = problem.view[first], seen.object[first]
    pictures = zip(
        (stations[i].name for i in camera), (problem.instants[i] for i in instant), strict=True
    )
    boards = np.array(
        [cam_from_board(placement.sightings[key], lenses[key[0]], board) for key in pictures]
    )
    groups = runs_of_instants(problem)[first]
    poses, uncertainty_m = averaged_poses(bundle.cam_from_world, boards, camera, instant, groups)
    bundle = replace(bundle, cam_from_world=poses)
    problem = replace(problem, free=Free(objects=True))
    return *without_outliers(bundle, problem), uncertainty_m


def _alone(
    device: str,
    stations: Sequence[Station],
    sightings: Sightings,
    lenses: dict[str, Camera],
    board: Board,
    fisheye: bool,
) -> tuple[Camera, float]:
    """Return a lens and its focal length's uncertainty, posing the board in each picture."""
    views = {one.name: one for one in stations if one.device == device}
    station = replace(next(iter(views.values())), name=device)
    own = {(device, f"{view}/{at}"): one for (view, at), one in sightings.items() if view in views}
    lens = {device: lenses[device]}
    start = start_problem([station], place(own, lens, board), lens, board, False, fisheye)
    bundle, problem, uncertainties_px = _with_lenses_settled(*without_outliers(*start), 1.0)
    _check_fit(bundle, problem)
    return bundle.camera(0, station.size_px), float(uncertainties_px[0])


def _untriggered(bundle: Bundle, place_uncertainty_m: float, uncertainties_px: np.ndarray) -> str:
    # A focal length that is too long sets its camera back from the board by the same share.
    boards = bundle.cam_from_world[:, None] @ bundle.world_from_object
    distances_m = np.median(np.linalg.norm(boards[..., :3, 3], axis=-1), axis=1)
    by_lenses_m = distances_m * (uncertainties_px / bundle.lenses[:, 0])[bundle.lens_of_camera]
    uncertainty_mm = 1000 * np.hypot(place_uncertainty_m, by_lenses_m.max())
    within = f" to about ±{uncertainty_mm:.1f} mm" if place_uncertainty_m else " roughly"
    return (
        "The cameras saw the board in slightly different places at the same instants, as they do "
        "when it moves and they share no trigger. Each lens therefore rests on its own camera's "
        f"pictures alone, and the cameras' places are known only{within}. For better poses, hold "
        "the board still for each picture, or trigger the cameras together."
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


def _check_fit(bundle: Bundle, problem: Problem) -> None:
    """Refuse a fit that is poor, or that the pictures do not determine."""
    errors, lens = residuals(bundle, problem.seen), bundle.lens_of_camera[problem.seen.camera]
    deviations = lens_deviations(bundle, problem.seen, problem.free)[:, 0]
    sizes = {one.device: max(one.size_px) for one in problem.stations}
    for index, device in enumerate(problem.devices):
        own = problem.seen[lens == index]
        if (error_px := rms_px(errors[lens == index])) > max(_MOST_RMS_SHARE * sizes[device], 1.5):
            raise unfitting(device, error_px)
        poses = bundle.cam_from_world[own.camera] @ bundle.world_from_object[own.object]
        normals = np.unique(poses[:, :3, 2], axis=0)
        tilt_deg = np.degrees(np.arccos(min(np.min(normals @ normals.T), 1.0)))
        share = deviations[index] / abs(bundle.lenses[index, 0])
        if share and (tilt_deg < _LEAST_TILT_DEG or share > _MOST_FOCAL_DEVIATION):
            raise InputError(
                f"{device}: the board's tilt varies by {tilt_deg:.0f}°, and the focal length is "
                f"left undetermined. {_MORE_TILT}, or give the intrinsics."
            )


def _rail_warnings(bundle: Bundle, problem: Problem) -> list[str]:
    scale = float(np.linalg.norm(bundle.rail_direction))
    if scale < 0.5:
        raise InputError(
            f"{', '.join(problem.devices)}: the board shows {scale:.2f} of the travel that the "
            "rail reads. Check the square's size, and keep the board still while the rail moves."
        )
    if abs(scale - 1) <= _MOST_RAIL_SCALE_ERROR:
        return []
    return [
        f"By the board, the rail travels {scale:.3f} times what it reads. Lengths follow the "
        "board: measure its squares, and check the rail's scale."
    ]


def _held_out_rms_px(bundle: Bundle, problem: Problem) -> float | None:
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
    bundle: Bundle, problem: Problem, stations: Sequence[Station], on_rail: bool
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
        rail = RailPoses(bundle.rail_direction, at_zero)
        cameras = {one.name: rail.camera_at(one.device, one.reading_m or 0.0) for one in stations}
    used = np.unique(problem.seen.object)
    boards = {problem.instants[index]: bundle.world_from_object[index] for index in used}
    points = [bundle.points @ pose[:3, :3].T + pose[:3, 3] for pose in boards.values()]
    return Solution(cameras, fits, True, np.concatenate(points), rail, world_from_board=boards)


def as_moving_camera(solution: Solution, board: Board) -> Solution:
    """Turn one camera that saw many boards into a view for each picture, around one board."""
    (camera,) = solution.cameras.values()
    # Where the board does not show its way up, each picture turns least from the one before.
    turn_count = 1 if board.shows_way_up else len(board.symmetries)
    turns = np.tile(np.eye(4), (turn_count, 1, 1))
    angles = np.outer(np.arange(turn_count) * 2 * np.pi / turn_count, [0, 0, 1])
    turns[:, :3, :3] = Rotation.from_rotvec(angles).as_matrix()
    cameras, before = {}, np.eye(4)
    for name, pose in solution.world_from_board.items():
        before = (pose @ turns)[np.argmax(np.sum((pose @ turns * before)[:, :3, :3], axis=(1, 2)))]
        cameras[name] = replace(camera, cam_from_world=before)
    return replace(solution, cameras=cameras, points_world=board.points_m, world_from_board={})

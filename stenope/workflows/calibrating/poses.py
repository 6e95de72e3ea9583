"""``calibrate poses``: solve the cameras, and write ``cameras.yaml``, exports and a report."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stenope.calibration.poses import pictures
from stenope.calibration.poses.from_board import as_moving_camera, solve_board
from stenope.calibration.poses.from_rail import solve_rail
from stenope.calibration.poses.from_scene import solve_scene
from stenope.calibration.poses.solution import USELESS_FOCAL_UNCERTAINTY, Solution, rides_rail
from stenope.formats.cameras import export_colmap_text, export_opencv_yaml
from stenope.formats.cameras.colmap import TEXT_FILES
from stenope.formats.outputs import check_output_file
from stenope.formats.pose_files import write_poses
from stenope.formats.session.portable import link_to, portable, short_path
from stenope.jit.threads import library_limits
from stenope.model.board import Board
from stenope.model.errors import InputError
from stenope.model.poses import RigPoses
from stenope.model.progress import Progress, silent, span
from stenope.model.wording import listed
from stenope.report import pose_calibration as report
from stenope.workflows.calibrating.in_use import better_poses_in_use
from stenope.workflows.calibrating.pose_inputs import PoseInputs, gather_views, with_lenses
from stenope.workflows.calibrating.results import adopt, report_beside
from stenope.workflows.calibrating.sightings import Sighted, find_board, read_record

_THUMBNAIL_PX = 640

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PoseResult:
    """The solution, and where it was written.

    Attributes:
        method: ``board``, ``scene`` or ``rail``.
        unplaced: the views, or a hand-held camera's pictures, that have no camera.
        focal_uncertainties: by view, half of the focal length's 95% interval, as a share of it.
            Infinite where it is undetermined, and absent where the lens was given.
        files: the calibration (``file``), ``report``, ``colmap``, ``opencv`` and ``session_copy``.
            ``kept_in_use`` is the session's earlier calibration, if that is the better one.
    """

    solution: Solution
    method: str
    unplaced: list[str]
    focal_uncertainties: dict[str, float]
    files: dict[str, Path | None]
    warnings: list[str]

    def focal_interval_px(self, view: str) -> tuple[float, float] | None:
        """The 95% interval of a view's focal length; None if it was given or is undetermined."""
        if math.isinf(uncertainty := self.focal_uncertainties.get(view, math.inf)):
            return None
        focal_px = float(self.solution.cameras[view].intrinsics[0, 0])
        return focal_px * (1 - uncertainty), focal_px * (1 + uncertainty)

    def summary(self) -> dict[str, Any]:
        """Plain data."""
        solution = self.solution
        cameras = [
            {
                "name": name,
                "K": camera.intrinsics,
                "distortion": camera.distortion,
                "cam_from_world": camera.cam_from_world,
                "fisheye": camera.fisheye,
                "size_px": camera.size_px,
                "focal_interval_px": self.focal_interval_px(name),
                "rms_px": solution.fits[name].rms_px if name in solution.fits else None,
            }
            for name, camera in solution.cameras.items()
        ]
        baselines = solution.baselines() if solution.metric else []
        return {
            "method": self.method,
            "rms_px": solution.rms_px,
            "held_out_rms_px": solution.held_out_rms_px,
            "scale": "metres" if solution.metric else "arbitrary",
            "cameras": cameras,
            "baselines": [{"views": pair, "baseline_mm": 1000 * m} for *pair, m in baselines],
            "rail_direction": solution.rail and solution.rail.direction_world,
            "unplaced": self.unplaced,
            "set_aside": [{"view": view, "instant": at} for view, at in solution.set_aside],
            **self.files,
            "warnings": self.warnings,
        }


@library_limits()
def calibrate_poses(
    source: str | Path,
    output: str | Path,
    *,
    board: str | None = None,
    intrinsics: str | Path | None = None,
    take: str | None = None,
    fisheye: bool = False,
    raw: str | None = None,
    always_use: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> PoseResult:
    """Find the cameras of a session or folder, or solve an earlier ``cameras.yaml`` again.

    Args:
        output: the camera file. Its report and exports are named after it.
        board: as ``Board.parse`` reads it. Without one, the scene's own features are used.
        intrinsics: any camera file, whose lenses are kept and whose poses are ignored.
        fisheye: fit OpenCV's equidistant model to a board.
        raw: the size and pixel format of headerless frames, such as ``640x480:Mono12p``.
        always_use: put the result to use in its session even if the one in use is better.
    """
    source, output = Path(source), Path(output)
    intrinsics = Path(intrinsics) if intrinsics else None
    files = _result_files(output, [source, *filter(None, [intrinsics])], overwrite)
    stated, sighted = Board.parse(board) if board else None, None
    if source.suffix.lower() in (".yaml", ".yml") and source.is_file():
        earlier, inputs, sighted = read_record(source)
        fisheye = fisheye or bool(earlier.get("fisheye"))
        if sighted is None:
            intrinsics = intrinsics or (source if earlier.get("lenses_given") else None)
            source, take = earlier["input"], take or (earlier.get("takes") or [None])[0]
        elif stated:
            sighted = _resized(sighted, stated, source)
    if sighted is None:
        inputs = gather_views(source, take, with_board=stated is not None, raw=raw)
        stated = stated or _board_of_take(inputs, source)
    if intrinsics:
        inputs = replace(inputs, stations=with_lenses(inputs.stations, intrinsics))
    if stated and not sighted:
        sighted = find_board(inputs, stated, source, span(progress, 0, 0.7))
    method, solution = _solve(inputs, sighted, fisheye, span(progress, 0.7 * bool(sighted), 0.97))

    progress("Writing the results", 0.97)
    lenses = _lens_evidence(inputs, solution, sighted)
    expected = [one.name for one in inputs.stations]
    if sighted and inputs.hand_held:
        solution = as_moving_camera(solution, sighted.board)
        expected = [instant for _, instant in inputs.frames or sighted.corners]
    unplaced = [name for name in expected if name not in solution.cameras]
    warnings = [*solution.warnings, *_remarks(inputs, solution, sighted)]
    uncertainties = _focal_uncertainties(inputs, solution)
    poses = RigPoses(solution.cameras, solution.metric, solution.rail, inputs.devices)
    loosest = max(uncertainties.values(), default=0.0)
    kept = None if always_use else better_poses_in_use(inputs.session, poses, loosest, unplaced)
    warnings += [kept.sentence] if kept else []
    result = PoseResult(solution, method, unplaced, uncertainties, dict(files), warnings)
    record = {
        "method": method,
        "input": link_to(source, output),
        "takes": inputs.takes,
        "lenses_given": any(one.lens for one in inputs.stations),
        "fisheye": fisheye,
        "rms_px": solution.rms_px,
        "held_out_rms_px": solution.held_out_rms_px,
        "focal_uncertainty": min(loosest, 1.0),
    }
    _write_report(files["report"], source, result, sighted, lenses)
    _write_cameras(files, inputs, poses, record | (sighted.record(inputs) if sighted else {}))
    for warning in warnings:
        logger.warning("%s", warning)
    result.files["session_copy"] = None if kept else adopt(inputs.session, "cameras", output)
    result.files["kept_in_use"] = kept.file if kept else None
    return result


def _focal_uncertainties(inputs: PoseInputs, solution: Solution) -> dict[str, float]:
    device_of, uncertainties = {one.name: one.device for one in inputs.stations}, {}
    for view, camera in solution.cameras.items():
        # A hand-held camera's views are its pictures.
        device = device_of.get(view, inputs.stations[0].device)
        if uncertainty_px := solution.focal_uncertainty_px.get(device):
            share = uncertainty_px / abs(float(camera.intrinsics[0, 0]))
            uncertainties[view] = share if share <= USELESS_FOCAL_UNCERTAINTY else math.inf
    return uncertainties


def _result_files(output: Path, inputs: list[Path], overwrite: bool) -> dict[str, Path]:
    files = {
        "file": output,
        "report": report_beside(output),
        "colmap": output.with_suffix(".colmap"),
        "opencv": output.with_suffix(".opencv.yaml"),
    }
    model = [files["colmap"] / name for name in TEXT_FILES]
    for path in (output, files["report"], files["opencv"], *model):
        check_output_file(path, inputs=inputs, overwrite=overwrite)
    return files


def _resized(sighted: Sighted, stated: Board, source: Path) -> Sighted:
    """Stored corners serve a board of another square size, but no other board."""
    found = sighted.board
    if (sorted(stated.corners), stated.pattern) != (sorted(found.corners), found.pattern):
        raise InputError(
            f"{source} holds the corners of {found}, not of {stated}. "
            "Change only the square's size, or calibrate from the pictures."
        )
    sizes = {key: getattr(stated, key) for key in ("square_m", "marker_m", "gap_share")}
    return replace(sighted, board=replace(found, **sizes))


def _board_of_take(inputs: PoseInputs, source: Path) -> Board | None:
    if inputs.board == "":
        raise InputError(
            f"{source}: the take {inputs.takes[0]} shows a board, but does not say which. "
            "Describe the board, as in chessboard:9x6:25mm, or choose a take of a scene."
        )
    return Board.parse(inputs.board) if inputs.board else None


def _solve(
    inputs: PoseInputs, sighted: Sighted | None, fisheye: bool, progress: Progress
) -> tuple[str, Solution]:
    stations = inputs.stations
    if sighted:
        options: dict[str, Any] = {"fisheye": fisheye, "progress": progress}
        return "board", solve_board(stations, sighted.corners, sighted.board, **options)
    if fisheye:
        raise InputError(
            "A fisheye lens is fitted from a board. Describe the board, or give the intrinsics."
        )
    if rides_rail(stations) and len({one.device for one in stations}) == 1:
        return "rail", solve_rail(stations, inputs.read_grey, progress)
    return "scene", solve_scene(stations, inputs.read_grey, progress)


def _remarks(inputs: PoseInputs, solution: Solution, sighted: Sighted | None) -> list[str]:
    remarks = []
    if not solution.metric:
        remarks.append(
            "The scale is arbitrary: the scene's median depth is taken as 1. "
            "For metres, calibrate from a board or on a rail."
        )
    if solution.set_aside:
        names = listed([f"{view}/{instant}" for view, instant in solution.set_aside])
        remarks.append(f"Set aside, as their corners fit no pose: {names}.")
    missed = [key for key in inputs.frames if sighted and key not in sighted.corners]
    if missed and (inputs.hand_held or len(missed) > len(inputs.frames) / 2):
        names = listed([f"{view}/{instant}" for view, instant in missed])
        remarks.append(f"The board was not found in {names}.")
    return remarks


def _lens_evidence(
    inputs: PoseInputs, solution: Solution, sighted: Sighted | None
) -> list[report.LensEvidence]:
    views_of: dict[str, list[str]] = {}
    for station in inputs.stations:
        if station.name in solution.fits:
            views_of.setdefault(station.device, []).append(station.name)
    evidence = []
    for device, views in views_of.items():
        fits = [solution.fits[view] for view in views]
        keys = (key for key in inputs.frames if key[0] in views)
        key = next((key for key in keys if not sighted or key in sighted.corners), None)
        grey = key and pictures.reduced(pictures.grey_of(inputs.read(*key)), _THUMBNAIL_PX)[0]
        evidence.append(
            report.LensEvidence(
                device,
                solution.cameras[views[0]],
                None if grey is None else pictures.to_bytes(grey),
                np.concatenate([fit.pixels for fit in fits]),
                np.concatenate([fit.residuals for fit in fits]),
                sum(fit.picture_count for fit in fits),
                solution.focal_uncertainty_px.get(device),
            )
        )
    return evidence


def _write_cameras(
    files: dict[str, Path], inputs: PoseInputs, poses: RigPoses, record: dict[str, Any]
) -> None:
    # COLMAP knows a view by its picture's file, where it has just one.
    names = {
        instant if inputs.hand_held else view: frame.path.name
        for (view, instant), frame in inputs.frames.items()
        if frame.path.stem == (instant if inputs.hand_held else view)
    }
    cameras = poses.cameras
    export_colmap_text(files["colmap"], {names.get(key, key): one for key, one in cameras.items()})
    export_opencv_yaml(files["opencv"], cameras)
    write_poses(files["file"], poses, record)


def _write_report(
    path: Path,
    source: Path,
    result: PoseResult,
    sighted: Sighted | None,
    lenses: list[report.LensEvidence],
) -> None:
    solution = result.solution
    evidence = {"scene": "the scene", "rail": "the scene and the rail's readings"}
    facts = [
        ("Solved from", str(sighted.board) if sighted else evidence[result.method]),
        (
            "Views placed",
            f"{len(solution.cameras)} of {len(solution.cameras) + len(result.unplaced)}",
        ),
        ("RMS error, px", solution.rms_px),
        ("Held-out error, px", solution.held_out_rms_px),
        ("Scale", "metres" if solution.metric else "arbitrary"),
        ("Rail direction", solution.rail and solution.rail.direction_world.round(4)),
    ]
    report.write_report(
        path,
        short_path(source),
        facts=[fact for fact in facts if fact[1] is not None],
        warnings=portable(result.warnings, [source]),
        cameras=solution.cameras,
        points_world=solution.points_world,
        metric=solution.metric,
        baselines=solution.baselines(),
        lenses=lenses,
    )

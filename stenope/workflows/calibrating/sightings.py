"""Look for the board in every picture, and keep what was seen so that it can be solved again."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from stenope.calibration.poses import detection
from stenope.calibration.poses.detection import Corners
from stenope.calibration.poses.solution import Station
from stenope.formats.cameras import read_camera_extra
from stenope.formats.pose_files import describe_corners, parse_corners, read_poses
from stenope.formats.session.portable import linked_path
from stenope.jit.compiled import thread_map
from stenope.model.board import Board
from stenope.model.errors import MALFORMED, InputError
from stenope.model.progress import Progress
from stenope.model.wording import listed
from stenope.workflows.calibrating.pose_inputs import PoseInputs

_SAMPLE_COUNT = 5
_COUNTED = {
    "chessboard": "inner corners, one fewer than its squares",
    "charuco": "squares, and its markers must be readable",
    "circles": "circles; a grid with every other row shifted is an acircles",
    "acircles": "the circles in one row, and then all rows, shifted or not",
    "aprilgrid": "tags, which must be readable and of the family 36h11",
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Sighted:
    """The board, and its corners by (view, instant)."""

    board: Board
    corners: dict[tuple[str, str], Corners]

    def record(self, inputs: PoseInputs) -> dict[str, Any]:
        """Plain data, from which ``read_record`` gives back all that a solve takes."""
        views = [
            {
                "name": one.name,
                "device": one.device,
                "size_px": one.size_px,
                "reading_m": one.reading_m,
                "corners": {
                    instant: describe_corners(seen.ids, seen.pixels)
                    for (view, instant), seen in self.corners.items()
                    if view == one.name
                },
            }
            for one in inputs.stations
        ]
        return {"board": str(self.board), "hand_held": inputs.hand_held, "views": views}


def find_board(inputs: PoseInputs, board: Board, source: Path, progress: Progress) -> Sighted:
    """Return the board as the pictures show it, and every sighting."""
    keys = list(inputs.frames)
    sample = [keys[int(i)] for i in np.unique(np.linspace(0, len(keys) - 1, _SAMPLE_COUNT) // 1)]
    if board.pattern == "chessboard":
        _check_size(board, inputs, sample, source)
    else:
        board = _settled(board, inputs, sample)
    done = count()

    def look(key: tuple[str, str]) -> Corners | None:
        progress("Finding the board", next(done) / len(keys))
        return detection.detect(inputs.read(*key), board)

    found = zip(keys, thread_map(look, keys), strict=True)
    corners = {key: seen for key, seen in found if seen}
    if not corners:
        counted = _COUNTED[board.pattern]
        names = listed(one.device for one in inputs.stations)
        raise InputError(
            f"{source}: no picture of {names} shows the board {board}. Its size counts {counted}. "
            "Check that, and that the board is in view, lit and sharp."
        )
    return Sighted(board, corners)


def read_record(path: Path) -> tuple[dict[str, Any], PoseInputs, Sighted | None]:
    """Return how a ``cameras.yaml`` was solved, and for a board what was seen."""
    document = read_camera_extra(path)
    if document is None or not isinstance(solve := document.data.get("solve"), dict):
        raise InputError(
            f"{path} was not written by 'stenope calibrate poses', so it cannot be solved again. "
            "Give the pictures' folder as the input, and this file as the intrinsics."
        )
    poses = read_poses(path)
    try:
        solve["input"] = linked_path(solve["input"], path)
        if "board" not in solve:
            return solve, PoseInputs([], {}), None
        board, stations, corners = Board.parse(solve["board"]), [], {}
        for view in solve["views"]:
            name, (width, height) = str(view["name"]), map(int, view["size_px"])
            reading_m = None if view["reading_m"] is None else float(view["reading_m"])
            station = Station(name, str(view["device"]), (width, height), reading_m)
            if solve["lenses_given"]:
                lens = poses.cameras.get(name) or next(iter(poses.cameras.values()))
                station = replace(station, lens=lens)
            stations.append(station)
            for instant, text in view["corners"].items():
                corners[name, str(instant)] = seen = Corners(*parse_corners(text))
                if len(seen.ids) < detection.LEAST_CORNERS or seen.ids.max() >= len(board.points_m):
                    raise ValueError(f"the corners of {name} at {instant} are not the board's")
        inputs = PoseInputs(stations, {}, devices=poses.devices, hand_held=solve["hand_held"])
    except MALFORMED as error:
        raise document.fault(
            ["solve"], f"this is damaged ({error}). Calibrate again from the pictures."
        ) from error
    return solve, inputs, Sighted(board, corners)


def _settled(board: Board, inputs: PoseInputs, sample: Sequence[tuple[str, str]]) -> Board:
    settled = detection.settle_layout((inputs.read(*key) for key in sample), board)
    if settled.legacy and not board.legacy:
        logger.info("The board has the legacy ChArUco layout, of OpenCV before 4.6.")
    if settled != board:
        logger.info("The pictures show the board %s.", settled)
    return settled


def _check_size(
    board: Board, inputs: PoseInputs, sample: Sequence[tuple[str, str]], source: Path
) -> None:
    """Refuse a size that the pictures contradict: a part of a board is found anywhere on it."""
    stated = max(board.corners), min(board.corners)
    sizes: list[tuple[int, int]] = []
    for key in sample:
        if (size := detection.chessboard_size(inputs.read(*key))) == stated:
            return
        sizes += [size] if size else []
    seen = max(sizes, key=sizes.count, default=stated)
    larger = seen[0] >= stated[0] and seen[1] >= stated[1]
    if sizes.count(seen) > len(sample) / 2 and (larger or seen == (stated[0] - 1, stated[1] - 1)):
        raise InputError(
            f"{source}: the pictures show a chessboard of {seen[0]}×{seen[1]} inner corners, not "
            f"{stated[0]}×{stated[1]}. Give the board as {replace(board, corners=seen)}."
        )

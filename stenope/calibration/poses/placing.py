"""A first guess at every lens and pose, from a board's corners, for bundle adjustment to refine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from stenope.calibration.poses.detection import Corners
from stenope.model.board import Board
from stenope.model.camera import Camera, camera_matrix
from stenope.model.errors import InputError
from stenope.model.wording import listed

LEAST_BOARDS = 3

_MOST_START_BOARDS = 15
_MOST_GUESSES = 12
# As shares of the board's size. The second is how far it may move between untriggered exposures.
_AGREEING_SHARE, _MOST_MOVE_SHARE = 0.06, 0.15

Sightings = Mapping[tuple[str, str], Corners]
"""A board's corners by (view, instant)."""


@dataclass(frozen=True, eq=False)
class Placement:
    """Poses in the first view's axes, and the sightings numbered so that they agree with them.

    Attributes:
        out_of_step: the views that mostly saw the board elsewhere than those before them did.
    """

    cam_from_world: dict[str, np.ndarray]
    world_from_board: dict[str, np.ndarray]
    sightings: dict[tuple[str, str], Corners]
    out_of_step: list[str]


def first_lens(
    name: str, seen: Sequence[Corners], board: Board, size_px: tuple[int, int]
) -> Camera:
    """Return a plain lens that explains one camera's sightings."""
    if len(seen) < LEAST_BOARDS:
        raise InputError(
            f"{name}: the board was found in {len(seen)} pictures, and a lens takes at least "
            f"{LEAST_BOARDS}. Record 10 or more, with the whole board in view, lit and sharp."
        )
    fullest = sorted(seen, key=lambda corners: -len(corners.ids))[: max(len(seen) // 2, 30)]
    chosen = fullest[:: -(-len(fullest) // _MOST_START_BOARDS)]
    points = [board.points_m[corners.ids].astype(np.float32) for corners in chosen]
    pixels = [corners.pixels.astype(np.float32) for corners in chosen]
    flags = cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_ASPECT_RATIO | cv2.CALIB_FIX_K3
    flags |= cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_PRINCIPAL_POINT
    stop = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 20, 1e-5)
    fits = [
        cv2.calibrateCamera(
            points, pixels, size_px, centred_camera(size_px, share).intrinsics, np.zeros(5),
            flags=flags, criteria=stop,
        )[:3]
        for share in (0.5, 1.5)
    ]  # fmt: skip
    _, intrinsics, distortion = min(fits, key=lambda fit: fit[0] if fit[1][0, 0] > 0 else np.inf)
    return Camera(intrinsics, distortion=distortion.ravel()[:5], size_px=size_px)


def centred_camera(size_px: tuple[int, int], focal_share: float) -> Camera:
    """Return a centred camera whose focal length is a share of the picture's longer side."""
    focal, (cx, cy) = focal_share * max(size_px), (np.array(size_px) - 1) / 2
    return Camera(camera_matrix(focal, focal, cx, cy), size_px=size_px)


def ideal_rays(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """Return (N, 2) directions (x/z, y/z) for (N, 2) recorded pixels."""
    undistort = cv2.fisheye.undistortPoints if camera.fisheye else cv2.undistortPoints
    return undistort(pixels.reshape(-1, 1, 2), camera.intrinsics, camera.distortion).reshape(-1, 2)


def place(sightings: Sightings, lenses: Mapping[str, Camera], board: Board) -> Placement:
    """Chain the views together through the instants that they share.

    Args:
        lenses: by view, the first of which becomes the world's origin.
    """
    options: dict[str, dict[str, list[np.ndarray]]] = {view: {} for view in lenses}
    for (view, instant), corners in sightings.items():
        options[view][instant] = _possible_poses(corners, lenses[view], board)
    placement = Placement({}, {}, {}, [])
    waiting = list(lenses)
    while waiting:
        shared = {view: options[view].keys() & placement.world_from_board for view in waiting}
        view = max(waiting, key=lambda view: len(shared[view]))
        if placement.cam_from_world and not shared[view]:
            raise InputError(
                f"{listed(waiting)} never saw the board at the same instant as "
                f"{listed(placement.cam_from_world)}. Record the board where cameras of "
                "both groups see it whole."
            )
        pose = _agreed_pose(view, options[view], placement, board) if shared[view] else np.eye(4)
        placement.cam_from_world[view] = pose
        for instant, poses in options[view].items():
            known = placement.world_from_board.setdefault(instant, np.linalg.inv(pose) @ poses[0])
            turn = int(np.argmin([_apart(pose @ known, one, board) for one in poses]))
            corners = sightings[view, instant]
            placement.sightings[view, instant] = replace(
                corners, ids=board.symmetries[turn][corners.ids]
            )
        waiting.remove(view)
    return placement


def cam_from_board(corners: Corners, camera: Camera, board: Board) -> np.ndarray:
    """Return the (4, 4) pose of a board that one picture shows."""
    points, rays = board.points_m, ideal_rays(camera, corners.pixels)
    _, turn, shift = cv2.solvePnP(
        points[corners.ids], rays, np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP
    )
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(turn)[0], shift.ravel()
    return pose


def _possible_poses(corners: Corners, camera: Camera, board: Board) -> list[np.ndarray]:
    """``cam_from_board`` under each of the board's symmetries."""
    points, pose = board.points_m, cam_from_board(corners, camera, board)
    poses = []
    for numbers in board.symmetries:
        renumbered = np.eye(4)
        renumbered[:2, :2] = np.linalg.lstsq(points[numbers, :2], points[:, :2], rcond=None)[0].T
        poses.append(pose @ renumbered)
    return poses


def _apart(one: np.ndarray, other: np.ndarray, board: Board) -> float:
    """How far two poses put the board's outer corners apart, as a share of the board's size.

    Distance along the line of sight counts for less: a first focal length leaves it in doubt.
    """
    half_x, half_y, _ = board.points_m.max(axis=0)
    outline = np.array([[x, y, 0, 1] for x in (-half_x, half_x) for y in (-half_y, half_y)])
    gaps = outline @ (one - other)[:3].T
    sight = other[:3, 3] / np.linalg.norm(other[:3, 3])
    gaps -= 0.75 * np.outer(gaps @ sight, sight)
    return float(np.linalg.norm(gaps, axis=1).mean() / (2 * np.hypot(half_x, half_y)))


def _agreed_pose(
    view: str, options: Mapping[str, list[np.ndarray]], placement: Placement, board: Board
) -> np.ndarray:
    """The ``cam_from_world`` that most of the shared instants agree on, however each is flipped."""
    boards = {key: pose for key, pose in placement.world_from_board.items() if key in options}
    sample = list(boards)[:: -(-len(boards) // _MOST_GUESSES)]
    guesses = [pose @ np.linalg.inv(boards[key]) for key in sample for pose in options[key]]
    gaps = np.array(
        [
            [min(_apart(guess @ boards[key], one, board) for one in options[key]) for key in sample]
            for guess in guesses
        ]
    )
    costs = np.minimum(gaps, 4 * _AGREEING_SHARE).mean(axis=1)
    # Where the instants cannot tell, trust the squares' colours, then that cameras stand upright.
    tied = np.flatnonzero(costs <= 2 * costs.min() + 0.005)
    if board.shows_way_up and np.any(tied % len(board.symmetries) == 0):
        tied = tied[tied % len(board.symmetries) == 0]
    upright = np.array([guesses[index][1, 1] for index in tied])
    tied = tied[upright > upright.max() - 0.5]
    best = tied[np.argmin(costs[tied])]
    if np.mean(gaps[best] < _MOST_MOVE_SHARE) <= 0.5:
        placement.out_of_step.append(view)
    return guesses[best]

"""What a rig looks at to be calibrated: boards, an evenly lit field and a lens cap."""

from functools import lru_cache

import cv2
import numpy as np

from stenope.model.board import Board
from stenope.simulation.scene import Scene, Surface, as_texture, card, placement

_BLACK, _WHITE, _BACKDROP = 0.04, 0.95, 0.3
_LONGEST_SIDE_PX = 1200
_MARKER_SHARE = 0.75
_CIRCLE_RADIUS = 0.3
_DICTIONARY = "DICT_4X4_1000"
_TILT_DEG = (15.0, 35.0)
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


def lens_cap() -> Scene:
    """Return nothing at all."""
    return ()


def flat_field(reflectance: float = 1.0) -> Scene:
    """Return an even grey wall that fills any view along +z."""
    return (card(as_texture(np.full((2, 2, 3), reflectance)), (1e4, 1e4), placement((0, 0, 500))),)


def board_scene(board: Board, world_from_board: np.ndarray) -> Scene:
    """Return a board before a plain wall. ``board.points_m`` are its corners in its own frame."""
    return (*flat_field(_BACKDROP), _printed(board).moved(world_from_board))


def board_distance_m(board: Board) -> float:
    """Return the distance at which a board fills half of a default camera's picture."""
    across, down, _ = np.ptp(board.points_m, axis=0) + 2 * board.square_m
    return 2.5 * max(across, down * 4 / 3)


def board_pose(index: int, distance_m: float, seed: int = 0) -> np.ndarray:
    """Return (4, 4) ``world_from_board``. A run of poses tilts every way and roams the picture."""
    rng = np.random.default_rng([seed, index])
    lean, place = _GOLDEN_ANGLE * index + seed, 2.1 * _GOLDEN_ANGLE * index + seed
    tilt_deg, away = rng.uniform(*_TILT_DEG), np.sqrt(rng.uniform(0.1, 1))
    turn_deg = (tilt_deg * np.cos(lean), tilt_deg * np.sin(lean), rng.uniform(-12, 12))
    direction = np.array([0.13 * away * np.cos(place), 0.09 * away * np.sin(place), 1])
    return placement(direction * distance_m * rng.uniform(0.92, 1.12), turn_deg)


@lru_cache(maxsize=4)
def _printed(board: Board) -> Surface:
    """Return the board with a white margin, facing -z."""
    extent = np.ptp(board.points_m[:, :2], axis=0) / board.square_m + 2
    square_px = 16 * max(_LONGEST_SIDE_PX // (16 * round(extent.max())), 1)
    if board.pattern == "charuco":
        white = _charuco(board, board.size, square_px) / 255
    elif board.pattern == "chessboard":
        squares = np.indices([side + 1 for side in board.corners[::-1]]).sum(axis=0) % 2
        white = np.kron(squares, np.ones((square_px, square_px)))
    else:
        square_px = 20 * -(-square_px // 20)  # A tag's bits and usual gaps are then whole pixels.
        x, y = (np.arange(n) - (n - 1) / 2 for n in np.rint(extent * square_px))
        places = np.stack(np.meshgrid(x, y), axis=-1) / square_px
        white = (_aprilgrid if board.pattern == "aprilgrid" else _circles)(board, places)
    sheet = np.pad(white, square_px * 3 // 4, constant_values=1)
    texture = as_texture((_BLACK + (_WHITE - _BLACK) * sheet)[..., None])
    return card(texture, np.array(sheet.shape[::-1]) * board.square_m / square_px, np.eye(4))


def _charuco(board: Board, squares: tuple[int, int], square_px: int) -> np.ndarray:
    markers = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, board.dictionary or _DICTIONARY))
    marker_m = board.marker_m or _MARKER_SHARE * board.square_m
    layout = cv2.aruco.CharucoBoard(squares, board.square_m, marker_m, markers)
    layout.setLegacyPattern(board.legacy)
    return layout.generateImage((squares[0] * square_px, squares[1] * square_px))


def _circles(board: Board, places: np.ndarray) -> np.ndarray:
    """Whether the print is white at (..., 2) places, which are in squares from its middle."""
    from scipy.spatial import KDTree

    distances, _ = KDTree(board.points_m[:, :2] / board.square_m).query(places)
    return distances > _CIRCLE_RADIUS


def _aprilgrid(board: Board, places: np.ndarray) -> np.ndarray:
    """The same for Kalibr's layout: tags from the bottom left, with black squares between them."""
    family = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
    across, down = board.size
    tags = np.array([family.generateImageMarker(i, 10, borderBits=2) for i in range(across * down)])
    from_corner = places * (1, -1) + board.points_m[:, :2].max(axis=0) / board.square_m
    cell, within = np.divmod(from_corner, 1 + board.gap_share)
    in_tag = np.all((within < 1) & (cell >= 0) & (cell < board.size), axis=-1)
    in_square = np.all((within >= 1) & (cell >= -1) & (cell < board.size), axis=-1)
    tag = np.clip(cell @ (1, across), 0, len(tags) - 1).astype(int)
    right, up = np.moveaxis(np.minimum(10 * within, 9).astype(int), -1, 0)
    return np.where(in_tag, tags[tag, up, 9 - right] > 0, ~in_square)

"""Find a board's corners in a picture, to a fraction of a pixel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from stenope.calibration.poses import grids, pictures
from stenope.calibration.poses.subpixel import centred, tag_corners
from stenope.model.board import Board

LEAST_CORNERS = 6

_SEARCH_SIDE_PX = 1600
_GLANCE_SIDE_PX = 640
_LEAST_MARKERS = 5
# Each of these begins with the smaller dictionaries of its marker size.
_DICTIONARIES = (
    *(f"DICT_{bits}X{bits}_1000" for bits in range(4, 8)),
    *("DICT_ARUCO_ORIGINAL", "DICT_APRILTAG_36H11", "DICT_APRILTAG_25H9", "DICT_APRILTAG_16H5"),
)


@dataclass(frozen=True, eq=False)
class Corners:
    """(corner,) numbers in ``Board.points_m``, and their (corner, 2) pixels."""

    ids: np.ndarray
    pixels: np.ndarray


def detect(image: np.ndarray, board: Board) -> Corners | None:
    """Return the corners of a board that is black on white or white on black, or None.

    A chessboard and a grid of circles must be seen whole.
    """
    grey = pictures.grey_of(image)
    for small, factor in _search_copies(grey):
        if found := _find(small, board):
            rough = pictures.enlarged_pixels(found.pixels, factor)
            place = tag_corners if board.pattern == "aprilgrid" else centred
            pixels, good = place(pictures.without_specks(grey), found.ids, rough, board)
            corners = Corners(found.ids[good], pixels[good])
            if good.mean() > 0.5 and _spans_plane(corners, board):
                return corners
    return None


def glance(image: np.ndarray, board: Board) -> np.ndarray | None:
    """Return (corner, 2) rough pixels, or None, quickly enough for a live display."""
    small, factor = pictures.reduced(pictures.grey_of(image), _GLANCE_SIDE_PX)
    picture = pictures.to_bytes(small)
    found = _find(picture, _settled([picture], board), thorough=False)
    return pictures.enlarged_pixels(found.pixels, factor) if found else None


def settle_layout(images: Iterable[np.ndarray], board: Board) -> Board:
    """Return the board that some pictures show: its markers, layout and which side is across."""
    return _settled([next(_search_copies(pictures.grey_of(image)))[0] for image in images], board)


def chessboard_size(image: np.ndarray) -> tuple[int, int] | None:
    """Return the inner corners of the chessboard in a picture, whatever its size, longer first."""
    picture = next(_search_copies(pictures.grey_of(image)))[0]
    if min(picture.shape) < 16:
        return None
    flags = cv2.CALIB_CB_LARGER | cv2.CALIB_CB_NORMALIZE_IMAGE
    found, _, grid = cv2.findChessboardCornersSBWithMeta(picture, (3, 3), flags)
    return (max(grid.shape[:2]), min(grid.shape[:2])) if found else None


def _search_copies(grey: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """8-bit copies to search, the likeliest first, each with how much it is reduced."""
    small, factor = pictures.reduced(grey, _SEARCH_SIDE_PX)
    if (noise := pictures.noise_of(small)) > 0.02:
        small = cv2.GaussianBlur(pictures.without_specks(small), (0, 0), min(0.5 + 10 * noise, 2))
    yield pictures.to_bytes(small), factor
    # A lamp or a window in the picture leaves the board in its shadows.
    smaller, further = pictures.reduced(small, _SEARCH_SIDE_PX // 2)
    lifted = np.sqrt(np.maximum(cv2.GaussianBlur(smaller, (0, 0), 0.8), 0))
    yield pictures.to_bytes(lifted), factor * further


def _find(picture: np.ndarray, board: Board, thorough: bool = True) -> Corners | None:
    if min(picture.shape) < 16:
        return None
    if board.pattern == "chessboard":
        return _find_chessboard(picture, board, thorough)
    for copy in (picture, ~picture):
        if board.pattern == "charuco":
            found = _find_charuco(copy, board)
        elif board.pattern == "aprilgrid":
            found = Corners(*tags) if (tags := grids.find_tags(copy, board)) else None
        else:
            centres = grids.find_circles(copy, board)
            found = None if centres is None else Corners(np.arange(len(centres)), centres)
        if found and _spans_plane(found, board):
            return found
    return None


def _settled(copies: list[np.ndarray], board: Board) -> Board:
    if board.pattern == "charuco":
        return _best_layout(copies, board)
    # These two are other boards when their sides are swapped, and people count either side first.
    if board.pattern in ("acircles", "aprilgrid") and board.corners[0] != board.corners[1]:
        for layout in (board, replace(board, corners=board.corners[::-1])):
            if any(_find(one, layout) for one in copies):
                return layout
    return board


def _find_chessboard(picture: np.ndarray, board: Board, thorough: bool) -> Corners | None:
    quick = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
    searches = [(cv2.findChessboardCorners, copy, quick) for copy in (picture, ~picture)]
    if thorough:
        searches.insert(1, (cv2.findChessboardCornersSB, picture, cv2.CALIB_CB_NORMALIZE_IMAGE))
    for search, copy, flags in searches:
        found, pixels = search(copy, board.corners, flags=flags)
        if found and grids.is_regular(pixels, board):
            grid = pixels.reshape(*board.corners[::-1], 2).astype(np.float64)
            (x1, y1), (x2, y2) = grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]
            grid = grid[::-1] if x1 * y2 < x2 * y1 else grid
            pixels = _dark_square_first(picture, grid).reshape(-1, 2)
            return Corners(np.arange(len(pixels)), pixels)
    return None


def _dark_square_first(picture: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Turn the numbering by half if that makes the first square dark."""
    middles = (grid[1:, 1:] + grid[:-1, :-1] + grid[1:, :-1] + grid[:-1, 1:]) / 4
    x, y = np.clip(middles, 0, np.array(picture.shape[::-1]) - 1).astype(int).transpose(2, 0, 1)
    shades, like_first = picture[y, x], np.indices(x.shape).sum(axis=0) % 2 == 0
    first_is_light = shades[like_first].mean() > shades[~like_first].mean()
    return grid[::-1, ::-1] if first_is_light and not like_first[-1, -1] else grid


def _aruco_board(board: Board) -> "cv2.aruco.CharucoBoard":
    markers = cv2.aruco.getPredefinedDictionary(
        getattr(cv2.aruco, board.dictionary or _DICTIONARIES[0])
    )
    aruco_board = cv2.aruco.CharucoBoard(board.size, 1.0, board.marker_share, markers)
    aruco_board.setLegacyPattern(board.legacy)
    return aruco_board


def _find_charuco(picture: np.ndarray, board: Board) -> Corners | None:
    pixels, ids, *_ = cv2.aruco.CharucoDetector(_aruco_board(board)).detectBoard(picture)
    if ids is None or len(ids) < LEAST_CORNERS:
        return None
    return Corners(ids.ravel().astype(np.intp), pixels.reshape(-1, 2).astype(np.float64))


def _spans_plane(corners: Corners, board: Board) -> bool:
    """Whether there are two rows and two columns with two corners each, as a pose needs."""
    places = np.divmod(corners.ids, board.corners[0])
    return len(corners.ids) >= LEAST_CORNERS and all(
        np.sum(np.bincount(place) >= 2) >= 2 for place in places
    )


def _best_layout(copies: list[np.ndarray], board: Board) -> Board:
    """Of the boards that the description may mean, the one on which most markers lie in place."""
    best: Board = board
    best_sides: list[float] = []
    names = dict.fromkeys(filter(None, [board.dictionary, *_DICTIONARIES]))
    for name, shown in product(names, (copies, [~one for one in copies])):
        dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))
        markers = [cv2.aruco.ArucoDetector(dictionary).detectMarkers(one) for one in shown]
        for corners, legacy in product((board.corners, board.corners[::-1]), (False, True)):
            layout = replace(board, corners=corners, dictionary=name, legacy=legacy)
            sides = [side for one in markers for side in _marker_sides(one[0], one[1], layout)]
            if len(sides) > len(best_sides):
                best, best_sides = layout, sides
        if len(best_sides) >= 5 * len(copies):
            break
    if not best_sides or board.marker_m:
        return best
    share = np.clip(np.median(best_sides), 0.3, 0.95).round(2)
    return replace(best, marker_m=float(share * board.square_m))


def _marker_sides(
    outlines: Sequence[np.ndarray], ids: np.ndarray | None, board: Board
) -> list[float]:
    """The sides, in squares, of the markers that lie upright where a board has them."""
    places = np.array(_aruco_board(board).getObjPoints())[..., :2]
    on_board = np.zeros(0, bool) if ids is None else ids.ravel() < len(places)
    if ids is None or on_board.sum() < _LEAST_MARKERS:
        return []
    seen, places = np.array(outlines).reshape(-1, 4, 2)[on_board], places[ids.ravel()[on_board]]
    homography = cv2.findHomography(seen.mean(axis=1), places.mean(axis=1), cv2.RANSAC, 0.25)[0]
    if homography is None:
        return []
    laid = cv2.perspectiveTransform(seen, homography)
    in_place = np.abs(laid - places).max(axis=(1, 2)) < 0.35
    return np.linalg.norm(laid - np.roll(laid, 1, axis=1), axis=2).mean(axis=1)[in_place].tolist()

"""Place a board's corners to a few hundredths of a pixel, as the centres of a point symmetry.

A half turn about a corner leaves the pattern as it is, whatever the blur or the tone curve, so
every edge pixel around it has a say and none is biased by them. The same holds about a circle's
centre, and there the turn is made in the board's plane, so perspective does not shift it either.
"""

import cv2
import numpy as np

from stenope.calibration.poses.pictures import with_slopes
from stenope.imaging.resampling import read_exactly_at
from stenope.model.board import Board

# In squares. A tag's corner is symmetric only as far as its black border reaches.
_REACH = {"chessboard": 0.4, "charuco": 0.4, "circles": 0.5, "acircles": 0.5, "aprilgrid": 0.12}
_SAMPLES_ACROSS = 17
_NEIGHBOURHOOD = 1.5
_OUTLINE_INSET_PX = 1.5
_ROUNDS = 5
_MOST_ASYMMETRY = 0.5
_MOST_MOVE = 0.25


def centred(
    grey: np.ndarray, ids: np.ndarray, pixels: np.ndarray, board: Board
) -> tuple[np.ndarray, np.ndarray]:
    """Return (corner, 2) pixels near the given ones, and whether each is a corner indeed."""
    # Circles in shifted rows lie nearest along the diagonal.
    places = (
        board.points_m[ids, :2] / board.square_m / (2**0.5 if board.pattern == "acircles" else 1)
    )
    reach, steps = _REACH[board.pattern], _steps(board)
    moved = pixels
    for attempt in range(_ROUNDS):
        if attempt < 2:
            slopes, curves = _local_maps(places, moved)
            spacing_px = np.sqrt(np.abs(np.linalg.det(slopes)))
            straight, bent = steps @ slopes, _squares(steps) @ curves
        if attempt == 0:
            layers = _with_gradients(grey, float(np.median(spacing_px)) * reach / _SAMPLES_ACROSS)
        ahead, behind = (moved[:, None] + bent + sign * straight for sign in (1, -1))
        limits = np.array(grey.shape[::-1]) - 1
        inside = np.all([(one >= 0) & (one <= limits) for one in (ahead, behind)], axis=(0, 3))
        ahead, behind = (
            read_exactly_at(layers, one) * inside[..., None] for one in (ahead, behind)
        )
        change = ahead - behind
        # The last two terms take up light that grows across the corner.
        slanted = (ahead + behind)[..., :1] * steps
        jacobian = np.concatenate([change[..., 1:], slanted], axis=-1)
        normal = jacobian.swapaxes(1, 2) @ jacobian + 1e-9 * np.eye(4)
        step = np.linalg.solve(normal, jacobian.swapaxes(1, 2) @ change[..., :1])[:, :2, 0]
        reach_px = 0.1 * spacing_px[:, None]
        moved = moved - np.clip(step, -reach_px, reach_px)
    contrast = np.var(ahead[..., 0] + behind[..., 0], axis=1)
    good = np.mean(change[..., 0] ** 2, axis=1) < _MOST_ASYMMETRY * contrast
    good &= np.linalg.norm(moved - pixels, axis=1) < _MOST_MOVE * spacing_px
    return moved, good & (inside.mean(axis=1) > 0.3)


def tag_corners(
    grey: np.ndarray, ids: np.ndarray, pixels: np.ndarray, board: Board
) -> tuple[np.ndarray, np.ndarray]:
    """The same for an AprilGrid, given the four corners of each tag's outline in turn."""
    outlines = pixels.reshape(-1, 4, 2)
    side_px = np.median(np.linalg.norm(np.diff(outlines, axis=1), axis=-1))
    # A thresholded outline lies inside its tag.
    outwards = (outlines - outlines.mean(axis=1, keepdims=True)).reshape(-1, 2)
    start = pixels + _OUTLINE_INSET_PX * outwards / np.linalg.norm(outwards, axis=1, keepdims=True)
    start = np.clip(start, 0, np.array(grey.shape[::-1]) - 1)
    window = (max(round(_REACH["aprilgrid"] * side_px), 2),) * 2
    stop = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 1e-3)
    edges_meet = cv2.cornerSubPix(grey, start.astype(np.float32), window, (-1, -1), stop)
    edges_meet = edges_meet.reshape(-1, 2).astype(np.float64)
    # OpenCV leaves a corner where it was if it finds none.
    found = np.linalg.norm(edges_meet - start, axis=1) > 1e-3
    symmetric, good = centred(grey, ids, edges_meet, board)
    # Only with black squares between the tags have their corners a symmetry.
    return (symmetric, good) if good.mean() > 0.5 else (edges_meet, found)


def _steps(board: Board) -> np.ndarray:
    """(sample, 2) offsets in squares, over half of the window: the other half is their mirror."""
    reach = _REACH[board.pattern]
    line = np.linspace(-reach, reach, _SAMPLES_ACROSS)
    steps = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)[: _SAMPLES_ACROSS**2 // 2]
    if board.pattern in ("circles", "acircles"):
        return steps[np.linalg.norm(steps, axis=1) <= reach]
    # Keep to the edges, and on a ChArUco board clear of the markers' bits.
    margin = (1 - board.marker_share) / 2 if board.pattern == "charuco" else reach / 2
    return steps[np.abs(steps).min(axis=1) <= max(margin, 0.05) + 1e-6]


def _squares(steps: np.ndarray) -> np.ndarray:
    u, v = np.moveaxis(steps, -1, 0)
    return np.stack([u * u, u * v, v * v], axis=-1)


def _local_maps(places: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each corner's (2, 2) linear and (3, 2) quadratic terms from squares to pixels.

    The quadratic ones hold perspective and distortion, which would shift a wide window's centre.
    """
    apart = places - places[:, None]
    weights = np.exp(-np.sum(apart**2, axis=-1) / (2 * _NEIGHBOURHOOD**2)) + 1e-6
    design = np.concatenate([np.ones_like(apart[..., :1]), apart, _squares(apart)], axis=-1)
    weighted = design.swapaxes(1, 2) * weights[:, None]
    # With only two rows of corners, a curvature is undetermined, and is then taken as none.
    stiffness = np.diag([0, 1e-9, 1e-9, 0.02, 0.02, 0.02])
    terms = np.linalg.solve(weighted @ design + stiffness, weighted @ pixels)
    return terms[:, 1:3], terms[:, 3:]


def _with_gradients(grey: np.ndarray, half_step_px: float) -> np.ndarray:
    """(row, column, 3) values and slopes, smooth enough to be sampled sparsely."""
    return with_slopes(cv2.GaussianBlur(grey, (0, 0), max(1.5 * half_step_px, 0.8)))

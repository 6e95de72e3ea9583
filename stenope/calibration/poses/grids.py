"""Find a grid of circles or an AprilGrid roughly, in an 8-bit picture that is black on white."""

from itertools import product

import cv2
import numpy as np

from stenope.model.board import Board

_LEAST_TAGS = 3
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float32)
# Kalibr prints a tag's black border two bits wide, and most other generators one.
_BORDER_BITS = (2, 1)
# The squares between the tags touch their corners. A darker threshold parts the outlines there.
_THRESHOLD_OFFSETS = (20, 40, 7)


def find_circles(picture: np.ndarray, board: Board) -> np.ndarray | None:
    """Return the (corner, 2) centres of all circles, numbered as seen from the board's front."""
    settings = cv2.SimpleBlobDetector.Params()
    settings.minArea, settings.maxArea = 12, picture.size / np.prod(board.corners)
    settings.minDistBetweenBlobs, settings.minConvexity = 4, 0.85
    settings.minThreshold, settings.maxThreshold, settings.thresholdStep = 20, 230, 15
    blobs = cv2.SimpleBlobDetector.create(settings)
    # The search for a grid is slow among many blobs, and fails loudly among too few.
    if not 1 <= len(blobs.detect(picture)) / np.prod(board.corners) <= 10:
        return None
    shifted = board.pattern == "acircles"
    layout = cv2.CALIB_CB_ASYMMETRIC_GRID if shifted else cv2.CALIB_CB_SYMMETRIC_GRID
    for flags in (layout, layout | cv2.CALIB_CB_CLUSTERING):
        found, pixels = cv2.findCirclesGrid(picture, board.corners, flags=flags, blobDetector=blobs)
        if found and is_regular(pixels, board):
            return _best_numbering(pixels.reshape(*board.corners[::-1], 2), board)
    return None


def _best_numbering(grid: np.ndarray, board: Board) -> np.ndarray:
    """Of the (row, column, 2) grid's flips, one that the board's layout fits, unmirrored if any."""
    places = board.points_m[:, :2] / board.square_m
    flips = [grid[::down, ::across].reshape(-1, 2) for down, across in product((1, -1), repeat=2)]
    if board.pattern == "acircles" and len(grid) % 2 == 0:
        # With an even number of rows, OpenCV may list each two of them the wrong way round.
        flips += [one.reshape(-1, 2, *grid.shape[1:])[:, ::-1].reshape(-1, 2) for one in flips]
    misfits = []
    for pixels in flips:
        homography = cv2.findHomography(places, pixels)[0]
        laid = cv2.perspectiveTransform(places[None], homography)[0]
        mirrored = np.linalg.det(homography) < 0
        misfits.append((np.linalg.norm(laid - pixels, axis=1).mean() + 0.1) * (1 + mirrored / 5))
    return flips[int(np.argmin(misfits))].astype(np.float64)


def is_regular(pixels: np.ndarray, board: Board) -> bool:
    """Return whether each of a whole board's points lies about midway between its neighbours."""
    grid = pixels.reshape(*board.corners[::-1], 2)
    down = (grid[::2], grid[1::2]) if board.pattern == "acircles" else (grid,)
    for lines in (*down, grid.swapaxes(0, 1)):
        steps = np.diff(lines, axis=0)
        kinks = np.linalg.norm(np.diff(steps, axis=0), axis=-1)
        if np.any(kinks > 0.5 * np.linalg.norm(steps[1:], axis=-1)):
            return False
    return True


def find_tags(picture: np.ndarray, board: Board) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the (corner,) numbers and (corner, 2) pixels of an AprilGrid's readable tags."""
    across, down = board.size
    outlines: dict[int, np.ndarray] = {}
    for border_bits, offset in product(_BORDER_BITS, _THRESHOLD_OFFSETS):
        if len(outlines) < across * down:
            found = _read_tags(picture, border_bits, offset)
            outlines = {tag: one for tag, one in found.items() if tag < across * down} | outlines
    if len(outlines) < _LEAST_TAGS or (axes := _grid_axes(outlines, across)) is None:
        return None
    row, column = np.divmod(list(outlines), across)
    right, up = (_SQUARE @ axes.T > 0).T
    # Tags are numbered from the bottom row up, and the board's points from the top row down.
    ids = (2 * (down - row[:, None]) - 1 - up) * 2 * across + 2 * column[:, None] + right
    return ids.ravel(), np.concatenate(list(outlines.values())).astype(np.float64)


def _read_tags(picture: np.ndarray, border_bits: int, offset: int) -> dict[int, np.ndarray]:
    settings = cv2.aruco.DetectorParameters()
    settings.markerBorderBits, settings.adaptiveThreshConstant = border_bits, offset
    settings.minMarkerDistanceRate = 0.02
    settings.perspectiveRemovePixelPerCell, settings.perspectiveRemoveIgnoredMarginPerCell = 8, 0.3
    tags = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
    outlines, ids, _ = cv2.aruco.ArucoDetector(tags, settings).detectMarkers(picture)
    found = zip([] if ids is None else ids.ravel(), outlines, strict=True)
    # Of two outlines of one tag, the outer one stands.
    return {int(tag): one[0] for tag, one in sorted(found, key=lambda x: cv2.contourArea(x[1]))}


def _grid_axes(outlines: dict[int, np.ndarray], across: int) -> np.ndarray | None:
    """The (2, 2) directions to the next tag in a row and to the next row, in a tag's own axes.

    Generators differ in which way up they print the tags, so the neighbours are asked. None if
    they disagree, as they do when the grid has another number of columns.
    """
    votes: list[list[np.ndarray]] = [[], []]
    for tag, outline in outlines.items():
        own_from_pixel = cv2.getPerspectiveTransform(outline, _SQUARE)
        for axis, other in enumerate((tag + 1 if (tag + 1) % across else -1, tag + across)):
            if other in outlines:
                centre = cv2.perspectiveTransform(outlines[other][None], own_from_pixel)[0].mean(0)
                votes[axis].append(np.sign(centre) * (np.abs(centre) > 1))
    if not all(votes):
        return None
    axes = np.array([np.mean(each, axis=0) for each in votes])
    sure = np.abs(axes).max(axis=1).min() > 0.9 and abs(np.linalg.det(np.rint(axes))) == 1
    return np.rint(axes) if sure else None

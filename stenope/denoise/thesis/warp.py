"""W(p): where a square of one view lies in all the others, to the nearest pixel."""

import numpy as np

from stenope.denoise.thesis.stack import MARGIN_PX, PaddedViews
from stenope.imaging.transfer import ideal_pixel, project_ideal
from stenope.jit.compiled import kernel
from stenope.model.geometry import Geometry

UNSEEN = -1
"""In place of the index of a square that a view does not hold."""


class Warp:
    """Carries squares from a reference view into every view of a stack."""

    def __init__(self, stack: PaddedViews, geometry: Geometry, reference: int) -> None:
        self.stack, self.reference = stack, reference
        self._lenses = np.ascontiguousarray(geometry.lenses, np.float64)
        views = range(len(stack.sizes))
        self._matrices = np.array([geometry.pixel_from_pixel(view, reference) for view in views])

    def corners(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        disparities: np.ndarray,
        side_px: int,
        overhang_px: int = 0,
    ) -> np.ndarray:
        """Return each square's top-left corner in each view, as an index into the flat weights.

        A square moves with its central pixel. The first three arguments, the reference view's
        corners and their disparities, broadcast together; the result has a further, last axis for
        the views. A square that sticks out of a view by more than the overhang is ``UNSEEN``.
        """
        squares = np.stack(np.broadcast_arrays(rows, columns, disparities), axis=-1, dtype=float)
        corners = np.empty((*squares.shape[:-1], len(self._matrices)), np.int64)
        _locate(
            np.ascontiguousarray(squares.reshape(-1, 3)),
            self._matrices,
            self._lenses,
            self.stack.sizes,
            self.stack.weights.shape,
            self.reference,
            side_px,
            overhang_px,
            corners.reshape(-1, len(self._matrices)),
        )
        return corners


@kernel
def _locate(
    squares: np.ndarray,
    matrices: np.ndarray,
    lenses: np.ndarray,
    sizes: np.ndarray,
    shape: tuple[int, int, int],
    reference: int,
    side_px: int,
    overhang_px: int,
    corners: np.ndarray,
) -> None:
    half, slack = side_px // 2, overhang_px - side_px
    centres, own_lens = np.empty((len(squares), 2)), lenses[reference]
    for i in range(len(squares)):
        centre = ideal_pixel(own_lens, squares[i, 1] + half, squares[i, 0] + half)
        centres[i, 0], centres[i, 1] = centre
    for view in range(len(sizes)):
        matrix, lens = matrices[view], lenses[view]
        for i in range(len(squares)):
            top, left = squares[i, 0], squares[i, 1]
            if view != reference:
                x, y, _ = project_ideal(matrix, lens, centres[i, 0], centres[i, 1], squares[i, 2])
                top, left = np.floor(y + 0.5) - half, np.floor(x + 0.5) - half
            corners[i, view] = UNSEEN
            fits = top <= sizes[view, 0] + slack and left <= sizes[view, 1] + slack
            if fits and min(top, left) >= -overhang_px:
                row = view * shape[1] + int(top) + MARGIN_PX
                corners[i, view] = row * shape[2] + int(left) + MARGIN_PX

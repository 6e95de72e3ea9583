"""The normal equations of a rig's faults, solved in time that is linear in the number of views.

A small rig's are solved directly. A large rig's are solved directly only for the faults that vary
smoothly over it, and conjugate gradients find the rest, which each view's neighbours pin down.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stenope.denoise.survey.geometry.rig import AdjustableGeometry
from stenope.jit.compiled import thread_map

MOST_DIRECT_VIEWS = 36

_TREND_VARIANCE = 1e2
_MOST_STEPS = 40
_SETTLED_CHI2 = 0.005  # What further steps could still gain, for each view.


@dataclass(frozen=True, eq=False)
class AnchorEquations:
    """What one anchor's ties say of its views, with the points eliminated.

    The matrix is ``blocks`` on its diagonal, less ``coupling`` times its own transpose.

    Attributes:
        views: (view,) indices in the rig.
        blocks: (view, parameter, parameter).
        coupling: (view, parameter, 3 × point).
        pull: (view, parameter) the right side, for a step from the present parameters.
    """

    views: np.ndarray
    blocks: np.ndarray
    coupling: np.ndarray
    pull: np.ndarray


class NormalEquations:
    """The unknowns are the views' own parameters, flattened, and then the trends' amounts."""

    def __init__(
        self, rig: AdjustableGeometry, anchors: Sequence[AnchorEquations], weight: float
    ) -> None:
        """``weight`` scales what the anchors say against the prior."""
        self._rig, self._anchors, self._weight = rig, anchors, weight
        self._trends = rig.trends.reshape(rig.own.size, -1)
        self._fixed = rig.fixed.reshape(rig.own.size, -1)
        self._direct = len(rig.own) <= MOST_DIRECT_VIEWS
        self._basis = np.eye(len(rig.own)) if self._direct else _smooth_basis(rig)
        self._blocks, pull = np.zeros((*rig.own.shape, rig.own.shape[1])), np.zeros(rig.own.shape)
        for each in anchors:
            self._blocks[each.views] += each.blocks
            pull[each.views] += each.pull
        self._stiffness = weight * self._blocks.max()
        self._pull = self._with_trends(weight * pull + self._data_times(rig.parameters))

    def solve(self, variances: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return the unknowns under (view, parameter) prior variances. ``start`` is a guess."""
        if self._direct:
            matrix, sizes = self._in_basis(variances)
            return sizes * np.linalg.solve(matrix, sizes * self._pull)
        return self._iterated(variances, self._block_inverses(variances), start)

    def posterior(self, variances: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what ``solve`` does, and the (view, parameter) variances that are left."""
        if self._direct:
            covariance = self._basis_inverse(variances)
            left = covariance.diagonal()[: variances.size].reshape(variances.shape)
            return covariance @ self._pull, left
        # Among many views, the doubt about the others adds little to that about one.
        inverses = self._block_inverses(variances)
        return self._iterated(variances, inverses, start), np.einsum("vii->vi", inverses)

    def _with_trends(self, of_views: np.ndarray) -> np.ndarray:
        return np.append(of_views, of_views.ravel() @ self._trends)

    def _data_times(self, parameters: np.ndarray) -> np.ndarray:
        """The anchors' matrix times (view, parameter) values."""
        product = (self._blocks @ parameters[..., None])[..., 0]
        for each in self._anchors:
            flat = each.coupling.reshape(-1, each.coupling.shape[2])
            moved = flat @ (parameters[each.views].ravel() @ flat)
            product[each.views] -= moved.reshape(len(each.views), -1)
        return self._weight * product

    def _projected(self, of_views: np.ndarray, views: np.ndarray | slice) -> np.ndarray:
        """(function × parameter, any) sums of (view, parameter, any) values over the basis."""
        basis, size = self._basis[views], of_views.shape[1]
        sums = basis.T @ of_views.reshape(len(basis), -1)
        return sums.reshape(basis.shape[1] * size, sums.shape[1] // size)

    def _projected_blocks(self, blocks: np.ndarray) -> np.ndarray:
        """The matrix in the basis, of one that has (view, parameter, parameter) diagonal blocks."""
        spread = blocks[:, :, None] * self._basis[:, None, :, None]
        return self._projected(spread, np.s_[:])

    @cached_property
    def _data_in_basis(self) -> np.ndarray:
        """The whole matrix but for the prior. The basis holds the trends and what is fixed."""

        def through_points(anchor: AnchorEquations) -> np.ndarray:
            coupling = self._projected(anchor.coupling, anchor.views)
            return coupling @ coupling.T

        normal = self._projected_blocks(self._blocks)
        for coupled in thread_map(through_points, self._anchors):
            normal -= coupled
        normal *= self._weight
        trends, fixed = (self._projected(x, np.s_[:]) for x in (self._rig.trends, self._rig.fixed))
        along = normal @ trends
        normal += self._stiffness * fixed @ fixed.T
        return np.block([[normal, along], [along.T, trends.T @ along]])

    def _in_basis(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whole matrix in the basis, scaled to a unit diagonal, and the factors that did so."""
        matrix, size = self._data_in_basis.copy(), variances.shape[1]
        count = self._basis.shape[1] * size
        for parameter, own in enumerate(variances.T):
            matrix[parameter:count:size, parameter:count:size] += self._basis.T / own @ self._basis
        matrix[count:, count:] += np.eye(len(matrix) - count) / _TREND_VARIANCE
        sizes = 1 / np.sqrt(np.abs(matrix.diagonal()))
        matrix *= sizes
        matrix *= sizes[:, None]
        # Rounding must not outweigh the prior, which is all that holds some directions.
        np.fill_diagonal(matrix, 1 + 1e-11)
        return matrix, sizes

    def _basis_inverse(self, variances: np.ndarray) -> np.ndarray:
        matrix, sizes = self._in_basis(variances)
        return np.linalg.inv(matrix) * sizes * sizes[:, None]

    @cached_property
    def _diagonal_blocks(self) -> np.ndarray:
        blocks = self._blocks * (1 + 1e-11 * np.eye(self._blocks.shape[1]))
        for each in self._anchors:
            blocks[each.views] -= each.coupling @ each.coupling.swapaxes(1, 2)
        return self._weight * blocks

    def _block_inverses(self, variances: np.ndarray) -> np.ndarray:
        """(view, parameter, parameter) each view's covariance, were all the others known."""
        priors = np.eye(variances.shape[1]) / variances[..., None]
        return np.linalg.inv(self._diagonal_blocks + priors)

    def _iterated(self, variances: np.ndarray, inverses: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Conjugate gradients, preconditioned by each view alone and by all in the basis."""
        count, shape, smooth = variances.size, variances.shape, self._basis_inverse(variances)
        priors = np.append(variances, np.full(len(at) - count, _TREND_VARIANCE))

        def times(unknowns: np.ndarray) -> np.ndarray:
            own, shared = unknowns[:count], unknowns[count:]
            data = self._data_times((own + self._trends @ shared).reshape(shape))
            product = self._with_trends(data) + unknowns / priors
            product[:count] += self._stiffness * self._fixed @ (own @ self._fixed)
            return product

        def smooth_step(rest: np.ndarray) -> np.ndarray:
            step = smooth @ np.append(self._basis.T @ rest[:count].reshape(shape), rest[count:])
            own, shared = np.split(step, [self._basis.shape[1] * shape[1]])
            return np.append(self._basis @ own.reshape(-1, shape[1]), shared)

        at = at + smooth_step(self._pull - times(at))
        rest, direction, before = self._pull - times(at), np.zeros(len(at)), 1.0
        for _ in range(_MOST_STEPS):
            step = smooth_step(rest)
            step[:count] += (inverses @ rest[:count].reshape(*shape, 1)).ravel()
            if (gain := step @ rest) < _SETTLED_CHI2 * shape[0]:
                break
            direction, before = step + gain / before * direction, gain
            product = times(direction)
            length = gain / (direction @ product)
            at, rest = at + length * direction, rest - length * product
        return at


def _smooth_basis(rig: AdjustableGeometry) -> np.ndarray:
    """Orthonormal (view, function) columns that span all that is linear in a view's place.

    Moving or warping the whole scene changes each view's parameters by such a function, and only
    the prior resists that.
    """
    parts = (np.ones(len(rig.own)), rig.nominal.pixel_from_world, rig.trends, rig.fixed)
    features = np.hstack([part.reshape(len(rig.own), -1) for part in parts])
    features = features / (np.linalg.norm(features, axis=0) + 1e-300)
    functions, strengths, _ = np.linalg.svd(features, full_matrices=False)
    return functions[:, strengths > 1e-8 * strengths[0]]

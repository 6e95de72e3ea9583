"""Fit a rig's faults and the ties' places to the sightings: a robust bundle adjustment.

How large each kind of fault is, is itself measured (empirical Bayes). A kind that the pictures
do not demand shrinks to nothing, so that a regular grid or a good calibration is left as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stenope.denoise.survey.geometry.equations import AnchorEquations, NormalEquations
from stenope.denoise.survey.geometry.rig import AdjustableGeometry
from stenope.denoise.survey.geometry.sightings import Sightings
from stenope.jit.compiled import thread_map

_POINT_COLUMNS = [0, 1, 3]
_OUTLIER_SIGMAS = 2.5
_MEDIAN_CHI2 = 1.39  # with two degrees of freedom
_TAIL_FREEDOM = 3.0  # of Student's distribution
_LEAST_EXCESS = 0.7
_SHARED_ERROR = 3.0
_LEAST_VARIANCE = 1e-10
_SIZE_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class _Linearised:
    """One anchor's sightings near the present fit. Points run along the last axis, for speed.

    Attributes:
        misfits: (view, equation, point).
        slopes: (view, 3, equation, point) against the view's homogeneous pixel.
        source: (4, point) the homogeneous points.
        maps: (view, 3, 3) slope of the homogeneous pixel against the point.
        motions: (view, parameter, 12) slope of the 3×4 map from ``source`` to that pixel.
    """

    sightings: Sightings
    misfits: np.ndarray
    slopes: np.ndarray
    source: np.ndarray
    maps: np.ndarray
    motions: np.ndarray


@dataclass(frozen=True, eq=False)
class _Eliminated:
    """The equations of an anchor's views, and what then gives its points their steps."""

    roots: np.ndarray
    equations: AnchorEquations
    pull: np.ndarray

    def steps(self, view_steps: np.ndarray) -> np.ndarray:
        """(point, 3), given the (view, parameter) steps of the whole rig."""
        views, coupling = self.equations.views, self.equations.coupling
        moved = view_steps[views].ravel() @ coupling.reshape(-1, self.pull.size)
        return np.einsum("klp,kp->pl", self.roots, self.pull - moved.reshape(self.pull.shape))


def adjust(
    rig: AdjustableGeometry, sightings: Sequence[Sightings], rounds: int, *, shrink: bool = False
) -> tuple[AdjustableGeometry, list[Sightings]]:
    """Return the rig and the ties after some rounds of reweighted Gauss-Newton.

    Args:
        rig: where to start.
        sightings: their ties start in that rig's pixels, and are returned in the new one's.
        rounds: how many steps to take.
        shrink: whether to measure the size of each kind of fault, and not take the prior's.
    """
    corrections = rig.corrections
    points = [_moved(np.linalg.inv(corrections[s.ties.anchor]), s.ties.points) for s in sightings]
    variances = np.ones_like(rig.own)
    for done in range(rounds if sightings else 0):
        parts = [_linearise(rig, each, at) for each, at in zip(sightings, points, strict=True)]
        variance = _misfit_variance(parts)
        eliminated = thread_map(partial(_eliminate, rig, variance), parts)
        # Errors are shared between views and between nearby ties, the more so the worse patches
        # fit, so the sightings know less of the faults' sizes than their number suggests.
        weight = 1 / (_SHARED_ERROR * variance) if shrink else 1
        equations = NormalEquations(rig, [each.equations for each in eliminated], weight)
        unknowns = np.append(rig.own, rig.shared)
        if shrink and not done:
            variances, unknowns = _fault_variances(rig, equations, unknowns)
        own, shared = np.split(equations.solve(variances, unknowns), [rig.own.size])
        fitted = replace(rig, own=own.reshape(rig.own.shape), shared=shared)
        steps = fitted.parameters - rig.parameters
        for at, part in zip(points, eliminated, strict=True):
            at += part.steps(steps)
        rig = fitted
    corrections = rig.corrections
    return rig, [
        replace(each, ties=replace(each.ties, points=_moved(corrections[each.ties.anchor], at)))
        for each, at in zip(sightings, points, strict=True)
    ]


def _homogeneous(points: np.ndarray) -> np.ndarray:
    return np.insert(points, 2, 1, axis=-1)


def _moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    moved = _homogeneous(points) @ matrix.T
    return moved[:, _POINT_COLUMNS] / moved[:, 2:3]


def _linearise(rig: AdjustableGeometry, sightings: Sightings, points: np.ndarray) -> _Linearised:
    """``points`` are (point, 3), in the anchor's nominal pixels."""
    views, maps = sightings.ties.views, rig.nominal.pixel_from_world
    nominal = maps[views] @ np.linalg.inv(maps[views[0]])
    true = (rig.corrections[views] @ nominal)[:, :3]
    source = _homogeneous(points).T
    x, y, depths = (true @ source).swapaxes(0, 1)
    slopes = np.empty((len(views), 3, 2, len(points)))
    slopes[:, :2] = sightings.weights.transpose(0, 3, 2, 1)
    shrinking = 1 / np.maximum(depths, 1e-3)[:, None]
    slopes[:, 2] = -(slopes[:, 0] * x[:, None] + slopes[:, 1] * y[:, None]) * shrinking
    misfits = sightings.targets.swapaxes(1, 2) + slopes[:, 2]
    slopes *= shrinking[:, None]
    motions = (rig.slopes[views] @ nominal[:, None])[:, :, :3].reshape(len(views), -1, 12)
    return _Linearised(sightings, misfits, slopes, source, true[:, :, _POINT_COLUMNS], motions)


def _misfit_variance(parts: Sequence[_Linearised]) -> float:
    """The variance of a good sighting, allowing for what fitting its own point takes away."""
    squares = []
    for part in parts:
        matched = part.sightings.matched
        equations = 2 * matched.sum(axis=0)
        unfitted = (part.misfits**2).sum(axis=1) * equations / np.maximum(equations - 3, 1)
        squares.append(unfitted[matched])
    pooled = np.concatenate(squares)
    return max(float(np.median(pooled)) / _MEDIAN_CHI2, 1.0) if len(pooled) else 1.0


def _trust(misfits: np.ndarray, matched: np.ndarray, variance: float) -> np.ndarray:
    """Return the (view, 1, point) factors for each sighting's equations: Cauchy's weights.

    A corner made by one thing passing behind another misleads every view at once, so a point
    that fits badly as a whole loses weight too.
    """
    squares = (misfits**2).sum(axis=1, keepdims=True) / variance
    capped = squares / (1 + squares / (2 * _OUTLIER_SIGMAS) ** 2)
    freedom = np.maximum(2 * matched.sum(axis=0) - 3, 0)
    excess = (_TAIL_FREEDOM + capped.sum(axis=0)) / (_TAIL_FREEDOM + freedom)
    inflation = np.maximum(excess, _LEAST_EXCESS) ** 2 + squares / _OUTLIER_SIGMAS**2
    return 1 / np.sqrt(variance * inflation)


def _eliminate(rig: AdjustableGeometry, variance: float, part: _Linearised) -> _Eliminated:
    """Return the normal equations of one anchor's views, with its points eliminated."""
    views, (view_count, size) = part.sightings.ties.views, part.motions.shape[:2]
    trust = _trust(part.misfits, part.sightings.matched, variance)
    low, high = rig.nominal.disparity_range[views[0]]
    misfits, slopes = part.misfits * trust, part.slopes * trust[:, None]
    by_point = np.einsum("vijp,vik->kvjp", slopes, part.maps)
    # A point that nothing pins in some direction, as in a still burst, stays where it is.
    stiffness = np.diag([1e-6, 1e-6, 1 / (high - low) ** 2])[..., None]
    normals = np.einsum("kvjp,lvjp->klp", by_point, by_point) + stiffness
    roots = np.linalg.inv(np.linalg.cholesky(normals.T)).transpose(1, 2, 0)
    by_point = np.einsum("klp,lvjp->kvjp", np.ascontiguousarray(roots), by_point)
    point_pull = np.einsum("kvjp,vjp->kp", by_point, misfits)

    outer = slopes[:, :, None] * part.source[:, None]
    rows = part.motions @ outer.reshape(view_count, 12, -1)
    coupling = np.einsum("kvjp,vsjp->vskp", by_point, rows.reshape(view_count, size, 2, -1))
    coupling = coupling.reshape(view_count, size, -1)
    pull = (rows @ misfits.reshape(view_count, -1, 1))[..., 0] - coupling @ point_pull.ravel()
    equations = AnchorEquations(views, rows @ rows.swapaxes(1, 2), coupling, pull)
    return _Eliminated(roots, equations, point_pull)


def _fault_variances(
    rig: AdjustableGeometry, equations: NormalEquations, unknowns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (view, parameter) prior variances that explain the sightings best.

    Views share one size for each kind of fault, with Student's tails: one knocked camera is
    mended in full and does not loosen the rest. The update is MacKay's. ``unknowns`` is a guess at
    the solution, and a better one is returned too.
    """
    members = np.eye(rig.kinds.max() + 1)[rig.kinds]
    freedom = _TAIL_FREEDOM + members.sum(axis=0)
    variances, typical = np.ones(rig.own.shape), np.ones(members.shape[1])
    for _ in range(_SIZE_ROUNDS):
        unknowns, left = equations.posterior(variances, unknowns)
        own = unknowns[: variances.size].reshape(variances.shape)
        expected = (own**2 + left) @ members
        excess = (_TAIL_FREEDOM + expected / typical) / freedom
        determined = np.maximum(((1 - left / variances) @ members).sum(axis=0), 1e-6)
        typical = np.clip((own**2 @ members / excess).sum(axis=0) / determined, _LEAST_VARIANCE, 1)
        variances = (_TAIL_FREEDOM * typical + expected) / freedom @ members.T
    return variances, unknowns

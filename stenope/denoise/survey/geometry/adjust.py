"""Fit a rig's faults and the ties' places to the sightings: a robust bundle adjustment.

How large each kind of fault is, is itself measured (empirical Bayes). A kind that the pictures
do not demand shrinks to nothing, so that a regular grid or a good calibration is left as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from stenope.denoise.survey.geometry.rig import AdjustableGeometry
from stenope.denoise.survey.geometry.sightings import Sightings

_POINT_COLUMNS = [0, 1, 3]
_OUTLIER_SIGMAS = 2.5
_MEDIAN_CHI2 = 1.39  # with two degrees of freedom
_TAIL_FREEDOM = 3.0  # of Student's distribution
_LEAST_EXCESS = 0.7
_SHARED_ERROR = 3.0
_TREND_VARIANCE, _LEAST_VARIANCE = 1e2, 1e-10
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

    misfits: np.ndarray
    slopes: np.ndarray
    source: np.ndarray
    maps: np.ndarray
    motions: np.ndarray


@dataclass(frozen=True, eq=False)
class _Eliminated:
    """What gives an anchor's points their steps, once its views have theirs."""

    roots: np.ndarray
    coupling: np.ndarray
    pull: np.ndarray

    def steps(self, view_steps: np.ndarray) -> np.ndarray:
        rest = self.pull - (view_steps.ravel() @ self.coupling).reshape(self.pull.shape)
        return np.einsum("klp,kp->pl", self.roots, rest)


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
        variance = _misfit_variance(sightings, parts)
        normal, pull, eliminated = _normal_equations(rig, sightings, parts, variance)
        if shrink:
            # Errors are shared between views and between nearby ties, the more so the worse
            # patches fit, so the sightings know less than their number suggests.
            normal, pull = (each / (_SHARED_ERROR * variance) for each in (normal, pull))
        if shrink and not done:
            variances = _fault_variances(rig.kinds, normal, pull, len(rig.own))
        precision, sizes = _with_prior(normal, variances)
        solved = linalg.cho_solve((_root(precision), True), sizes * pull, check_finite=False)
        own, shared = np.split(sizes * solved, [rig.own.size])
        fitted = replace(rig, own=own.reshape(rig.own.shape), shared=shared)
        steps = fitted.parameters - rig.parameters
        for at, each, part in zip(points, sightings, eliminated, strict=True):
            at += part.steps(steps[each.ties.views])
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
    return _Linearised(misfits, slopes, source, true[:, :, _POINT_COLUMNS], motions)


def _misfit_variance(sightings: Sequence[Sightings], parts: Sequence[_Linearised]) -> float:
    """The variance of a good sighting, allowing for what fitting its own point takes away."""
    squares = []
    for each, part in zip(sightings, parts, strict=True):
        equations = 2 * each.matched.sum(axis=0)
        unfitted = (part.misfits**2).sum(axis=1) * equations / np.maximum(equations - 3, 1)
        squares.append(unfitted[each.matched])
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


def _eliminate(
    part: _Linearised, trust: np.ndarray, span: float
) -> tuple[np.ndarray, np.ndarray, _Eliminated]:
    """Return the normal equations of one anchor's views, with its points eliminated."""
    view_count, size = part.motions.shape[:2]
    misfits, slopes = part.misfits * trust, part.slopes * trust[:, None]
    by_point = np.einsum("vijp,vik->kvjp", slopes, part.maps)
    # A point that nothing pins in some direction, as in a still burst, stays where it is.
    stiffness = np.diag([1e-6, 1e-6, 1 / span**2])[..., None]
    normals = np.einsum("kvjp,lvjp->klp", by_point, by_point) + stiffness
    roots = np.linalg.inv(np.linalg.cholesky(normals.T)).transpose(1, 2, 0)
    by_point = np.einsum("klp,lvjp->kvjp", np.ascontiguousarray(roots), by_point)
    point_pull = np.einsum("kvjp,vjp->kp", by_point, misfits)

    outer = slopes[:, :, None] * part.source[:, None]
    rows = part.motions @ outer.reshape(view_count, 12, -1)
    coupling = np.einsum("kvjp,vsjp->vskp", by_point, rows.reshape(view_count, size, 2, -1))
    coupling = coupling.reshape(view_count * size, -1)
    normal = -(coupling @ coupling.T)
    slots = np.arange(view_count)
    normal.reshape(view_count, size, -1, size)[slots, :, slots] += rows @ rows.swapaxes(1, 2)
    pull = (rows @ misfits.reshape(view_count, -1, 1)).ravel() - coupling @ point_pull.ravel()
    return normal, pull, _Eliminated(roots, coupling, point_pull)


def _normal_equations(
    rig: AdjustableGeometry,
    sightings: Sequence[Sightings],
    parts: Sequence[_Linearised],
    variance: float,
) -> tuple[np.ndarray, np.ndarray, list[_Eliminated]]:
    """Return the equations of the views' own parameters, and then the trends, as they stand."""
    view_count, size = rig.own.shape
    blocks, pull = np.zeros((view_count, view_count, size, size)), np.zeros((view_count, size))
    eliminated = []
    for each, part in zip(sightings, parts, strict=True):
        views, trust = each.ties.views, _trust(part.misfits, each.matched, variance)
        span = np.ptp(rig.nominal.disparity_range[views[0]])
        block, pulls, points = _eliminate(part, trust, span)
        blocks[np.ix_(views, views)] += block.reshape(len(views), size, -1, size).swapaxes(1, 2)
        pull[views] += pulls.reshape(-1, size)
        eliminated.append(points)
    normal = blocks.swapaxes(1, 2).reshape(rig.own.size, -1)
    pull = pull.ravel() + normal @ rig.parameters.ravel()
    trends = rig.trends.reshape(rig.own.size, -1)
    along = normal @ trends
    fixed = rig.fixed.reshape(rig.own.size, -1)
    normal += np.diag(normal).max() * fixed @ fixed.T
    normal = np.block([[normal, along], [along.T, trends.T @ along]])
    return normal, np.append(pull, pull @ trends), eliminated


def _with_prior(normal: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior precision in units of the prior's deviations, and those."""
    trend_count = len(normal) - variances.size
    sizes = np.sqrt(np.append(variances, np.full(trend_count, _TREND_VARIANCE)))
    precision = normal * sizes * sizes[:, None]
    precision[np.diag_indices_from(precision)] += 1
    return precision, sizes


def _root(precision: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor, in the matrix's own memory."""
    # Rounding must not outweigh the prior, which is all that holds some directions.
    precision[np.diag_indices_from(precision)] *= 1 + 1e-11
    return linalg.cholesky(precision.T, lower=True, overwrite_a=True, check_finite=False)


def _fault_variances(
    kinds: np.ndarray, normal: np.ndarray, pull: np.ndarray, view_count: int
) -> np.ndarray:
    """Return the (view, parameter) prior variances that explain the sightings best.

    Views share one size for each kind of fault, with Student's tails: one knocked camera is
    mended in full and does not loosen the rest. The update is MacKay's.
    """
    members = np.eye(kinds.max() + 1)[kinds]
    freedom = _TAIL_FREEDOM + members.sum(axis=0)
    variances, typical = np.ones((view_count, len(kinds))), np.ones(members.shape[1])
    for _ in range(_SIZE_ROUNDS):
        precision, sizes = _with_prior(normal, variances)
        inverse_root = linalg.lapack.dtrtri(_root(precision), lower=True, overwrite_c=True)[0]
        solved = sizes * (inverse_root @ (sizes * pull) @ inverse_root)
        diagonal = np.einsum("ij,ij->j", inverse_root, inverse_root)
        own, unsure = (x[: variances.size].reshape(variances.shape) for x in (solved, diagonal))
        expected = (own**2 + unsure * variances) @ members
        excess = (_TAIL_FREEDOM + expected / typical) / freedom
        determined = np.maximum(((1 - unsure) @ members).sum(axis=0), 1e-6)
        typical = np.clip((own**2 @ members / excess).sum(axis=0) / determined, _LEAST_VARIANCE, 1)
        variances = (_TAIL_FREEDOM * typical + expected) / freedom @ members.T
    return variances

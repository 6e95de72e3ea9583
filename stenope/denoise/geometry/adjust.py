"""Fit a rig's faults and the ties' places to the sightings: a robust bundle adjustment.

How large each kind of fault is, is itself measured (empirical Bayes). A kind that the pictures
do not demand shrinks to nothing, so that a regular grid or a good calibration is left as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.geometry.rig import Rig
from stenope.denoise.geometry.sightings import Sightings

_POINT_COLUMNS = [0, 1, 3]
_OUTLIER_SIGMAS = 2.5
_MEDIAN_CHI2 = 1.39
_TREND_VARIANCE = 1e2
_TAIL_FREEDOM = 3.0
_SIZE_ROUNDS = 6
_LEAST_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False)
class _Linearised:
    """One anchor's misfits, and their slopes; arrays are (view, point, 2, ...)."""

    misfits: np.ndarray
    by_point: np.ndarray
    by_view: np.ndarray


@dataclass(frozen=True, eq=False)
class _Eliminated:
    """A point's step is ``root @ (pull - coupling @ steps of its views)``."""

    root: np.ndarray
    coupling: np.ndarray
    pull: np.ndarray


def adjust(
    rig: Rig, sightings: Sequence[Sightings], rounds: int, *, shrink: bool = False
) -> tuple[Rig, list[Sightings]]:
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
    for _ in range(rounds):
        parts = [_linearise(rig, each, at) for each, at in zip(sightings, points, strict=True)]
        normal, pull, eliminated = _normal_equations(rig, sightings, parts)
        if shrink:
            variances = _fault_variances(rig, normal, pull, variances)
        fitted, _ = _solve(rig, normal, pull, variances)
        steps = fitted.own - rig.own + rig.trends @ (fitted.shared - rig.shared)
        for at, each, part in zip(points, sightings, eliminated, strict=True):
            rest = part.pull - part.coupling @ steps[each.ties.views].ravel()
            at += np.einsum("pij,pj->pi", part.root, rest)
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


def _linearise(rig: Rig, sightings: Sightings, points: np.ndarray) -> _Linearised:
    """``points`` are (point, 3), in the anchor's nominal pixels."""
    views, maps = sightings.ties.views, rig.nominal.pixel_from_world
    nominal = maps[views] @ np.linalg.inv(maps[views[0]])
    true = (rig.corrections[views] @ nominal)[:, :3]
    source = _homogeneous(points)
    projected = source @ true.swapaxes(1, 2)
    depths = np.maximum(projected[..., 2:], 1e-3)
    predicted = np.einsum("vpij,vpj->vpi", sightings.weights, projected[..., :2] / depths)
    slopes = np.concatenate([sightings.weights, -predicted[..., None]], -1) / depths[..., None]
    slopes = slopes.reshape(len(views), -1, 3)
    by_point = slopes @ true[:, :, _POINT_COLUMNS]
    motions = (rig.generators[views] @ nominal[:, None])[:, :, :3].reshape(len(views), -1, 12)
    outer = np.einsum("vpi,pj->vpij", slopes, source.repeat(2, axis=0))
    by_view = outer.reshape(len(views), -1, 12) @ motions.swapaxes(1, 2)
    return _Linearised(
        sightings.targets - predicted,
        by_point.reshape(*predicted.shape, 3),
        by_view.reshape(*predicted.shape, motions.shape[1]),
    )


def _misfit_variance(sightings: Sequence[Sightings], parts: Sequence[_Linearised]) -> float:
    """The variance of a good sighting, allowing for what fitting its own point takes away."""
    squares = []
    for each, part in zip(sightings, parts, strict=True):
        equations = 2 * each.matched.sum(axis=0)
        unfitted = (part.misfits**2).sum(axis=-1) * equations / np.maximum(equations - 3, 1)
        squares.append(unfitted[each.matched])
    pooled = np.concatenate(squares)
    return max(float(np.median(pooled)) / _MEDIAN_CHI2, 1.0) if len(pooled) else 1.0


def _normal_equations(
    rig: Rig, sightings: Sequence[Sightings], parts: Sequence[_Linearised]
) -> tuple[np.ndarray, np.ndarray, list[_Eliminated]]:
    """Return the equations of a step in every view's parameters, with the points eliminated."""
    size = rig.own.shape[1]
    normal, pull = np.zeros((rig.own.size, rig.own.size)), np.zeros(rig.own.size)
    variance = _misfit_variance(sightings, parts)
    eliminated = []
    for each, part in zip(sightings, parts, strict=True):
        views, count = each.ties.views, len(each.ties.points)
        squares = (part.misfits**2).sum(axis=-1, keepdims=True)
        trust = 1 / np.sqrt(variance + squares / _OUTLIER_SIGMAS**2)
        misfits, by_view = part.misfits * trust, part.by_view * trust[..., None]
        by_point = (part.by_point * trust[..., None]).swapaxes(0, 1).reshape(count, -1, 3)
        # A point that nothing pins in some direction, as in a still burst, stays where it is.
        span = np.ptp(rig.nominal.disparity_range[views[0]])
        stiffness = np.diag([1e-6, 1e-6, 1 / span**2])
        root = np.linalg.inv(np.linalg.cholesky(by_point.swapaxes(1, 2) @ by_point + stiffness))
        root = root.swapaxes(1, 2)
        whitened = (by_point @ root).reshape(count, len(views), 2, 3)
        point_pull = np.einsum("pvij,vpi->pj", whitened, misfits)
        coupling = np.empty((count, 3, len(views), size))
        np.matmul(whitened.swapaxes(2, 3), by_view.swapaxes(0, 1), out=coupling.swapaxes(1, 2))
        coupling = coupling.reshape(3 * count, -1)

        rows = by_view.reshape(len(views), -1, size)
        block = -(coupling.T @ coupling)
        slots = np.arange(len(views))
        block.reshape(len(views), size, -1, size)[slots, :, slots] += rows.swapaxes(1, 2) @ rows
        indices = (views[:, None] * size + np.arange(size)).ravel()
        normal[np.ix_(indices, indices)] += block
        pull[indices] += (misfits.reshape(len(views), 1, -1) @ rows).ravel()
        pull[indices] -= point_pull.ravel() @ coupling
        eliminated.append(_Eliminated(root, coupling.reshape(count, 3, -1), point_pull))
    return normal, pull, eliminated


def _solve(
    rig: Rig, normal: np.ndarray, pull: np.ndarray, variances: np.ndarray
) -> tuple[Rig, np.ndarray]:
    """Return the likeliest rig, and its posterior precision in units of the prior."""
    trends = rig.trends.reshape(rig.own.size, -1)
    pull = pull + normal @ (rig.own.ravel() + trends @ rig.shared)
    sizes = np.sqrt(np.append(variances, np.full(len(rig.shared), _TREND_VARIANCE)))
    along = normal @ trends
    precision = np.block([[normal, along], [along.T, trends.T @ along]]) * np.outer(sizes, sizes)
    precision[np.diag_indices_from(precision)] += 1
    solution = sizes * np.linalg.solve(precision, sizes * np.append(pull, pull @ trends))
    own, shared = np.split(solution, [rig.own.size])
    return replace(rig, own=own.reshape(rig.own.shape), shared=shared), precision


def _fault_variances(
    rig: Rig, normal: np.ndarray, pull: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Return the (view, parameter) prior variances that explain the sightings best.

    Views share one size for each kind of fault, with Student's tails: one knocked camera is
    mended in full and does not loosen the rest. The update is MacKay's.
    """
    members = np.eye(rig.kinds.max() + 1)[rig.kinds]
    typical = np.median(variances @ members / members.sum(axis=0), axis=0)
    for _ in range(_SIZE_ROUNDS):
        fitted, precision = _solve(rig, normal, pull, variances)
        unsure = np.diag(np.linalg.inv(precision))[: rig.own.size].reshape(rig.own.shape)
        squares = fitted.own**2 @ members
        expected = squares + (unsure * variances) @ members
        excess = (_TAIL_FREEDOM + expected / typical) / (_TAIL_FREEDOM + members.sum(axis=0))
        determined = ((1 - unsure) @ members).sum(axis=0)
        typical = (squares / excess).sum(axis=0) / np.maximum(determined, 1e-6)
        typical = np.clip(typical, _LEAST_VARIANCE, 1)
        excess = (_TAIL_FREEDOM + expected / typical) / (_TAIL_FREEDOM + members.sum(axis=0))
        variances = (typical * excess) @ members.T
    return variances

"""How far a calibration can be trusted, judged from its own pictures."""

from dataclasses import replace

import numpy as np
from scipy import special

from stenope.calibration.poses.board_problem import Problem
from stenope.calibration.poses.bundle import (
    Bundle,
    Free,
    Observations,
    adjust,
    lens_deviations,
    residuals,
    steps_without,
)

_GROUPS, _LEAST_GROUPS = 8, 6


def timing_ratio(bundle: Bundle, problem: Problem) -> float:
    """Return how much better the corners fit when each camera may pose the board for itself.

    It is the F ratio of that freedom: about 1 if the cameras saw the board in one place at each
    instant, a few for real lenses and boards, and far more if it moved between their exposures.
    """
    seen, lens = problem.seen, bundle.lens_of_camera[problem.seen.camera]
    picture = problem.view * len(problem.instants) + seen.object
    shared_poses = len(np.unique(seen.object)) + len(np.unique(seen.camera)) - 1
    if (freed := 6 * (len(np.unique(picture)) - shared_poses)) <= 0:
        return 1.0
    apart = 0.0
    for index, fitted in enumerate(np.asarray(problem.free.lenses)):
        own = seen[lens == index]
        _, first, board = np.unique(picture[lens == index], return_index=True, return_inverse=True)
        poses = (
            bundle.cam_from_world[own.camera[first]] @ bundle.world_from_object[own.object[first]]
        )
        single = [one[[index]] for one in (bundle.lenses, bundle.fisheye)]
        alone = Bundle(
            single[0], single[1], np.zeros(1, np.intp), np.eye(4)[None], bundle.points, poses
        )
        own = replace(own, camera=0 * own.camera, object=board)
        alone = adjust(alone, own, Free(fitted, objects=True), rounds=4, tolerance=1e-2)
        apart += float(np.sum(residuals(alone, own) ** 2))
    together = float(np.sum(residuals(bundle, seen) ** 2))
    freedom = 2 * len(seen) - 6 * len(np.unique(picture)) - np.sum(problem.free.lenses)
    # Corners that are exact, as planted ones may be, would make any rounding error look large.
    return (together - apart) / freed / max(apart / max(freedom, 1), 1e-6)


def focal_uncertainties_px(
    bundle: Bundle, seen: Observations, free: Free, groups: np.ndarray, excess: float = 1.0
) -> np.ndarray:
    """Return half the width of each focal length's 95% interval; 0 for a lens that was given.

    It is the larger of two estimates. The residuals give one, which takes every point's error for
    independent. Real errors are shared within a picture and between a video's frames, so the other
    comes from how the fit moves when each group of observations is left out in turn.

    Args:
        groups: (observation,) labels, such that errors are shared mostly within a group.
        excess: how much larger the shared errors are known to be than the residuals, in variance.
    """
    if not np.any(free.lenses):
        return np.zeros(len(bundle.lenses))
    deviations = lens_deviations(bundle, seen, free)[:, 0]
    moved = [one.lenses[:, 0] for one in steps_without(bundle, seen, free, groups)]
    by_groups = jackknife_uncertainty(np.array(moved) - bundle.lenses[:, 0])
    return np.maximum(special.ndtri(0.975) * deviations * np.sqrt(max(excess, 1)), by_groups)


def jackknife_uncertainty(fits: np.ndarray) -> np.ndarray:
    """Return 95% half-widths from (group, ...) fits that each left one group out; 0 for too few."""
    if len(fits) < _LEAST_GROUPS:
        return np.zeros(fits.shape[1:])
    return special.stdtrit(len(fits) - 1, 0.975) * np.sqrt(len(fits) - 1) * fits.std(axis=0)


def runs_of_instants(problem: Problem) -> np.ndarray:
    """Return (observation,) groups for a board: instants that follow each other."""
    used = sorted(np.unique(problem.seen.object), key=lambda at: _in_order(problem.instants[at]))
    run_of = np.zeros(len(problem.instants), np.intp)
    run_of[used] = np.arange(len(used)) * _GROUPS // len(used)
    return run_of[problem.seen.object]


def sectors_of_scene(bundle: Bundle, seen: Observations) -> np.ndarray:
    """Return (observation,) groups for a scene: wedges around the middle of the first view."""
    pose = bundle.cam_from_world[0]
    x, y, _ = (bundle.points[seen.point] @ pose[:3, :3].T + pose[:3, 3]).T
    angles = np.arctan2(y - np.median(y), x - np.median(x))
    return np.digitize(angles, np.quantile(angles, np.arange(1, _GROUPS) / _GROUPS))


def _in_order(instant: str) -> tuple[int, str]:
    # The shorter of two names holds the smaller number.
    return len(instant), instant

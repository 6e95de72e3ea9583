"""Bundle adjustment: lenses, poses, points and a rail's direction, fitted to observed pixels.

One model serves boards and scenes. A point belongs to an object (a board at one instant, or the
scene), the object stands in the world, and a camera stands in the world or rides a rail::

    point_cam = cam_from_world @ (world_from_object @ point - reading_m * rail_direction)
"""

from dataclasses import dataclass, field, fields, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from stenope.model.camera import Camera, camera_matrix

LENS_TERMS = ("f", "aspect", "cx", "cy", "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
"""A lens's numbers, with fy = f × aspect. A fisheye's k1 to k4 stand where k1, k2, p1, p2 do."""

_STEP = 1e-7
_NEAREST = 1e-9


@dataclass(frozen=True, eq=False)
class Bundle:
    """Everything that may be fitted.

    Attributes:
        lenses: (lens, LENS_TERMS).
        fisheye: (lens,) bool.
        lens_of_camera: (camera,) index.
        cam_from_world: (camera, 4, 4), on a rail at a reading of 0.
        world_from_object: (object, 4, 4).
        points: (point, 3) in their object's axes.
        rail_direction: (3,) world lengths for each metre read.
    """

    lenses: np.ndarray
    fisheye: np.ndarray
    lens_of_camera: np.ndarray
    cam_from_world: np.ndarray
    points: np.ndarray
    world_from_object: np.ndarray = field(default_factory=lambda: np.eye(4)[None])
    rail_direction: np.ndarray = field(default_factory=lambda: np.zeros(3))

    def camera(self, index: int, size_px: tuple[int, int]) -> Camera:
        """One of the cameras."""
        lens, fisheye = (one[self.lens_of_camera[index]] for one in (self.lenses, self.fisheye))
        focal, aspect, cx, cy = lens[:4]
        intrinsics = camera_matrix(focal, focal * aspect, cx, cy)
        distortion = lens[4 : 8 if fisheye else 12 if lens[9:].any() else 9]
        return Camera(intrinsics, self.cam_from_world[index], distortion, bool(fisheye), size_px)


@dataclass(frozen=True, eq=False)
class Observations:
    """(observation,) indices and rail readings, and the (observation, 2) pixels that were seen."""

    camera: np.ndarray
    object: np.ndarray
    point: np.ndarray
    reading_m: np.ndarray
    pixels: np.ndarray

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, chosen: np.ndarray) -> "Observations":
        return Observations(*(getattr(self, one.name)[chosen] for one in fields(self)))


@dataclass(frozen=True, eq=False)
class Free:
    """Which of a bundle's numbers to fit: one flag for a whole kind, or an array of them.

    Attributes:
        lenses: broadcasts to (lens, LENS_TERMS).
        cameras: broadcasts to (camera, 6): rotation, then shift.
    """

    lenses: np.ndarray | bool = False
    cameras: np.ndarray | bool = False
    objects: bool = False
    rail: bool = False
    points: bool = False


def lens_of(camera: Camera) -> np.ndarray:
    """Return a camera's LENS_TERMS."""
    (fx, _, cx), (_, fy, cy) = camera.intrinsics[:2]
    return np.concatenate([[fx, fy / fx, cx, cy], np.pad(camera.distortion, (0, 8))[:8]])


def lens_terms(*names: str) -> np.ndarray:
    """Return the (LENS_TERMS,) mask of some terms."""
    return np.isin(LENS_TERMS, names)


def project(lenses: np.ndarray, fisheye: np.ndarray, points_cam: np.ndarray) -> np.ndarray:
    """Return (N, 2) pixels for (N, 3) points, each with its own (N, LENS_TERMS) lens."""
    focal, aspect, cx, cy, k1, k2, p1, p2, k3, k4, k5, k6 = lenses.T
    x, y = points_cam[:, :2].T / np.maximum(points_cam[:, 2], _NEAREST)
    r2 = x * x + y * y
    scale = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    bent_x = x * scale + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    bent_y = y * scale + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    if fisheye.any():
        radius = np.sqrt(r2) + _NEAREST
        a2 = np.arctan(radius) ** 2
        scale = np.sqrt(a2) * (1 + a2 * (k1 + a2 * (k2 + a2 * (p1 + a2 * p2)))) / radius
        bent_x, bent_y = np.where(fisheye, x * scale, bent_x), np.where(fisheye, y * scale, bent_y)
    return np.column_stack([focal * bent_x + cx, focal * aspect * bent_y + cy])


def residuals(bundle: Bundle, seen: Observations) -> np.ndarray:
    """Return (observation, 2) pixels: where the bundle puts each point, less where it was seen."""
    return project(*_lenses_of(bundle, seen), _chain(bundle, seen)[-1]) - seen.pixels


def rms_px(errors: np.ndarray) -> float:
    """Return the root of the mean squared length of (N, 2) residuals, as OpenCV states it."""
    return float(np.sqrt(np.mean(np.sum(errors**2, axis=1))))


def adjust(
    bundle: Bundle,
    seen: Observations,
    free: Free,
    *,
    outlier_px: float | None = None,
    rounds: int = 60,
    tolerance: float = 1e-5,
) -> Bundle:
    """Return the bundle of least squared residuals near a start, by Levenberg-Marquardt.

    Args:
        outlier_px: residuals beyond this count less and less (Cauchy's loss).
        tolerance: stop at a step that lowers the cost by less than this share.
    """
    mask = _mask(bundle, free)
    errors = residuals(bundle, seen)
    cost, weights = _loss(errors, outlier_px)
    damping = 1e-4
    for _ in range(rounds):
        roots = np.sqrt(weights)[:, None]
        jacobian = _jacobian(bundle, seen, mask, roots)
        normal, gradient = jacobian.T @ jacobian, jacobian.T @ (errors * roots).ravel()
        while damping < 1e8:
            step = np.zeros(len(mask))
            step[mask] = _solve(normal, -gradient, damping)
            trial = _stepped(bundle, step)
            trial_errors = residuals(trial, seen)
            trial_cost, trial_weights = _loss(trial_errors, outlier_px)
            if trial_cost < cost:
                break
            damping *= 10
        else:
            break
        settled = cost - trial_cost < tolerance * cost
        bundle, errors, cost, weights = trial, trial_errors, trial_cost, trial_weights
        damping = max(damping / 30, 1e-12)
        if settled:
            break
    return bundle


def lens_deviations(bundle: Bundle, seen: Observations, free: Free) -> np.ndarray:
    """Return the (lens, LENS_TERMS) standard errors of a fitted bundle; 0 for fixed terms."""
    mask = _mask(bundle, free)
    jacobian = _jacobian(bundle, seen, mask, np.ones((len(seen), 1)))
    fitted = mask[: bundle.lenses.size]
    units = np.eye(jacobian.shape[1], int(fitted.sum()))
    variance = np.sum(residuals(bundle, seen) ** 2) / max(2 * len(seen) - mask.sum(), 1)
    deviations = np.zeros(bundle.lenses.size)
    inverse = _solve(jacobian.T @ jacobian, units, 1e-12)
    deviations[fitted] = np.abs(np.diag(inverse)) * variance
    return np.sqrt(deviations).reshape(bundle.lenses.shape)


def steps_without(
    bundle: Bundle, seen: Observations, free: Free, groups: np.ndarray
) -> list[Bundle]:
    """Return the fitted bundle as it would be without each group of observations in turn.

    One linear step stands for each new fit. ``groups`` is (observation,) labels.
    """
    mask = _mask(bundle, free)
    jacobian = _jacobian(bundle, seen, mask, np.ones((len(seen), 1)))
    errors, moved = residuals(bundle, seen).ravel(), []
    for group in np.unique(groups):
        kept = np.repeat(groups != group, 2)
        rows, step = jacobian[kept], np.zeros(len(mask))
        step[mask] = _solve(rows.T @ rows, -rows.T @ errors[kept], 1e-10)
        moved.append(_stepped(bundle, step))
    return moved


def _loss(errors: np.ndarray, outlier_px: float | None) -> tuple[float, np.ndarray]:
    squares = np.sum(np.clip(errors, -1e12, 1e12) ** 2, axis=1)
    if outlier_px is None:
        return float(squares.sum()), np.ones(len(squares))
    return float(np.log1p(squares / outlier_px**2).sum()), 1 / (1 + squares / outlier_px**2)


def _solve(normal: sparse.csc_matrix, right: np.ndarray, damping: float) -> np.ndarray:
    """Solve damped normal equations, eliminating the unknowns with the fewest partners first.

    Those are a scene's points, a long series' boards or a large rig's cameras. Eliminating one
    couples only its few partners, so the time is linear in their number.
    """
    order = np.argsort(normal.getnnz(axis=0), kind="stable")
    scale = sparse.diags(1 / np.sqrt(np.maximum(normal.diagonal(), 1e-30))).tocsc()[:, order]
    damped = (scale.T @ normal @ scale + damping * sparse.identity(len(right))).tocsc()
    factors = splu(damped, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return scale @ factors.solve(scale.T @ right)


def _shapes(bundle: Bundle) -> list[tuple[int, int]]:
    """The parameters' blocks, in the order of ``Free``."""
    poses = [(len(bundle.cam_from_world), 6), (len(bundle.world_from_object), 6)]
    return [(len(bundle.lenses), len(LENS_TERMS)), *poses, (1, 3), (len(bundle.points), 3)]


def _mask(bundle: Bundle, free: Free) -> np.ndarray:
    flags = [getattr(free, one.name) for one in fields(free)]
    pairs = zip(flags, _shapes(bundle), strict=True)
    return np.concatenate([np.broadcast_to(flag, shape).ravel() for flag, shape in pairs])


def _stepped(bundle: Bundle, step: np.ndarray) -> Bundle:
    shapes = _shapes(bundle)
    parts = np.split(step, np.cumsum([rows * columns for rows, columns in shapes])[:-1])
    lenses, cameras, objects, rail, points = map(np.reshape, parts, shapes)
    return replace(
        bundle,
        lenses=bundle.lenses + lenses,
        cam_from_world=_motions(cameras) @ bundle.cam_from_world,
        world_from_object=bundle.world_from_object @ _motions(objects),
        points=bundle.points + points,
        rail_direction=bundle.rail_direction + rail[0],
    )


def _motions(steps: np.ndarray) -> np.ndarray:
    motions = np.tile(np.eye(4), (len(steps), 1, 1))
    motions[:, :3, :3] = Rotation.from_rotvec(steps[:, :3]).as_matrix()
    motions[:, :3, 3] = steps[:, 3:]
    return motions


def _lenses_of(bundle: Bundle, seen: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Each observation's lens, with each term in one run of memory, and whether it is a fisheye."""
    lens = bundle.lens_of_camera[seen.camera]
    return bundle.lenses.T.take(lens, axis=1).T, bundle.fisheye[lens]


def _chain(bundle: Bundle, seen: Observations) -> tuple[np.ndarray, ...]:
    """Each observation's two poses, and its point in the object's and the camera's axes."""
    cameras, objects = bundle.cam_from_world[seen.camera], bundle.world_from_object[seen.object]
    points = bundle.points[seen.point]
    world = np.einsum("nij,nj->ni", objects[:, :3, :3], points) + objects[:, :3, 3]
    world -= seen.reading_m[:, None] * bundle.rail_direction
    points_cam = np.einsum("nij,nj->ni", cameras[:, :3, :3], world) + cameras[:, :3, 3]
    return cameras, objects, points, points_cam


def _jacobian(
    bundle: Bundle, seen: Observations, mask: np.ndarray, roots: np.ndarray
) -> sparse.csr_matrix:
    """The (2 × observation, free number) derivatives of the residuals, each row times its root."""
    cameras, objects, points, points_cam = _chain(bundle, seen)
    lens = bundle.lens_of_camera[seen.camera]
    lenses, fisheye = _lenses_of(bundle, seen)
    pixels = project(lenses, fisheye, points_cam)

    by_lens = np.zeros((len(seen), 2, len(LENS_TERMS)))
    for term in np.flatnonzero(mask[: bundle.lenses.size].reshape(bundle.lenses.shape).any(axis=0)):
        kept = lenses[:, term].copy()
        lenses[:, term] += _STEP
        by_lens[..., term] = (project(lenses, fisheye, points_cam) - pixels) / _STEP
        lenses[:, term] = kept
    nudge = _STEP * np.maximum(np.linalg.norm(points_cam, axis=1, keepdims=True), _NEAREST)
    by_cam = np.stack(
        [
            (project(lenses, fisheye, points_cam + nudge * one) - pixels) / nudge
            for one in np.eye(3)
        ],
        axis=-1,
    )
    by_world = by_cam @ cameras[:, :3, :3]
    by_point = by_world @ objects[:, :3, :3]
    blocks = [
        (lens, by_lens),
        (seen.camera, np.concatenate([np.cross(points_cam[:, None], by_cam), by_cam], axis=-1)),
        (seen.object, np.concatenate([np.cross(points[:, None], by_point), by_point], axis=-1)),
        (np.zeros_like(lens), -seen.reading_m[:, None, None] * by_world),
        (seen.point, by_point),
    ]
    start, all_columns = 0, []
    for (owner, _), (count, width) in zip(blocks, _shapes(bundle), strict=True):
        all_columns.append(start + width * owner[:, None] + np.arange(width))
        start += count * width
    columns = np.repeat(np.concatenate(all_columns, axis=1), 2, axis=0)
    values = np.concatenate([block for _, block in blocks], axis=-1) * roots[..., None]
    used = mask[columns]
    rows = np.concatenate([[0], np.cumsum(used.sum(axis=1))])
    entries = values.reshape(columns.shape)[used], (np.cumsum(mask) - 1)[columns[used]], rows
    return sparse.csr_matrix(entries, shape=(2 * len(seen), int(mask.sum())))

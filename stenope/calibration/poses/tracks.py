"""Sharpen and lengthen tracks by aligning each point's patch in the views around it.

In noise a feature is detected half a pixel off, differently in each view. Aligning the pixels
themselves is several times more exact, and also finds the point where the detector missed it.
"""

from collections.abc import Callable

import cv2
import numpy as np

from stenope.calibration.poses import pictures
from stenope.calibration.poses.bundle import Bundle, Observations, project

_LONGEST_SIDE_PX = 1600
_RADIUS_PX = 7
_POINTS_PER_VIEW = 600
_NEAR_VIEWS = 6
_ROUNDS = 6
_LEAST_CORRELATION = 0.85
_MOST_MOVE_PX = 2.5
_SHAPE_DEVIATION = 0.1
_LEAST_KEPT_SHARE = 0.3

_OFFSETS = (np.indices((2 * _RADIUS_PX + 1,) * 2).reshape(2, -1)[::-1] - _RADIUS_PX).T
_GRID = np.vstack([_OFFSETS.T, np.ones(len(_OFFSETS))]).astype(np.float32, order="C")
_WINDOW = np.exp(-np.sum(_OFFSETS**2, axis=1) / (2 * (0.6 * _RADIUS_PX) ** 2)).astype(np.float32)


def sharpened(
    bundle: Bundle, seen: Observations, read_grey: Callable[[int], np.ndarray]
) -> Observations:
    """Return new observations of the same points, or the old ones if patches do not align."""
    view_count = len(bundle.cam_from_world)
    wanted = np.zeros((view_count, len(bundle.points)), bool)
    wanted[seen.camera, seen.point] = True
    # Each view keeps its own longest tracks, so that none is left with too few.
    lengths = wanted * wanted.sum(axis=0, dtype=np.uint16)
    longest = np.argsort(lengths, axis=1, kind="stable")[:, -_POINTS_PER_VIEW:]
    points = np.unique(longest[np.take_along_axis(wanted, longest, axis=1)])
    wanted = wanted[:, points]
    home = _home_views(bundle, points, wanted)

    templates = np.zeros((len(points), len(_OFFSETS)), np.float32)
    for view in np.unique(home):
        picture, factor = _prepared(read_grey(view))
        own = home == view
        templates[own] = _sampled(picture, _warps(bundle, points[own], home[own], view, factor))

    rows = []
    for view in range(view_count):
        picture, factor = _prepared(read_grey(view))
        own = np.flatnonzero(wanted[view])
        start = _warps(bundle, points[own], home[own], view, factor)
        warps, good = _aligned(picture, templates[own], start)
        pixels = pictures.enlarged_pixels(warps[good, :, 2], factor)
        rows.append(np.column_stack([np.full(len(pixels), view), points[own[good]], pixels]))
    found = np.concatenate(rows)
    view_of, point = found[:, :2].astype(np.intp).T
    new = Observations(view_of, 0 * point, point, 0.0 * point, found[:, 2:])
    new = new[np.bincount(point)[point] >= 2]
    before = np.bincount(seen.camera[np.isin(seen.point, points)], minlength=view_count)
    enough = np.bincount(new.camera, minlength=view_count) >= _LEAST_KEPT_SHARE * before
    return new if enough.all() else seen


def _home_views(bundle: Bundle, points: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the view in the middle of each track, and add those near it to ``wanted``."""
    centres = np.linalg.inv(bundle.cam_from_world)[:, :3, 3]
    rays = bundle.points[points] - centres[:, None]
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    nearness = np.einsum("vpi,pi->vp", rays, np.einsum("vp,vpi->pi", wanted, rays))
    home = np.argmax(np.where(wanted, nearness, -np.inf), axis=0)
    near = np.argsort(-nearness, axis=0)[: _NEAR_VIEWS + 1]
    np.put_along_axis(wanted, near, True, axis=0)
    return home


def _prepared(grey: np.ndarray) -> tuple[np.ndarray, int]:
    small, factor = pictures.reduced(grey, _LONGEST_SIDE_PX)
    return cv2.GaussianBlur(pictures.for_features(small), (0, 0), 0.6), factor


def _warps(
    bundle: Bundle, points: np.ndarray, home: np.ndarray, view: int, factor: int
) -> np.ndarray:
    """(point, 2, 3) maps from a patch to a reduced view, for patches that face their home view."""
    poses = bundle.cam_from_world[home]
    centres = bundle.points[points]
    depth = np.einsum("pi,pi->p", poses[:, 2, :3], centres) + poses[:, 2, 3]
    pixel_length = (factor * depth / bundle.lenses[bundle.lens_of_camera[home], 0])[:, None]
    lens = np.full(len(points), bundle.lens_of_camera[view])
    turn, shift = bundle.cam_from_world[view, :3, :3], bundle.cam_from_world[view, :3, 3]
    across, down, middle = (
        project(bundle.lenses[lens], bundle.fisheye[lens], (centres + step) @ turn.T + shift)
        for step in (poses[:, 0, :3] * pixel_length, poses[:, 1, :3] * pixel_length, 0)
    )
    columns = [across - middle, down - middle, middle + 0.5 - factor / 2]
    return np.clip(np.stack(columns, axis=-1) / factor, -1e5, 1e5)


def _sampled(picture: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """(point, patch pixel[, channel]) samples."""
    x, y = (warps[:, axis].astype(np.float32) @ _GRID for axis in (0, 1))
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _normalised(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = patches - (patches @ _WINDOW / _WINDOW.sum())[:, None]
    length = np.sqrt(centred**2 @ _WINDOW)[:, None] + np.float32(1e-9)
    return centred / length, length


def _aligned(
    picture: np.ndarray, templates: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Newton on affine warps, blind to brightness and contrast. Also says which held."""
    if not len(start):
        return start, np.zeros(0, bool)
    layers = pictures.with_slopes(picture)
    templates, warps = _normalised(templates)[0], start.copy()
    stiffness = np.tile([1.0, 1.0, 0.0], 2) / _SHAPE_DEVIATION**2
    for _ in range(_ROUNDS):
        samples = _sampled(layers, warps)
        patches, length = _normalised(samples[..., 0])
        slope = np.moveaxis(samples[..., 1:], -1, 1) / length[..., None]
        jacobian = (slope.copy()[:, :, None] * _GRID).reshape(len(warps), 6, -1)
        jacobian -= (jacobian @ _WINDOW / _WINDOW.sum())[..., None]
        jacobian -= (jacobian @ (patches * _WINDOW)[..., None]) * patches[:, None]
        weighted, errors = jacobian * _WINDOW, templates - patches
        misfit = errors**2 @ _WINDOW
        # Blurred noise leaves a patch a few dozen independent samples to set against the prior.
        prior = (misfit / 20)[:, None] * stiffness + 1e-6
        normal = weighted @ jacobian.swapaxes(1, 2) + prior[..., None] * np.eye(6)
        pull = weighted @ errors[..., None] + (prior * (start - warps).reshape(-1, 6))[..., None]
        warps += np.clip(np.linalg.solve(normal, pull), -1, 1).reshape(-1, 2, 3)
    centres, limits = warps[..., 2], np.array(picture.shape[::-1]) - 1 - _RADIUS_PX
    good = np.all((centres >= _RADIUS_PX) & (centres <= limits), axis=1)
    good &= np.linalg.norm(centres - start[..., 2], axis=1) < _MOST_MOVE_PX
    return warps, good & (1 - misfit / 2 > _LEAST_CORRELATION)

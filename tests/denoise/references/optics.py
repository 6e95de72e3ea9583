"""Projection and interpolation in plain NumPy, and the rigs on which the kernels are compared."""

import cv2
import numpy as np

from tests.denoise.scenes import grid_geometry, rolled_cameras_at_a_slanted_wall


def make_rig(name, size_px):
    """A ``grid`` of 2×2 views, or three ``turned`` cameras whose lenses distort."""
    if name == "grid":
        return grid_geometry(2, 2, (-3, 3))
    return rolled_cameras_at_a_slanted_wall((-13, 0, 4), k1=-0.8, size=max(size_px))[0]


def _intrinsics(lens):
    return np.array([[lens[1], 0, lens[3]], [0, lens[2], lens[4]], [0, 0, 1]])


def undistorted(lens, x, y):
    if not lens.any():
        return x, y
    points, matrix = np.stack([x, y], axis=-1).astype(float), _intrinsics(lens)
    ideal = cv2.undistortPoints(points.reshape(-1, 1, 2), matrix, lens[5:], P=matrix)
    return np.moveaxis(ideal.reshape(points.shape), -1, 0)


def distorted(lens, x, y):
    if not lens.any():
        return x, y
    rays = np.stack([(x - lens[3]) / lens[1], (y - lens[4]) / lens[2], np.ones_like(x)], axis=-1)
    origin = np.zeros(3)
    seen, _ = cv2.projectPoints(rays.reshape(-1, 3), origin, origin, _intrinsics(lens), lens[5:])
    return np.moveaxis(seen.reshape(*np.shape(x), 2), -1, 0)


def transferred(geometry, target, source, x, y, disparity):
    """The target's x, y and disparity for the source's, both without distortion."""
    point = np.stack(np.broadcast_arrays(x, y, 1.0, disparity))
    u, v, w, d = np.tensordot(geometry.pixel_from_pixel(target, source), point, 1)
    return u / w, v / w, d / w


def projected(geometry, target, source, x, y, disparity):
    """The target's recorded x and y for the source's."""
    x, y = undistorted(geometry.lenses[source], x, y)
    u, v, _ = transferred(geometry, target, source, x, y, disparity)
    return distorted(geometry.lenses[target], u, v)


def rounded(positions_px, steps):
    """To one of so many steps of a pixel, as the kernels' tables hold them."""
    return np.round(positions_px * steps) / steps


def lanczos(picture, x, y):
    """Sample a (channel, row, column) picture, mirrored at its edges, with three lobes."""

    def taps(position, length):
        index = np.floor(position).astype(int)[..., None] + np.arange(-2, 4)
        distance = position[..., None] - index
        weights = np.sinc(distance) * np.sinc(distance / 3)
        mirrored = np.r_[0:length, length - 1 : -1 : -1][index % (2 * length)]
        return mirrored, weights / weights.sum(axis=-1, keepdims=True)

    (rows, down), (columns, across) = taps(y, picture.shape[1]), taps(x, picture.shape[2])
    around = picture[:, rows[..., :, None], columns[..., None, :]]
    return np.einsum("c...ij,...i,...j->c...", around, down, across)


def smooth_field(rng, shape, scale_px):
    """Random (..., row, column) float32 values with a deviation of 1."""
    planes = rng.standard_normal(shape).reshape(-1, *shape[-2:])
    field = np.reshape([cv2.GaussianBlur(plane, (0, 0), scale_px) for plane in planes], shape)
    return (field / field.std()).astype(np.float32)

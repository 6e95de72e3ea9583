"""The plane sweep against its definition: a robust variance over views, in units of the noise."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from stenope.denoise.matching.sweep import Canvas, sweep
from tests.denoise.references.optics import distorted, make_rig, smooth_field, transferred

BLUR = cv2.getGaussianKernel(5, 0.8).ravel()


def blurred(planes):
    return np.array([cv2.sepFilter2D(np.float64(plane), -1, BLUR, BLUR) for plane in planes])


def noise_after_shift(x, y):
    """The variance that white noise keeps through the blur, alignment and a bilinear shift."""
    correlation = 1.04 * (BLUR[1:] @ BLUR[:-1]) / (BLUR @ BLUR)
    kept = [f**2 + (1 - f) ** 2 + 2 * f * (1 - f) * correlation for f in (x % 1, y % 1)]
    return 0.8 * (BLUR @ BLUR) ** 2 * kept[0] * kept[1]


def disagreement(samples, seen, noise):
    """Of (view, channel, row, column) samples, where (view, row, column) ``seen`` holds."""
    count = seen.sum(axis=0)
    mean = (samples * seen[:, None]).sum(axis=0) / np.maximum(count, 1)
    error = np.square(samples - mean).mean(axis=1) / (noise * (1 - 1 / np.maximum(count, 2)))
    robust = np.where(error < 2, error, 2 + 0.3 * np.log2(np.maximum(error, 2) / 2))
    # A view that misses the place, or has none to compare with, casts a weak vote of 1.1.
    votes = seen & (count > 1)
    return np.average(np.where(votes, robust, 1.1), axis=0, weights=np.where(votes, 1, 0.25))


def plain_sweep(images, geometry, canvas):
    rows, columns = canvas.base.shape
    y, x = np.mgrid[: 2 * rows, : 2 * columns] + np.reshape(canvas.origin_px[::-1], (2, 1, 1))
    base = cv2.resize(canvas.base, None, fx=2, fy=2).astype(float)

    def landing(view, disparity):
        u, v, _ = transferred(geometry, view, canvas.anchor, x, y, disparity)
        return np.array(distorted(geometry.lenses[view], u, v))

    costs = []
    for label in range(canvas.labels):
        disparity = base + (label - (canvas.labels - 1) / 2) * canvas.step
        samples, seen, noise = [], [], []
        for view, image in images.items():
            u, v = landing(view, disparity)
            samples.append([map_coordinates(plane, [v, u], order=1) for plane in blurred(image)])
            seen.append((u >= 1) & (u <= image.shape[2] - 2) & (v >= 1) & (v <= image.shape[1] - 2))
            noise.append(noise_after_shift(*((u, v) - landing(view, base))))
        cost = disagreement(np.array(samples), np.array(seen), np.mean(noise, axis=0))
        costs.append(cost.reshape(rows, 2, columns, 2).mean(axis=(1, 3)))
    return blurred(costs)


def both_sweeps(pictures, geometry, canvas):
    images, white = dict(enumerate(pictures)), np.ones((len(pictures[0]), 8, 8))
    return sweep(images, geometry, canvas, white), plain_sweep(images, geometry, canvas)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("step", [0.37, 1.0])
def test_a_grid_is_swept_up_to_and_past_its_edges(channels, step):
    rng, geometry = np.random.default_rng(0), make_rig("grid", (57, 35))
    scene = smooth_field(rng, (channels, 35, 57), 1.5)
    pictures = 30 + scene + rng.standard_normal((4, *scene.shape), np.float32)
    canvas = Canvas(1, (-3, -2), np.ones((19, 32), np.float32), step, labels=7)
    found, expected = both_sweeps(pictures, geometry, canvas)
    assert np.ptp(expected) > 1
    # The kernel's logarithm is up to 0.086 too low, and counts 0.3 times.
    np.testing.assert_allclose(found, expected, atol=0.026)


def test_turned_cameras_are_swept_through_their_lenses_round_a_slanted_surface():
    geometry = make_rig("turned", (64, 64))
    pictures = 0.4 * smooth_field(np.random.default_rng(0), (3, 3, 64, 64), 4)
    base = np.tile(np.linspace(0.9, 1.1, 16, dtype=np.float32), (14, 1))
    found, expected = both_sweeps(pictures, geometry, Canvas(1, (16, 18), base, 0.2, labels=7))
    assert np.ptp(expected, axis=0).mean() > 0.2
    # The kernel aligns the views once and then shifts them, which interpolates them twice.
    np.testing.assert_allclose(found, expected, rtol=0.1)

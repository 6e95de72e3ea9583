from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.calibration.poses.bundle import (
    Bundle,
    Free,
    Observations,
    adjust,
    lens_of,
    residuals,
    rms_px,
)
from stenope.simulation.cameras import pinhole
from tests.calibration.boards import pixels_of


@given(seed=st.integers(0, 1000), fisheye=st.booleans())
def test_projection_is_opencvs(seed, fisheye):
    rng = np.random.default_rng(seed)
    distortion = rng.normal(0, 0.05, 4 if fisheye else 8)
    camera = replace(pinhole((640, 480), distortion=distortion), fisheye=fisheye)
    points = rng.uniform((-1, -1, 2), (1, 1, 3), (20, 3))
    reference = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    expected = reference(points[None], np.zeros(3), np.zeros(3), camera.intrinsics, distortion)[0]
    assert pixels_of(camera, points) == pytest.approx(expected.reshape(-1, 2), abs=1e-4)


@pytest.mark.parametrize("outlier_share", [0, 0.1])
def test_points_and_a_rails_direction_are_recovered(outlier_share):
    rng, direction = np.random.default_rng(0), np.array([0.96, 0.0, 0.28])
    points = rng.uniform((-0.5, -0.4, 1), (0.5, 0.4, 2), (40, 3))
    stop, point = np.indices((12, 40)).reshape(2, -1)
    camera, readings_m = pinhole((640, 480)), 0.02 * stop
    pixels = pixels_of(camera, points[point] - readings_m[:, None] * direction)
    wild = rng.random(len(pixels)) < outlier_share
    pixels[wild] += rng.normal(0, 30, (wild.sum(), 2))
    seen = Observations(0 * stop, 0 * stop, point, readings_m, pixels)
    lenses = lens_of(camera)[None], np.array([False]), np.array([0])
    start = Bundle(*lenses, np.eye(4)[None], rng.normal(points, 0.01), rail_direction=np.eye(3)[0])

    found = adjust(start, seen, Free(points=True, rail=True), outlier_px=0.5)
    unit = found.rail_direction / np.linalg.norm(found.rail_direction)
    assert unit == pytest.approx(direction, abs=1e-3)
    assert rms_px(residuals(found, seen[~wild])) < 0.03

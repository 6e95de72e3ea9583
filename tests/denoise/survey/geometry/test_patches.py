import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.denoise.survey.geometry.patches import (
    add_sweep_evidence,
    inverse_norms,
    sample,
    search,
)
from stenope.model.geometry import LENS_SIZE

UPRIGHT = np.eye(2)[None]


def speckle(seed, level=0):
    noise = np.random.default_rng(seed).standard_normal((40, 57), np.float32)
    return cv2.GaussianBlur(noise, (0, 0), 0.8) * 10 + np.float32(level)


def unit(patch):
    centred = patch - patch.mean()
    return centred / np.linalg.norm(centred)


@given(x=st.floats(9, 46), y=st.floats(9, 29), angle=st.floats(0, 6.3))
def test_a_turned_patch_of_a_ramp_is_the_turned_ramp(x, y, angle):
    rows, columns = np.indices((40, 57), np.float32)
    frame = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    across, down = np.array([2, -1]) @ frame
    expected = unit(across * columns[:12, :12] + down * rows[:12, :12])
    patch = sample(2 * columns - rows, np.array([[x, y]]), frame[None], 12)[0]
    assert patch == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("centre", [(3, 20), (53, 20), (20, 36), (np.nan, 20), (-1e6, -1e6)])
def test_a_patch_that_leaves_the_picture_is_blank(centre):
    assert not sample(speckle(0), np.array([centre], float), UPRIGHT, 8).any()


@given(left=st.integers(0, 47), top=st.integers(0, 30), level=st.sampled_from([0, 1e4]))
def test_search_finds_a_patch_whatever_the_gain_and_level(left, top, level):
    image, centre = 3 * speckle(1, level), np.array([[left + 3.5, top + 3.5]])
    template = sample(speckle(1), centre, UPRIGHT, 8)
    found, scores = search(image, inverse_norms(image), template, np.add(centre, (4, -3)), 30)
    assert found == pytest.approx(centre)
    assert scores == pytest.approx(1, abs=0.02)


def test_search_prefers_the_nearest_of_equal_matches():
    image = np.tile(speckle(2)[:10, :10], (6, 6))
    template = sample(image, np.array([[14.5, 14.5]]), UPRIGHT, 8)
    found, _ = search(image, inverse_norms(image), template, np.array([[37.0, 22.0]]), 20)
    assert found == pytest.approx(np.array([[34.5, 24.5]]))


def test_sweep_evidence_is_the_cubed_correlation():
    image, point = speckle(3, level=500), np.array([[60.0, 41.0, 0]])
    template = sample(image, np.array([[26.0, 20.0]]), UPRIGHT, 8)
    matrix, disparities = np.eye(4), np.linspace(0, 70, 101)
    matrix[:2, 3] = (-1, -0.1)
    evidence = np.zeros((1, len(disparities)), np.float32)
    add_sweep_evidence(
        evidence, image, 2, template, point, disparities, matrix, np.zeros(LENS_SIZE)
    )
    centres = (point[:, :2] + np.outer(disparities, matrix[:2, 3])) / 2
    windows = sample(image, centres, UPRIGHT.repeat(len(centres), axis=0), 8)
    expected = np.maximum((windows * template).sum(axis=(1, 2)), 0) ** 3
    assert expected.max() > 0.9
    assert evidence[0] == pytest.approx(expected, abs=1e-3)

"""The flow against the simulator's truth, and the kernels against plain NumPy."""

import cv2
import numpy as np
import pytest

from stenope.denoise.fusion.samples import gather_samples
from stenope.denoise.matching.motion import Motion, in_pixels, measure_motion, without_shading
from stenope.denoise.stabilised import StabilisedView
from stenope.denoise.temporal import groups
from stenope.denoise.temporal.merge import merge_frames
from stenope.simulation.motion import true_flow
from tests.denoise.temporal.takes import SIGMA, pictures, rendered, with_noise


def flows_from_the_middle(clean):
    samples = gather_samples([StabilisedView(one / SIGMA) for one in with_noise(clean)], 1.0)
    motion = measure_motion([samples.planes.inner(frame)[0] for frame in range(7)])
    pilot = groups.filter_groups(samples, motion, range(7), 3)
    details = [without_shading(pilot.inner(frame)[0]) for frame in range(7)]
    return {other: in_pixels(flow, (120, 160)) for other, flow in motion.flows(3, 3, details)}


def test_the_flow_through_noisy_frames_is_the_true_one():
    flows = flows_from_the_middle(pictures()[:, 0])
    assert sorted(flows) == [0, 1, 2, 4, 5, 6]
    for other, flow in flows.items():
        truth, visible = true_flow(rendered()[3][0], rendered()[other][0])
        assert np.median(np.hypot(*truth[visible].T)) > 0.5 * abs(other - 3)
        assert np.median(np.hypot(*(flow - truth)[visible].T)) < 0.3


def test_a_still_scene_has_next_to_no_flow():
    for flow in flows_from_the_middle(pictures()[[0] * 7, 0]).values():
        assert np.median(np.hypot(*flow.T)) < 0.02


def test_a_cut_ends_the_window():
    frames = pictures()[:, 0].mean(axis=3) / 15
    frames[4:] = frames[4:, ::-1, ::-1]
    motion = measure_motion(list(with_noise(frames, 1)))
    assert [motion.window(frame, 3) for frame in (0, 3, 4)] == [range(4), range(4), range(4, 7)]


def test_a_group_keeps_the_components_above_the_noise_as_numpy_finds_them():
    """Frames of one patch's size start one group."""
    side, rng = groups.SIDE, np.random.default_rng(0)
    stripes = 4 * np.sin(np.arange(side) / 2)[:, None] + 0.3 * np.arange(side)
    frames = (stripes + rng.normal(size=(3, side, side))).astype(np.float32)
    samples = gather_samples([StabilisedView(frame[..., None]) for frame in frames], 1.0)
    steps = {pair: np.zeros((4, 4, 2), np.float32) for pair in [(0, 1), (1, 0), (1, 2), (2, 1)]}
    pilot = groups.filter_groups(samples, Motion(steps, np.zeros(3, int)), range(1, 2), 1)

    padded = np.pad(frames, [(0, 0), (4, 4), (4, 4)], "symmetric").astype(float)
    boxes = [np.s_[f, y : y + side, x : x + side] for f, y, x in np.ndindex(3, 8, 8)]
    boxes = sorted(boxes, key=lambda box: np.sum((padded[box] - frames[1]) ** 2))[:32]
    patches = np.array([padded[box].ravel() for box in boxes])
    centred = patches - patches.mean(axis=0)
    energies, components = np.linalg.eigh(centred @ centred.T)
    gains = energies / (energies + 1.35 * (side + 32**0.5) ** 2)
    for _ in range(5):
        gains = 3 * gains**2 - 2 * gains**3
    assert 1 <= gains.sum() < 8
    filtered = patches - centred + (components * gains) @ components.T @ centred
    sums, weights = np.zeros((2, *padded.shape))
    window = np.outer(np.kaiser(side, 2), np.kaiser(side, 2))
    for box, patch in zip(boxes, filtered, strict=True):
        sums[box] += patch.reshape(side, side) * window
        weights[box] += window
    expected = np.divide(sums, weights, padded, where=weights > 0)[:, 4:-4, 4:-4]
    np.testing.assert_allclose([pilot.inner(frame)[0] for frame in range(3)], expected, atol=5e-3)


def test_the_merge_is_the_mean_of_what_agrees_and_knows_its_noise():
    rng = np.random.default_rng(0)
    wall = cv2.GaussianBlur(rng.normal(0, 20, (96, 128)), (0, 0), 2)
    clean = np.array([wall, np.roll(wall, 3, axis=1)], np.float32)
    clean[1, :32] += 30
    noisy = with_noise(clean, 1)
    samples, pilot = (
        gather_samples([StabilisedView(one[..., None]) for one in frames], 1.0)
        for frames in (noisy, clean)
    )
    flow = np.broadcast_to(np.float32([3, 0]), (24, 32, 2)).copy()
    mean, precision, _ = merge_frames(samples, pilot.planes, 0, [(1, flow)], 1.0)
    expected = (noisy[0, 40:, :-3] + noisy[1, 40:, 3:]) / 2
    np.testing.assert_allclose(mean[0, 40:, :-8], expected[:, :-5], atol=1e-3)
    assert precision[40:, :-8].mean() == pytest.approx(2, rel=0.02)
    for hidden in (np.s_[:28], np.s_[:, -3:]):
        np.testing.assert_allclose(mean[0][hidden], noisy[0][hidden], atol=1e-2)
        np.testing.assert_allclose(precision[hidden], 1, atol=1e-2)

"""What comparing the views finds: gains, vignetting, bad views, hot pixels and row noise."""

import json
import pickle

import cv2
import numpy as np
import pytest

from stenope.denoise.survey import bad_views, survey_views
from stenope.model.noise import NoiseModel
from tests.denoise.rig import as_views, clean_stack, mosaic, noisy

TAU = 12
NOISE = NoiseModel(TAU**2)


def surveyed(clean, **fields):
    return survey_views(as_views(noisy(clean, TAU), NOISE, **fields))


def test_a_sound_rig_needs_no_correction():
    survey = surveyed(clean_stack())
    assert survey.warnings == () and not survey.varies_by_instant
    for sensor in survey.sensors:
        assert (sensor.gain, sensor.offset, sensor.shading, sensor.fault) == (1, 0, None, None)
        assert len(sensor.hot_pixels) == 0


@pytest.mark.parametrize("bayer", [None, "GRBG"])
def test_gains_are_found_for_each_colour(bayer):
    gains = np.random.default_rng(0).uniform(0.8, 1.25, (6, 3))
    gains[1] *= 2
    exposed = clean_stack() * gains[:, None, None]
    survey = surveyed(
        np.stack([mosaic(e, bayer) for e in exposed]) if bayer else exposed, bayer=bayer
    )
    ratios = np.array([sensor.gain for sensor in survey.sensors]) / gains
    np.testing.assert_allclose(ratios / ratios.mean(axis=0), 1, atol=0.015)
    assert "v1" in " ".join(survey.notes)


def test_unequal_black_levels_are_found():
    offsets = np.array([0, 12, -8, 0, 5, 0])
    survey = surveyed(clean_stack() + offsets[:, None, None, None])
    errors = np.array([sensor.offset for sensor in survey.sensors]) - offsets
    assert np.ptp(errors) < 1.5


def test_an_untold_black_level_does_not_spoil_the_gains():
    gains = np.array([1, 1.6, 0.7, 1, 1.2, 0.9])
    survey = surveyed(clean_stack() * gains[:, None, None, None] + 100)
    assert np.ptp([(100 - sensor.offset) / np.mean(sensor.gain) for sensor in survey.sensors]) < 1.5
    # Gain trades against offset: over noise draws, the worst view is off by 1.4% to 2.7%.
    assert [np.mean(sensor.gain) for sensor in survey.sensors] == pytest.approx(gains, rel=0.03)


def test_vignetting_is_evened_out():
    y, x = np.mgrid[-59.5:60, -79.5:80] / 100
    falloffs = np.stack([1 - share * (x**2 + y**2) for share in (0.1, 0.5, 0.3, 0.2, 0.45, 0.3)])
    survey = surveyed(clean_stack() * falloffs[..., None])
    found = [np.mean(sensor.gain) * sensor.shading_map(x.shape) for sensor in survey.sensors]
    left = found / falloffs
    assert (left / left.mean(axis=0)).std() < 0.3 * (falloffs / falloffs.mean(axis=0)).std()


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda image: 0 * image, bad_views.COVERED),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 2.5), bad_views.DEFOCUSED),
        (lambda image: image[::-1, ::-1], bad_views.FOREIGN),
    ],
)
def test_a_bad_view_is_named(spoil, fault):
    clean = clean_stack().copy()
    clean[4] = spoil(clean[4])
    survey = surveyed(clean)
    assert [sensor.fault for sensor in survey.sensors] == [None] * 4 + [fault, None]
    assert survey.groups() == [[0, 1, 2, 3, 5], [4]]
    assert "v4" in survey.warnings[0]


def test_a_dim_view_is_not_a_bad_one():
    clean = clean_stack().copy()
    clean[4] /= 8
    sensor = surveyed(clean).sensors[4]
    assert sensor.fault is None
    assert np.mean(sensor.gain) == pytest.approx(1 / 8, rel=0.05)


def test_something_that_moved_is_named_and_its_view_kept():
    clean = clean_stack().copy()
    clean[1, 40:70, 20:50] = (220, 220, 20)
    survey = surveyed(clean)
    (warning,) = survey.warnings
    assert "v1" in warning and "moved" in warning
    assert survey.groups() == [list(range(6))]


def test_the_black_border_of_a_rectified_view_is_not_something_that_moved():
    clean = clean_stack().copy()
    clean[1, :, :24] = 0
    assert surveyed(clean).warnings == ()


def object_on_black(glows):
    """Six views of a textured plate whose middle is lit, and of a faint glow at each x given."""
    rng = np.random.default_rng(0)
    scene = np.full((130, 180), 4.0)
    scene[35:95, 55:125] = 150 + cv2.GaussianBlur(rng.normal(0, 150, (60, 70)), (0, 0), 1.5)
    views = [scene[2 * r : 2 * r + 120, 2 * c : 2 * c + 160] for r in range(2) for c in range(3)]
    y, x = np.mgrid[:120, :160]
    return np.stack(views) + [16 * ((y < 28) & (np.abs(x - at) < 25)) for at in glows]


def test_a_changing_dark_background_is_neither_vignetting_nor_motion():
    images = noisy(object_on_black([20, 80, 140, 140, 999, 20]), kappa=2)
    survey = survey_views(as_views(images, NoiseModel(0, 2)))
    assert survey.warnings == ()
    assert all(sensor.shading is None for sensor in survey.sensors)


@pytest.mark.parametrize("gain", [1, 2])
def test_views_too_noisy_to_match_get_only_a_gain_that_is_plain(gain):
    y, x = np.mgrid[:120, :220]
    waves = 120 + 40 * np.sin(x / 25) * np.sin(y / 40) + 20 * np.sin(x / 40)
    clean = np.stack([waves[:, 25 * view : 25 * view + 160] for view in range(3)])
    clean[1] *= gain
    survey = survey_views(as_views(noisy(clean, 100), NoiseModel(100**2)))
    assert {view.verdict for view in survey.geometry_survey.views} == {"unknown"}
    gains = [sensor.gain for sensor in survey.sensors]
    assert gains == ([1, 1, 1] if gain == 1 else pytest.approx([1, gain, 1], rel=0.15))
    assert all(sensor.shading is None for sensor in survey.sensors)


def test_the_partner_of_a_covered_view_is_sound():
    clean = clean_stack()[:2] * np.array([1, 0])[:, None, None, None]
    assert [sensor.fault for sensor in surveyed(clean).sensors] == [None, bad_views.COVERED]


@pytest.mark.parametrize(("one_camera", "bayer"), [(False, None), (True, None), (False, "RGGB")])
def test_hot_pixels_are_found_in_an_array_and_on_a_rail(one_camera, bayer):
    hot = np.random.default_rng(0).random((1 if one_camera else 6, 120, 160)) < 0.002
    hot = np.broadcast_to(hot, (6, 120, 160))
    spoilt = clean_stack() + 300 * hot[..., None]
    survey = surveyed(
        np.stack([mosaic(s, bayer) for s in spoilt]) if bayer else spoilt, bayer=bayer
    )
    found = [own[tuple(s.hot_pixels.T[::-1])] for own, s in zip(hot, survey.sensors, strict=True)]
    assert np.count_nonzero(~np.hstack(found)) < (5e-4 if bayer else 3e-4) * hot.size
    assert np.hstack(found).sum() > 0.9 * hot.sum()


def test_fine_texture_in_a_mosaic_is_not_hot_pixels():
    rng = np.random.default_rng(0)
    wall = 100 + cv2.GaussianBlur(rng.normal(0, 200, (130, 180)), (0, 0), 3)
    wall += cv2.GaussianBlur(330.0 * (rng.random(wall.shape) < 0.01), (0, 0), 0.8)
    views = [wall[r : r + 120, c : c + 160] for r in range(2) for c in range(3)]
    survey = surveyed(np.stack(views), bayer="RGGB")
    assert all(len(sensor.hot_pixels) == 0 for sensor in survey.sensors)


def test_stars_are_not_hot_pixels():
    rng = np.random.default_rng(0)
    sky = cv2.GaussianBlur(rng.uniform(0, 255, (130, 180)), (0, 0), 2) * 2
    sky += 400 * (rng.random(sky.shape) < 0.003)
    views = [sky[2 * r : 2 * r + 120, 2 * c : 2 * c + 160] for r in range(2) for c in range(3)]
    assert all(len(sensor.hot_pixels) == 0 for sensor in surveyed(np.stack(views)).sensors)


@pytest.mark.parametrize("bayer", [None, "BGGR"])
def test_row_offsets_are_measured_anew_for_each_instant(bayer):
    def instant(seed):
        offsets = noisy(np.zeros((6, 120)), tau=8, seed=seed)
        images = noisy(clean_stack(), TAU, seed=seed + 1) + offsets[..., None, None]
        images = [mosaic(image, bayer) for image in images] if bayer else images
        return as_views(images, NOISE, bayer=bayer), offsets

    (first, first_offsets), (second, second_offsets) = instant(1), instant(3)
    survey = survey_views(first)
    for each, offsets in ((survey, first_offsets), (survey.at_instant(second), second_offsets)):
        assert np.std([sensor.row_offsets for sensor in each.sensors] - offsets) < 0.45 * 8


def test_stripes_in_the_scene_are_not_row_noise():
    rng = np.random.default_rng(0)
    wall = cv2.GaussianBlur(rng.uniform(0, 255, (130, 180)), (0, 0), 2) + rng.normal(
        0, 20, (130, 1)
    )
    views = [wall[2 * r : 2 * r + 120, 2 * c : 2 * c + 160] for r in range(2) for c in range(3)]
    assert not surveyed(np.stack(views)).varies_by_instant


@pytest.mark.parametrize(("count", "blank"), [(2, 0), (2, 1), (3, 1), (6, 0)])
@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_frame_does_not_lower_the_measured_noise(count, blank, level):
    images = noisy(clean_stack()[:count], TAU)
    images[blank] = level
    survey = survey_views(as_views(images))
    assert [sensor.noiseless for sensor in survey.sensors] == [v == blank for v in range(count)]
    assert survey.summary()["noise"]["tau2"] == pytest.approx(TAU**2, rel=0.1)


def test_a_survey_is_small_and_its_summary_is_json():
    survey = survey_views(
        as_views(noisy(clean_stack() * np.linspace(1, 2, 6)[:, None, None, None], TAU))
    )
    summary = json.loads(json.dumps(survey.summary(), allow_nan=False))
    assert summary["noise"]["source"] == "measured"
    assert summary["noise"]["tau2"] == pytest.approx(TAU**2, rel=0.1)
    assert [view["name"] for view in summary["views"]] == list(survey.names)
    assert len(pickle.dumps(survey)) < 100_000

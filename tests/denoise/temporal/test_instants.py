"""What neighbouring instants give, and the harm that they must not do."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import stenope as api
from stenope.formats.images import write_tiff
from stenope.imaging.bayer import to_mosaic
from tests.denoise.temporal.takes import (
    SIGMA,
    as_instants,
    denoised,
    gains_db,
    pictures,
    psnr_db,
    with_noise,
)
from tests.workflows.scenes import QUICK, results


@pytest.mark.parametrize(("sigma", "told"), [(10, True), (25, False), (50, True)])
@pytest.mark.parametrize("cameras", [1, 2])
def test_every_instant_of_a_moving_take_gains(cameras, sigma, told):
    clean = pictures(cameras)
    assert gains_db(clean, with_noise(clean, sigma), sigma if told else None).min() > 1


def test_grey_and_mosaics_of_odd_size_gain_too():
    clean = pictures()[:, :, :119, :157]
    grey = clean.mean(axis=4, keepdims=True)
    assert gains_db(grey, with_noise(grey)).min() > 1
    mosaics = np.array([[to_mosaic(image, "GRBG")[..., None] for image in one] for one in clean])
    assert gains_db(clean, with_noise(mosaics), bayer="GRBG").min() > 0.7


def test_a_still_take_is_as_good_as_its_average_denoised():
    clean = pictures(2)[[0] * 8]
    noisy = with_noise(clean)
    averaged = denoised(noisy.mean(axis=0)[None], SIGMA / 8**0.5)
    found = psnr_db(denoised(noisy, neighbours=7), clean)
    assert found.min() > psnr_db(averaged, clean[:1])[0] - 0.3


def test_a_frame_between_two_cuts_is_denoised_alone():
    clean = pictures()
    clean[3] = clean[3, :, ::-1, ::-1]
    gains = gains_db(clean, with_noise(clean, 50), 50)
    assert gains[3] == pytest.approx(0, abs=0.01)
    assert np.delete(gains, 3).min() > 0.5


def test_what_shows_in_one_frame_leaves_no_ghost_in_the_others():
    clean, box = pictures(), np.s_[:, :, 50:70, 70:90]
    clean[box][3] += 80
    errors = (denoised(with_noise(clean)) - clean)[box].mean(axis=(1, 2, 3, 4))
    assert np.abs(errors).max() < 2


def test_each_frame_keeps_its_own_brightness_under_a_flickering_lamp():
    clean = pictures() * np.reshape([1, 1.04, 0.96, 1.2, 1, 0.97, 0.6], (-1, 1, 1, 1, 1))
    noisy = with_noise(clean)
    assert np.abs((denoised(noisy) - clean).mean(axis=(1, 2, 3, 4))).max() < 0.6
    assert gains_db(clean, noisy).min() > 0


@pytest.mark.parametrize("still", [False, True])
def test_a_fixed_pattern_is_not_confirmed_as_detail(still):
    clean = pictures()[[0] * 7] if still else pictures()
    pattern = with_noise(np.zeros_like(clean[0]), 15, seed=1)
    noisy = with_noise(clean, 15) + pattern
    errors = [denoised(noisy, None, neighbours) - clean for neighbours in (None, 0)]
    helped, alone = (np.mean(error * pattern) / 15**2 for error in errors)
    assert helped < max(2 * alone, 0.15)
    assert np.mean(errors[0] ** 2) < np.mean(errors[1] ** 2)


def test_copies_of_one_frame_are_not_taken_for_more_light():
    clean = pictures()[[0] * 4]
    assert np.abs(gains_db(clean, with_noise(clean[:1])[[0] * 4])).max() < 0.1


@pytest.mark.parametrize("change", [0, 2])
def test_a_repeated_frame_gains_as_its_original_does(change):
    order = [0, 1, 2, 3, 3, 4, 5, 6]
    noisy = with_noise(with_noise(pictures())[order], change, seed=1)
    assert gains_db(pictures()[order], noisy).min() > 1


def test_noise_that_is_stated_too_low_does_not_switch_the_helpers_off():
    assert gains_db(pictures(), with_noise(pictures(), 1.4 * SIGMA)).min() > 3


def test_a_faint_fast_particle_is_kept_as_well_as_it_is_alone():
    clean = np.full((7, 1, 96, 160, 1), 100, np.float32)
    for instant, row in np.ndindex(7, 4):
        cv2.circle(clean[instant, 0], (12 + 12 * instant + 15 * row, 12 + 24 * row), 2, 180, -1)
    helped, alone = (denoised(with_noise(clean), neighbours=n)[clean > 100] for n in (None, 0))
    assert helped.mean() - 100 > 0.9 * (alone.mean() - 100) > 20


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_take_that_starts_blank_is_still_denoised(stenope, tmp_path, blank):
    noisy = with_noise(pictures()[:4])
    noisy[0] = blank
    for instant, (image,) in enumerate(noisy):
        write_tiff(tmp_path / f"in/cam0/{instant}.tiff", image)
    stenope("denoise", tmp_path / "in", "-o", tmp_path / "out", *QUICK)
    for found in (results(tmp_path / "out")["cam0/2"], denoised(noisy)[2, 0]):
        assert api.psnr(found, pictures()[2, 0], peak=255) > 29


def test_missing_samples_and_missing_cameras_are_made_up_for():
    clean = pictures(2)
    noisy = with_noise(clean)
    noisy[3, 0, 40:44, 60:64] = np.nan
    instants = as_instants(noisy)
    del instants[0][1], instants[4][0]
    found = list(api.denoise_instants(instants, options=api.DenoiseOptions(fast=True)))
    assert [[view.name for view in views] for views in found] == [
        [view.name for view in views] for views in instants
    ]
    assert api.psnr(found[4][0].image, clean[4, 1], peak=255) > 30
    assert np.abs(found[3][0].image - clean[3, 0])[40:44, 60:64].mean() < SIGMA / 2


@pytest.mark.parametrize("size", [(8, 8), (31, 160), (32, 160), (120, 32), (33, 47)])
def test_frames_of_any_size_are_denoised(size):
    clean = pictures()[:3, :, : size[0], : size[1]]
    assert psnr_db(denoised(with_noise(clean)), clean).min() > 22  # The noisy ones have 20.2.


def test_a_view_that_the_survey_does_not_know_is_refused():
    first, (second,) = as_instants(with_noise(pictures()[:2]))
    for odd in ([replace(second, name="other")], [second.cropped(0, 0, 64, 64)], [second] * 2):
        with pytest.raises(api.StenopeError, match="Give each camera one name and one size"):
            list(api.denoise_instants([first, odd]))


@pytest.mark.parametrize(
    "options", [{"neighbours": -1}, {"neighbours": 16}, {"neighbours": 1, "method": "pca"}]
)
def test_neighbours_that_cannot_be_used_are_refused(options):
    with pytest.raises(api.StenopeError, match="`neighbours` is"):
        api.DenoiseOptions(**options)


def test_the_command_gives_what_python_does_and_reports_the_help(stenope, tmp_path):
    noisy = with_noise(pictures(2))
    for instant, camera in np.ndindex(7, 2):
        write_tiff(tmp_path / f"in/cam{camera}/{instant}.tiff", noisy[instant, camera])

    def run(name, *options):
        out = tmp_path / name
        record = stenope("denoise", tmp_path / "in", "-o", out, *QUICK, "--json", *options).json
        return record, results(out)

    record, found = run("helped", "--neighbours", 1)
    expected = denoised(noisy, neighbours=1)
    for instant, camera in np.ndindex(7, 2):
        np.testing.assert_array_equal(found[f"cam{camera}/{instant}"], expected[instant, camera])
    assert 2.3 < record["views"][0]["helping_instants"] < 19 / 7
    assert 1.3 < record["views"][0]["helping_views"] < 2.05
    assert "instants of each of" in (tmp_path / "helped/report.html").read_text(encoding="utf-8")
    _, chosen = run("chosen", "--neighbours", 1, "--instants", "4")
    assert list(chosen) == ["cam0/4", "cam1/4"]
    np.testing.assert_array_equal(chosen["cam1/4"], found["cam1/4"])
    record, alone = run("alone", "--neighbours", 0, "--instants", "0")
    assert record["views"][0]["helping_instants"] is None
    single = api.denoise_views(as_instants(noisy)[0], options=api.DenoiseOptions(fast=True))
    np.testing.assert_array_equal(alone["cam0/0"], single[0].image)


@pytest.mark.parametrize(("name", "least_db"), [("foliage", 31.9), ("calendar", 29.9)])
def test_real_video(real_data, name, least_db):
    paths = sorted((real_data / "sequences" / name).glob("*/*.png"))
    clean = np.array([[cv2.imread(str(path))[..., ::-1]] for path in paths], np.float32)
    found = np.array(
        [[one.image] for (one,) in api.denoise_instants(as_instants(with_noise(clean)))]
    )
    assert psnr_db(found.clip(0, 255), clean).mean() > least_db

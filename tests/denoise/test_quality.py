"""The default method's PSNR, through the public API alone.

A floor lies about 0.15 dB under the measured score. Raise it when the method improves.
"""

from functools import cache

import cv2
import numpy as np
import pytest
import tifffile

from stenope import NoiseModel, View, denoise_files, denoise_views, psnr, read_views
from stenope.simulation.rigs import render_grid
from tests.denoise.rig import mosaic, noisy

PEAK = 255


def mean_psnr_db(results, truths):
    pairs = zip(results, truths, strict=True)
    return np.mean([psnr(np.clip(result, 0, PEAK), truth, PEAK) for result, truth in pairs])


@cache
def rendered():
    return render_grid(2, 3, (160, 120))


def in_a_grid(view, clean, seed):
    """Gaussian noise, which is not stated."""
    return View(view.name, noisy(clean, tau=25, seed=seed), grid_position=view.grid_position)


def with_a_camera(view, clean, seed):
    image = noisy(clean, tau=5, kappa=4, seed=seed)
    return View(view.name, image, NoiseModel(25, 4), camera=view.camera)


def as_a_mosaic(view, clean, seed):
    image = noisy(mosaic(clean, "GRBG")[..., None], tau=12, seed=seed)
    return View(view.name, image, NoiseModel(144), grid_position=view.grid_position, bayer="GRBG")


@pytest.mark.parametrize(
    ("record", "floor_db"), [(in_a_grid, 33.25), (with_a_camera, 34.78), (as_a_mosaic, 30.38)]
)
def test_rendered_scenes(record, floor_db):
    truths = [230 * view.image for view in rendered()]
    views = [record(view, truths[index], index) for index, view in enumerate(rendered())]
    assert mean_psnr_db([result.image for result in denoise_views(views)], truths) >= floor_db


def test_real_pictures_with_added_noise(real_data):
    clean = read_views(real_data / "views/tsukuba")
    views = [
        View(view.name, noisy(view.image, tau=50, seed=index), NoiseModel(50**2), None, (0, index))
        for index, view in enumerate(clean)
    ]
    results = [result.image for result in denoise_views(views)]
    assert mean_psnr_db(results, [view.image for view in clean]) >= 30.79


def read_png(path):
    """(row, column, channel), RGB or grey."""
    return np.atleast_3d(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))[..., ::-1].astype(float)


@pytest.mark.parametrize(
    ("case", "floor_db"),
    [
        ("iso3200_burst", 36.8),
        ("room_stereo", 45.83),
        ("jpeg_d800_iso3200", 40.05),
        ("widefield_bpae_g", 32.7),
    ],
)
def test_real_noise_with_no_option(real_data, tmp_path, case, floor_db):
    folder, output = real_data / "real" / case, tmp_path / "result"
    denoise_files(folder / "in", output)
    results, truths = [], []
    for path in sorted((folder / "in").glob("*.png")):
        results.append(np.atleast_3d(tifffile.imread(output / "views" / f"{path.stem}.tiff")))
        # The reference is a mean of other frames. Lamps flicker, so it takes this frame's colour.
        mean = read_png(folder / "reference" / path.name)
        truths.append(mean * read_png(path).mean(axis=(0, 1)) / mean.mean(axis=(0, 1)))
    assert mean_psnr_db(results, truths) >= floor_db

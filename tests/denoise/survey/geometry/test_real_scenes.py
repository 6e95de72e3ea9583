import cv2
import numpy as np
import pytest

from stenope.denoise.survey.geometry import find_geometry
from stenope.imaging.transfer import transfer
from stenope.model.views import View


def survey_of(folder, sigma=50):
    rng, views, greys = np.random.default_rng(0), [], []
    for path in sorted(folder.glob("view_*.png")):
        image = cv2.imread(str(path))
        views.append(
            View(path.stem, image, grid_position=tuple(map(int, path.stem.split("_")[1:])))
        )
        brightness = image.sum(axis=2) / np.sqrt(3) / sigma
        greys.append(np.float32(brightness + rng.standard_normal(brightness.shape)))
    return find_geometry(views, greys)


@pytest.mark.parametrize(("scene", "flipped"), [("toys", True), ("chess", True), ("tarot", False)])
def test_flipped_axes_are_found(real_data, scene, flipped):
    survey = survey_of(real_data / "views" / scene)
    assert survey.grid.row_flipped == flipped
    assert not survey.named("disagrees")


@pytest.mark.parametrize("scene", ["tsukuba", "cones"])
def test_true_disparities_lie_in_the_range_and_keep_their_meaning(real_data, scene):
    geometry = survey_of(real_data / "views" / scene).geometry
    truth = cv2.imread(str(real_data / "depth" / f"{scene}_view_00_02.pgm"), 0) / 16
    rows, columns = np.nonzero(truth)
    points = np.column_stack([columns, rows, truth[rows, columns]])
    low, high = geometry.disparity_range[2]
    assert np.mean((low <= points[:, 2]) & (points[:, 2] <= high)) > 0.995
    assert high - low < 1.5 * np.ptp(np.quantile(points[:, 2], [0.001, 0.999]))
    moves_px = columns - transfer(geometry, 4, 2, points)[:, 0]
    assert np.abs(moves_px / 2 - points[:, 2]).max() < 0.25

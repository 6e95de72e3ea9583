"""``add-noise``, ``average`` and ``evaluate``."""

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

from stenope.formats.images import write_png, write_tiff
from stenope.formats.outputs import output_folder
from stenope.imaging.metrics import ssim
from tests.workflows.scenes import SIGMA, clean_views, error_db, results, write_flat, write_take


@pytest.mark.parametrize(
    ("options", "variance"),
    [("", 38 * 100), ("--tau2 400", 400), ("--tau2 9 --kappa 2 --black-level 64", 9 + 2 * 36)],
)
def test_added_noise_follows_the_model_unclipped(stenope, tmp_path, options, variance):
    for name in "ab":
        write_png(tmp_path / f"clean/{name}.png", np.full((200, 200, 3), 100, np.uint8))
    for out in ("one", "again"):
        stenope("add-noise", tmp_path / "clean", "-o", tmp_path / out, *options.split())
    first, second = (tifffile.imread(tmp_path / f"one/{name}.tiff") for name in "ab")
    assert first.mean() == pytest.approx(100, abs=0.6)
    assert first.var() == pytest.approx(variance, rel=0.015)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.01
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "again/a.tiff"), first)


def test_evaluate_finds_a_planted_error_at_the_reference_bit_depth(stenope, tmp_path):
    reference = np.random.default_rng(0).integers(0, 4000, (32, 32), np.uint16)
    for name, error in {"a": 40.95, "b": 4.095}.items():
        write_png(tmp_path / f"truth/{name}.png", reference)
        write_tiff(tmp_path / f"result/{name}.tiff", reference + np.float32(error))
    scores = stenope("evaluate", tmp_path / "result", tmp_path / "truth", "--json").json
    assert [view["psnr_db"] for view in scores["views"]] == pytest.approx([40, 60], abs=0.01)
    assert (scores["peak"], scores["psnr_db"]) == pytest.approx((4095, 50), abs=0.01)
    assert "50.00" in stenope("evaluate", tmp_path / "result", tmp_path / "truth").out

    (tmp_path / "truth/b.png").unlink()
    assert "no reference for b" in stenope("evaluate", tmp_path / "result", tmp_path / "truth").err


def test_ssim_is_the_published_formula():
    rng = np.random.default_rng(0)
    x = clean_views()["view_00_00"][..., 0].astype(float)
    y = x + rng.normal(0, 10, x.shape)

    def mean(plane):
        return gaussian_filter(plane, 1.5, radius=5)[5:-5, 5:-5]

    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    brightness = (2 * mean(x) * mean(y) + c1) / (mean(x) ** 2 + mean(y) ** 2 + c1)
    variances = mean(x * x) - mean(x) ** 2 + mean(y * y) - mean(y) ** 2
    structure = (2 * (mean(x * y) - mean(x) * mean(y)) + c2) / (variances + c2)
    assert ssim(y, x, 255) == pytest.approx(np.mean(brightness * structure), abs=1e-9)


def test_depth_is_scored_where_both_have_it(stenope, tmp_path):
    truth_mm = np.full((10, 10), 1500, np.uint16)
    truth_mm[0], truth_mm[1] = 0, 65535
    result_m = np.full((10, 10), 1.503, np.float32)
    result_m[-2:] = np.nan
    write_png(tmp_path / "truth.png", truth_mm)
    write_tiff(tmp_path / "depth/frame.tiff", result_m)
    scores = stenope("evaluate", tmp_path / "depth", tmp_path / "truth.png", "--json").json
    assert scores["rmse"] == pytest.approx(0.003, rel=1e-3)
    assert (scores["compared_share"], scores["missing_share"]) == (0.6, 0.25)


def test_the_mean_of_a_still_take_serves_as_a_reference(stenope, tmp_path):
    take = write_take(tmp_path / "in", 9)
    outcome = stenope("average", take, "-o", tmp_path / "mean", "--json")
    assert error_db(results(tmp_path / "mean"), clean_views()) == pytest.approx(-9.54, abs=0.1)
    assert outcome.json["views"][0]["noise_deviation"] == pytest.approx(SIGMA, rel=0.02)
    assert "not still" not in outcome.err
    scores = stenope("evaluate", take, tmp_path / "mean", "--json").json
    assert len(scores["views"]) == 36
    assert scores["rmse"] == pytest.approx(SIGMA * np.sqrt(8 / 9), rel=0.01)


def test_average_says_when_the_scene_moved(stenope, tmp_path):
    rng, image = np.random.default_rng(0), clean_views()["view_00_00"]
    frames = {f"f{i}": rng.normal(np.roll(image, i, 1), 5).astype("f4") for i in range(8)}
    outcome = stenope("average", write_flat(tmp_path / "left", frames), "-o", tmp_path / "mean")
    assert "left is not still" in outcome.err


def test_a_grid_is_not_averaged_across_views(stenope, tmp_path):
    outcome = stenope(
        "average", write_flat(tmp_path / "in", clean_views()), "-o", tmp_path / "mean"
    )
    assert outcome.status == 2
    assert "grid of views at one instant" in outcome.err


def test_depth_across_the_phase_wrap_is_near(stenope, tmp_path):
    with output_folder(tmp_path / "truth", command="tof truth", inputs=[]) as out:
        out.write_tiff("depth.tiff", np.full((4, 4), 4.999, np.float32))
        out.finish({"wrap_m": 5.0})
    write_tiff(tmp_path / "depth/frame.tiff", np.full((4, 4), 0.001, np.float32))
    scores = stenope("evaluate", tmp_path / "depth", tmp_path / "truth", "--json").json
    assert scores["rmse"] == pytest.approx(0.002, rel=1e-3)

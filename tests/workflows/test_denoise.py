"""``stenope denoise`` from files to files."""

import json
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

import stenope as api
from stenope.formats.cameras import export_colmap_text, write_cameras
from stenope.formats.images import write_png, write_tiff
from tests.formats.dng import write_dng
from tests.workflows.scenes import (
    QUICK,
    TOLD,
    clean_views,
    contents,
    error_db,
    noisy_views,
    rendered,
    results,
    write_flat,
    write_take,
)


@pytest.fixture
def folder(tmp_path):
    return write_flat(tmp_path / "in", noisy_views())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_folder_needs_no_option(stenope, folder, out):
    (folder / "notes.txt").write_text("f/16")
    before = contents(folder)
    record = stenope("denoise", folder, "-o", out, "--json").json

    assert error_db(results(out), clean_views()) < -9
    assert {image.dtype.name for image in results(out).values()} == {"float32"}
    view = rendered()[0]
    planted_px = view.camera.intrinsics[0, 0] * 0.03 / view.depth_m
    assert np.nanmedian(np.abs(results(out, "depth")[view.name] - planted_px)) < 0.3
    assert record["noise"]["source"] == "measured"
    assert record["noise"]["tau2"] + 100 * record["noise"]["kappa"] == pytest.approx(625, rel=0.1)
    assert record["views"][0]["residual_ratio"] == pytest.approx(1, abs=0.2)
    assert record == json.loads((out / "run.json").read_text())
    assert {"inputs", "settings", "calibrations", "backend", "versions", "timings_s"} < set(record)
    assert sorted(path.name for path in out.iterdir()) == [
        "confidence",
        "depth",
        "report.html",
        "run.json",
        "views",
    ]
    assert contents(folder) == before


def test_the_report_stands_alone_and_names_stay_text(stenope, tmp_path, out):
    views = {f"R&D 'x' {name}": image for name, image in noisy_views().items()}
    assert stenope("denoise", write_flat(tmp_path / "in", views), "-o", out, *QUICK).status == 0
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "R&amp;D &#39;x&#39; view_00_00" in page
    assert "R&D" not in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert "helped each pixel" in page


@pytest.mark.parametrize(
    ("write", "name"), [(write_cameras, "cameras.yaml"), (export_colmap_text, "sparse")]
)
def test_cameras_give_depth_in_their_unit(stenope, folder, tmp_path, out, write, name):
    write(tmp_path / name, {f"{view.name}.JPG": view.camera for view in rendered()})
    assert stenope("denoise", folder, "-o", out, *QUICK, "--cameras", tmp_path / name).status == 0
    view = rendered()[3]
    assert np.nanmedian(np.abs(results(out, "depth")[view.name] / view.depth_m - 1)) < 0.12
    assert error_db(results(out), clean_views()) < -9


@pytest.mark.parametrize(
    "options", ["pca --patch-size 6 --group-size 12", "tensor --depth sampled"]
)
def test_the_thesis_methods_take_their_options(stenope, folder, out, options):
    record = stenope(
        "denoise", folder, "-o", out, *TOLD, "--json", "--method", *options.split()
    ).json
    subspace = record["settings"]["options"]["subspace"]
    assert (subspace["patch_px"], subspace["depth_samples"]) in [(6, 0), (8, 3)]
    assert error_db(results(out), clean_views()) < -7


def test_one_view_is_denoised_alone(stenope, folder, out):
    assert stenope("denoise", folder / "view_00_01.tiff", "-o", out, *QUICK).status == 0
    assert list(results(out)) == ["view_00_01"]
    assert error_db(results(out), clean_views()) < -6


def test_a_folder_per_camera_with_a_dropped_frame(stenope, tmp_path, out):
    take = write_take(tmp_path / "in", 2)
    (take / "view_00_01/t0.tiff").unlink()
    outcome = stenope("denoise", take, "-o", out, *QUICK)
    assert "1 of 2 instants lack some views" in outcome.err
    assert len(results(out)) == len(results(out, "depth")) == 7
    assert "view_00_01/t1" in results(out)
    assert error_db(results(out), clean_views()) < -8


def test_a_session_needs_no_option_and_its_checksums_are_kept(stenope, tmp_path, out):
    rig = {"kind": "array", "driver": "simulated", "cameras": ["a", "b", "c"]}
    rig["settings"] = {"exposure_us": 2000, "gain_db": 30, "pixel_format": "Mono12"}
    rig["settings"]["region"] = {"width": 96, "height": 72}
    rig["simulation"] = {"electrons_per_ms": 20}
    (tmp_path / "rig.yaml").write_text(json.dumps(rig))
    session = tmp_path / "session"
    for take, frames in (("first", 1), ("still", 30)):
        stenope("capture", tmp_path / "rig.yaml", "-o", session, "--take", take, "--frames", frames)
    assert (
        stenope("average", session, "-o", tmp_path / "mean", "--json").json["views"][0]["frames"]
        == 30
    )
    record = stenope("denoise", session, "-o", session / "clean", "--fast", "--json").json
    assert (record["inputs"]["take"], next(iter(results(session / "clean")))) == (
        "first",
        "a/000000",
    )
    assert record["noise"]["white_level"] == 4095  # As recorded: no sample of this take reaches it.
    before, after = (
        stenope("evaluate", path, tmp_path / "mean", "--json").json["psnr_db"]
        for path in (session / "takes/first", session / "clean")
    )
    assert after > before + 4

    frame = session / "takes/still/b/000001.tiff"
    frame.write_bytes(frame.read_bytes()[:-2] + b"\xff\xff")
    options = ("--take", "still", "--instants", 1, "--tile-size", 48, "--fast")
    assert "000001.tiff has changed" in stenope("denoise", session, "-o", out, *options).err


def test_raw_files_bring_their_pattern_and_levels(stenope, tmp_path, out):
    pytest.importorskip("rawpy")
    (tmp_path / "in").mkdir()
    for name, image in noisy_views().items():
        mosaic = image[..., 1].copy()
        mosaic[::2, 1::2], mosaic[1::2, ::2] = image[::2, 1::2, 2], image[1::2, ::2, 0]
        counts = (mosaic + 200).round().astype(np.uint16)
        write_dng(tmp_path / f"in/{name}.dng", counts, "GBRG", 200, 1023)
    record = stenope("denoise", tmp_path / "in", "-o", out, *QUICK, "--json").json
    assert (record["noise"]["black_level"], record["views"][0]["bayer"]) == (200, "GBRG")
    # Edge-aware demosaicing of these fine pictures leaves -3.9 dB, even with no noise in them.
    assert error_db({name: image - 200 for name, image in results(out).items()}, clean_views()) < -4


def truncate(folder):
    path = folder / "view_01_00.tiff"
    path.write_bytes(path.read_bytes()[:5000])


def make_grey(folder):
    write_tiff(folder / "view_00_00.tiff", np.zeros((72, 96), np.float32))


def empty(folder):
    for path in folder.iterdir():
        path.unlink()


def list_three_cameras(folder):
    write_cameras(folder / "cameras.yaml", {view.name: view.camera for view in rendered()[:3]})


def list_no_poses(folder):
    cameras = {view.name: api.Camera(view.camera.intrinsics) for view in rendered()}
    write_cameras(folder / "cameras.yaml", cameras)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (empty, "", "in holds no images. Give"),
        (truncate, "", "view_01_00.tiff is truncated.*Copy it again"),
        (make_grey, "", "view_00_00.tiff is grey.*3 of the 4 views are in colour. Convert"),
        (list_three_cameras, "--cameras in/cameras.yaml", "cameras.yaml.*view_01_01 is missing"),
        (list_no_poses, "--cameras in/cameras.yaml", "cameras.yaml gives the cameras no poses"),
        (None, "--cameras none.txt", "none.txt: there is no such"),
        (None, "--grid 3x2", "--grid 3x2 has 6 places, but there are 4 views"),
        (None, "--backend cuda", "only the cpu back end"),
        (None, "--method bm3d", "no method 'bm3d'"),
        (None, "--tau2 -1", "cannot be negative"),
        (None, "--kappa nan", "finite"),
        (None, "--tau2 1 --noise noise.yaml", "Give only one"),
        (None, "--bayer RGGB", "is RGB, and a mosaic has one channel"),
        (None, "--stride 2", "for --method pca or tensor"),
        (None, "--take dark", "not a recorded session"),
        (None, "--views cam9", "'cam9' picks none of the 4 views"),
        (None, "--memory lots", "such as 4GB"),
        (None, "--memory 100MB", r"needs about \d+ MB of memory.*Raise --memory"),
        (None, "-o in/out", "overlap"),
        (None, "-o . --overwrite", "overlap"),
    ],
)
def test_bad_input_is_named_and_touches_nothing(
    stenope, folder, tmp_path, monkeypatch, spoil, options, message
):
    monkeypatch.chdir(tmp_path)
    if spoil:
        spoil(folder)
    before = contents(tmp_path)
    outcome = stenope("denoise", "in", "-o", "out", "--json", *options.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert re.search(message, outcome.err, re.DOTALL), outcome.err
    assert contents(tmp_path) == before


def test_earlier_results_stay_until_there_are_new_ones(stenope, folder, out):
    assert stenope("denoise", folder, "-o", out, *QUICK).status == 0
    (out / "views/mine.txt").write_text("mine")
    before = contents(out)
    assert "--overwrite" in stenope("denoise", folder, "-o", out).err
    truncate(folder)
    assert stenope("denoise", folder, "-o", out, "--overwrite").status == 2
    assert contents(out) == before
    assert (
        stenope("denoise", folder, "-o", out, *QUICK, "--overwrite", "--views", "0:2").status == 0
    )
    assert list(results(out)) == ["view_00_00", "view_00_01"]
    assert (out / "views/mine.txt").read_text() == "mine"


METHODS = pytest.mark.parametrize("method", ["refined", "pca", "tensor"])


@METHODS
def test_dark_views_with_bright_points_stay_finite(stenope, tmp_path, out, method):
    """github.com/gfacciol/bm3d/issues/14: such pictures gave blocks of NaN."""
    sigma, rng = 0.000105, np.random.default_rng(0)
    clean = np.full((48, 64), 1e-5, np.float32)
    clean[[10, 30, 31], [12, 40, 50]] = 1.0
    views = {f"v{i}": (clean + rng.normal(0, sigma, clean.shape)).astype("f4") for i in range(3)}
    write_flat(tmp_path / "in", views)
    assert (
        stenope(
            "denoise", tmp_path / "in", "-o", out, "--tau2", sigma**2, "--method", method
        ).status
        == 0
    )
    result = results(out)["v1"]
    assert np.isfinite(result).all()
    assert np.median(np.abs(result - clean)) < 0.3 * sigma
    assert result[clean == 1] == pytest.approx(1, abs=0.01)


@METHODS
@pytest.mark.parametrize("side", [1, 9])
def test_views_barely_larger_than_a_patch(stenope, tmp_path, out, method, side):
    """github.com/pariasm/vnlb/issues/2: too few patches for the rank aborted the run."""
    rng = np.random.default_rng(0)
    for name in "ab":
        write_png(tmp_path / f"in/{name}.png", rng.normal(100, 10, (side, side)).astype(np.uint8))
    outcome = stenope("denoise", tmp_path / "in", "-o", out, "--tau2", 100, "--method", method)
    if side == 1 and outcome.status == 2:
        assert "1×1" in outcome.err
    else:
        assert np.abs(results(out)["a"] - 100).mean() < 6


@METHODS
def test_grey_views_obey_their_noise_profile(stenope, tmp_path, method):
    """github.com/DawyD/bm3d-gpu/issues/5: sigma was ignored for grey pictures."""
    write_flat(tmp_path / "in", {name: image[..., 1] for name, image in noisy_views().items()})
    clean, errors_db = {name: image[..., 1] for name, image in clean_views().items()}, []
    for tau2 in (25, 625):
        profile, out = tmp_path / f"{tau2}.yaml", tmp_path / str(tau2)
        profile.write_text(f"tau2: {tau2}\nkappa: 0\n")
        stenope("denoise", tmp_path / "in", "-o", out, "--noise", profile, "--method", method)
        errors_db.append(error_db(results(out), clean))
    assert errors_db[0] > errors_db[1] + 2
    assert errors_db[1] < -6


@METHODS
def test_the_defaults_leave_no_grid_on_a_ramp(stenope, tmp_path, out, method):
    """github.com/WolframRhodium/VapourSynth-BM3DCUDA/issues/5: blocks showed at a step of 8."""
    ramp, rng = np.add.outer(np.arange(96), np.arange(96)) + 30.0, np.random.default_rng(0)
    write_flat(tmp_path / "in", {f"v{i}": rng.normal(ramp, 5).astype("f4") for i in range(3)})
    assert (
        stenope("denoise", tmp_path / "in", "-o", out, "--tau2", 25, "--method", method).status == 0
    )
    error = np.stack(list(results(out).values())) - ramp
    for steps in (np.diff(error, axis=1), np.diff(error, axis=2).transpose(0, 2, 1)):
        by_phase = np.sqrt(np.mean(steps[:, 7:87].reshape(3, 10, 8, -1) ** 2, axis=(0, 1, 3)))
        assert by_phase.max() < 0.5  # Half the ramp's own step, and a tenth of the noise.


def test_jpeg_is_accepted_with_a_warning(stenope, tmp_path, out):
    (tmp_path / "in").mkdir()
    for name, image in noisy_views().items():
        cv2.imwrite(str(tmp_path / f"in/{name}.jpg"), image.clip(0, 255).astype("u1")[..., ::-1])
    outcome = stenope("denoise", tmp_path / "in", "-o", out, "--fast")
    assert "JPEG compression" in outcome.err
    assert tifffile.imread(out / "views/view_00_00.tiff").shape == (72, 96, 3)


def test_the_api_gives_what_the_command_does(stenope, folder, out):
    stenope("denoise", folder, "-o", out, *QUICK)
    views = api.read_views(folder, api.DenoiseSettings(tau2=TOLD[1]))
    for result in api.denoise_views(views, options=api.DenoiseOptions(fast=True)):
        np.testing.assert_array_equal(result.image, results(out)[result.name])


def test_a_test_shot_is_as_clean_as_the_whole():
    views = [
        api.View(view.name, image, api.NoiseModel(TOLD[1]), grid_position=view.grid_position)
        for view, image in zip(
            rendered(2, 2, (240, 180)), noisy_views(2, 2, (240, 180)).values(), strict=True
        )
    ]
    shot = api.denoise_crop(views, "view_01_00", (150, 101, 200, 48))
    whole = api.denoise_views(views, shot.survey, api.DenoiseOptions(fast=True))[2]
    part = np.s_[101:149, 150:]
    np.testing.assert_array_equal(shot.before.image, views[2].image[part])
    clean = {"a": clean_views(2, 2, (240, 180))["view_01_00"][part]}
    expected_db = error_db({"a": whole.image[part]}, clean)
    assert error_db({"a": shot.after.image}, clean) == pytest.approx(expected_db, abs=0.2)


def test_the_examples_of_the_api_page_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_flat(tmp_path / "clean", clean_views())
    page = (Path(__file__).parents[2] / "docs/python-api.md").read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL)[
        1:
    ]:  # The first needs a rig.
        exec(example, names)
    assert np.nanmedian(names["results"][2].depth) == pytest.approx(2, abs=0.1)
    assert api.evaluate_files("out", "clean")["psnr_db"] > 25
    assert [name for name in api.__all__ if name not in page] == []


def test_the_api_is_documented_and_loads_lazily():
    assert all(getattr(api, name).__doc__ for name in api.__all__)
    script = "import sys, stenope.cli.app as a; a.build_app(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

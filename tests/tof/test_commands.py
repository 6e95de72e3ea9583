from pathlib import Path

import numpy as np
import pytest
import tifffile

from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import planted_range
from stenope.formats.cameras import export_opencv_yaml
from stenope.formats.depth_series import DepthInput, open_depth
from stenope.model.camera import Camera
from stenope.model.depth import DepthFrame, Pixel
from stenope.workflows.tof import frames as frame_tasks
from stenope.workflows.tof.denoise import denoise_depth_files
from tests.tof.planted import COLUMN, PAINT, ROOM_M, ROW, exposure, exposures, rms, save_stack

RIG = Path(__file__).parents[2] / "configs" / "sim-tof.yaml"


def read_cloud(path):
    header, body = path.read_bytes().split(b"end_header\n", 1)
    return np.frombuffer(body, "<f4").reshape(-1, header.count(b"property float"))


def test_capture_truth_and_denoise_run_in_a_row(stenope, tmp_path):
    rig, session = tmp_path / "rig.yaml", tmp_path / "session"
    text = RIG.read_text(encoding="utf-8")
    rig.write_text(text.replace("320, height: 240", "128, height: 96"), encoding="utf-8")
    assert stenope("capture", rig, "-o", session).status == 0
    truth = stenope("tof", "truth", session, "-o", tmp_path / "truth", "--json").json
    result = stenope("tof", "denoise", session, "-o", tmp_path / "out", "--json").json
    assert (truth["frames"], truth["still"], truth["wrap_m"]) == (20, True, 5)
    assert len(result["frames"]) == 20

    series = open_depth(session, DepthInput())
    frame = series.reader.read(series.frames[0])
    parts = {"depth": frame.depth_m, "amplitude": frame.amplitude}
    for (part, noisy), planted in zip(
        parts.items(), planted_range(read_rig_file(rig)), strict=True
    ):
        error = rms(noisy - planted)
        mean = tifffile.imread(tmp_path / f"truth/{part}.tiff")
        assert rms(mean - planted) == pytest.approx(error / 20**0.5, rel=0.15)
        filtered = tifffile.imread(tmp_path / f"out/{part}/tof/000000.tiff")
        assert rms(filtered - planted) < (0.55 if part == "depth" else 1) * error
    assert len(read_cloud(tmp_path / "out/cloud/tof/000019.ply")) > 0.9 * 128 * 96


def test_one_frame_gives_its_files_under_its_stem(stenope, tmp_path):
    frame = exposure()
    np.save(tmp_path / "shot.npy", frame.depth_m)
    np.save(tmp_path / "light.npy", frame.amplitude)
    arguments = ["tof", "denoise", tmp_path / "shot.npy", "--amplitude", tmp_path / "light.npy"]
    record = stenope(*arguments, "-o", tmp_path / "out", "--json").json
    folders = ("amplitude", "depth", "mask")
    assert record["files"] == [*(f"{folder}/shot.tiff" for folder in folders), "report.html"]
    depth_m = tifffile.imread(tmp_path / "out/depth/shot.tiff")
    assert depth_m.dtype == np.float32 and rms(depth_m - ROOM_M) < 0.002
    assert "--overwrite" in stenope(*arguments, "-o", tmp_path / "out").err


def test_errors_against_a_truth_are_reported(stenope, tmp_path):
    frames = exposures(21, true_m=ROOM_M + 2.8, wrap_m=5.0)
    frames[20].depth_m[:4] = np.nan
    stack = save_stack(tmp_path / "in", frames)
    stenope("tof", "truth", stack, "-o", tmp_path / "truth")
    options = ["--truth", tmp_path / "truth", "--instants", "20", "--json"]
    record = stenope("tof", "denoise", stack, "-o", tmp_path / "out", *options).json
    assert record["input_rmse_m"] == pytest.approx(0.01 * (1 + 1 / 20) ** 0.5, rel=0.03)
    assert record["gain_db"] > 10
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Against the truth", "cross-section", "Contexts"))
    scores = stenope("evaluate", tmp_path / "out", tmp_path / "truth", "--json").json
    assert scores["rmse"] == pytest.approx(record["rmse_m"], rel=0.01)


def test_few_frames_give_a_truth_with_its_uncertainty(stenope, tmp_path):
    stack = save_stack(tmp_path / "in", exposures(4))
    outcome = stenope("tof", "truth", stack, "-o", tmp_path / "out", "--json")
    assert outcome.json["uncertainty_m"] == pytest.approx(0.005, rel=0.1)
    assert "only 4 of 20" in outcome.err
    assert np.median(tifffile.imread(tmp_path / "out/count.tiff")) == 4
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Noise against amplitude" in page and "Noise against range" in page


def test_a_moving_scene_is_no_truth(stenope, tmp_path):
    frames = [exposure(np.roll(ROOM_M, i, 1), paint=np.roll(PAINT, i, 1), seed=i) for i in range(4)]
    stack, out = save_stack(tmp_path / "in", frames), tmp_path / "out"
    refused = stenope("tof", "truth", stack, "-o", out)
    assert refused.status == 2 and "drifts" in refused.err and not out.exists()
    assert not stenope("tof", "truth", stack, "-o", out, "--allow-motion", "--json").json["still"]
    assert "moving" in stenope("tof", "denoise", stack, "-o", tmp_path / "d", "--truth", out).err


def test_a_thing_that_moves_through_the_picture_marks_the_mean(stenope, tmp_path):
    scenes_m = [np.where((ROW < 10) & (abs(COLUMN - 4 * i) < 4), 1, ROOM_M) for i in range(20)]
    stack = save_stack(tmp_path / "in", [exposure(m, seed=i) for i, m in enumerate(scenes_m)])
    outcome = stenope("tof", "truth", stack, "-o", tmp_path / "out", "--json")
    assert outcome.json["still"] is False and "not still" in outcome.err


@pytest.mark.parametrize("kind", ["radial", "z"])
def test_a_wall_is_flat_in_the_cloud_whichever_kind_its_depth_is(stenope, tmp_path, kind):
    export_opencv_yaml(
        tmp_path / "k.yml", {"c": Camera(np.array([[70, 0, 40], [0, 70, 30], [0, 0, 1.0]]))}
    )
    stretch = np.sqrt(1 + ((COLUMN - 40) ** 2 + (ROW - 30) ** 2) / 70**2)
    depth_m = exposure(2 * (stretch if kind == "radial" else np.ones_like(stretch))).depth_m
    depth_m[20, 20], depth_m[40, 40] = np.nan, 1.0
    np.save(tmp_path / "a.npy", depth_m)
    arguments = ["tof", "denoise", tmp_path / "a.npy", "--intrinsics", tmp_path / "k.yml"]
    assert "--depth-kind" in stenope(*arguments, "-o", tmp_path / "out").err
    assert stenope(*arguments, "-o", tmp_path / "out", "--depth-kind", kind).status == 0
    points_m = read_cloud(tmp_path / "out/cloud/a.ply")[:, :3]
    assert len(points_m) == depth_m.size - 2
    assert rms(points_m[:, 2] - 2) < 0.002
    assert points_m[0] == pytest.approx([-80 / 70, -60 / 70, 2], abs=0.02)
    assert rms(np.delete((tifffile.imread(tmp_path / "out/depth/a.tiff") - depth_m), 40, 0)) < 0.011


def test_an_interrupted_run_goes_on_to_the_same_pixels(tmp_path, monkeypatch):
    stack = save_stack(tmp_path / "in", exposures(6))
    denoise_depth_files(stack, tmp_path / "whole", neighbours=1)
    denoise, calls = frame_tasks.denoise_depth, []

    def failing_at_the_fifth(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise OSError("No space left on device")
        return denoise(*arguments)

    monkeypatch.setattr(frame_tasks, "denoise_depth", failing_at_the_fifth)
    with pytest.raises(OSError, match="space"):
        denoise_depth_files(stack, tmp_path / "resumed", neighbours=1)
    before = len(calls)
    record = denoise_depth_files(stack, tmp_path / "resumed", neighbours=1)
    assert len(calls) - before <= 3
    for name in record["files"][:-1]:
        assert (tmp_path / "resumed" / name).read_bytes() == (
            tmp_path / "whole" / name
        ).read_bytes()


def test_a_dark_frame_does_not_stop_a_recording(stenope, tmp_path):
    stack = save_stack(tmp_path / "in", [DepthFrame(0 * ROOM_M, PAINT), exposure()])
    outcome = stenope("tof", "denoise", stack, "-o", tmp_path / "out")
    assert outcome.status == 0 and "range/000000" in outcome.err
    assert np.all(tifffile.imread(tmp_path / "out/mask/range/000000.tiff") == Pixel.HOLE)
    assert rms(tifffile.imread(tmp_path / "out/depth/range/000001.tiff") - ROOM_M) < 0.002


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("denoise good.npy --amplitude small.npy", "shapes differ"),
        ("truth good.npy --amplitude small.npy", "shapes differ"),
        ("denoise good.npy --truth small.npy", "truth's shape"),
        ("denoise empty.npy", "empty.npy: The frame has no valid pixel"),
        ("truth empty.npy", "empty.npy: No frame has a valid pixel"),
        ("denoise small.npy", "small.npy: A frame of 8×8 pixels is too small"),
        ("denoise absent.npy", "no such file"),
        ("denoise good.npy --method best", "no method 'best'"),
        ("denoise good.npy --wrap-m -5", "--wrap-m"),
        ("denoise good.npy --neighbours 99", "--neighbours"),
        ("denoise good.npy --instants 3", "picks none"),
        ("truth good.npy --frames 0", "--frames"),
        ("truth good.npy --take still", "no takes"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(
    stenope, tmp_path, monkeypatch, arguments, words
):
    monkeypatch.chdir(tmp_path)
    for name, depth_m in {"good": ROOM_M, "small": ROOM_M[:8, :8], "empty": 0 * ROOM_M}.items():
        np.save(f"{name}.npy", depth_m)
    outcome = stenope("tof", *arguments.split(), "-o", "out")
    assert outcome.status == 2 and words in outcome.err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("command", "name"), [("truth", "depth.tiff"), ("denoise", "depth/a.tiff")]
)
def test_an_input_that_is_linked_from_the_output_is_not_overwritten(
    stenope, tmp_path, command, name
):
    original, frames = tmp_path / "out" / name, tmp_path / "frames"
    original.parent.mkdir(parents=True)
    frames.mkdir()
    tifffile.imwrite(original, exposure().depth_m)
    try:
        (frames / "a.tiff").symlink_to(original)
    except OSError:
        pytest.skip("links need a privilege here")
    before = original.read_bytes()
    outcome = stenope("tof", command, frames, "-o", tmp_path / "out", "--overwrite")
    assert outcome.status == 2 and "inputs never change" in outcome.err
    assert original.read_bytes() == before

"""Inputs as people arrange them: none is harmed, and none is taken for something else."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from stenope.formats.images import write_png
from stenope.formats.noise_profiles import writing_noise_file
from stenope.formats.outputs import output_folder
from stenope.model.errors import InputError
from stenope.model.profile import ChannelNoise, FixedPattern, NoiseProfile, Readout
from stenope.workflows.calibrations import choose_calibrations
from stenope.workflows.denoising import DenoiseSettings, read_views
from stenope.workflows.denoising.sources import gather
from stenope.workflows.selection import select
from tests.workflows.scenes import QUICK, contents, noisy_views, results, write_flat, write_take

COMMANDS = [("denoise", *QUICK), ("add-noise",), ("average",)]


def link(path, target):
    path.parent.mkdir(exist_ok=True)
    try:
        path.symlink_to(target, target_is_directory=target.is_dir())
    except OSError:
        pytest.skip("this account may not make links")


@pytest.mark.parametrize("command", COMMANDS)
def test_linked_inputs_are_not_overwritten(stenope, tmp_path, command):
    for camera in write_take(tmp_path / "out/views", 2).iterdir():
        link(tmp_path / "picked" / camera.name, camera)
    before = contents(tmp_path / "out")
    outcome = stenope(*command, tmp_path / "picked", "-o", tmp_path / "out", "--overwrite")
    assert (outcome.status, "overlap" in outcome.err) == (2, True)
    assert contents(tmp_path / "out") == before


def test_results_do_not_follow_a_link_out_of_their_folder(stenope, tmp_path):
    source = write_flat(tmp_path / "in", noisy_views())
    link(tmp_path / "out/views", source)
    before = contents(source)
    outcome = stenope("denoise", source, "-o", tmp_path / "out", "--overwrite", *QUICK)
    assert (outcome.status, "Remove the link" in outcome.err) == (2, True)
    assert contents(source) == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_late_truncated_frame_is_met_before_anything_is_written(stenope, tmp_path, command):
    for name in ("a/1", "a/2", "b/1", "b/2"):
        last = tmp_path / f"in/{name}.png"
        write_png(last, np.random.default_rng(0).integers(0, 255, (48, 48), np.uint8))
    last.write_bytes(last.read_bytes()[:1000])
    outcome = stenope(*command, tmp_path / "in", "-o", tmp_path / "out")
    assert f"{last} is truncated" in outcome.err
    assert not (tmp_path / "out").exists()


def test_the_folder_above_a_grid_is_not_taken_for_a_camera(tmp_path):
    write_flat(tmp_path / "one", noisy_views())
    with pytest.raises(InputError, match="one holds a grid of views"):
        read_views(tmp_path)
    write_flat(tmp_path / "two", noisy_views())
    assert "denoise each folder alone" in next(gather(tmp_path, DenoiseSettings()).warnings())


def test_numbered_cameras_keep_their_views_when_some_are_chosen(tmp_path):
    source = write_flat(tmp_path / "in", noisy_views())
    entry = "cam{0}: {{K: [90, 0, 48, 0, 90, 36, 0, 0, 1], R: [0, 0, 0], T: [{0}, 0, 0]}}\n"
    (tmp_path / "rig.yaml").write_text("".join(map(entry.format, range(4))))
    views = read_views(source, DenoiseSettings(cameras=tmp_path / "rig.yaml", views="1,3"))
    assert [view.camera.cam_from_world[0, 3] for view in views] == [1, 3]


def test_maps_serve_a_worker_in_another_folder(tmp_path, monkeypatch):
    ones = np.ones((8, 8, 1), np.float32)
    with writing_noise_file(tmp_path / "noise.yaml") as writer:
        profile = NoiseProfile(Readout("a"), (ChannelNoise("mono", 4, 1, 0),))
        writer.add(profile, FixedPattern({None: 3 * ones}, ones, np.zeros((8, 8), bool)))
    monkeypatch.chdir(tmp_path)
    chosen = choose_calibrations({"a": ones.shape}, noise_path=Path("noise.yaml"))
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(chosen.corrections["a"](10 * ones)[0], 7 * ones)


def test_a_number_that_may_be_a_name_or_a_position_is_refused():
    assert select(["00", "01", "02"], "1", what="instant") == ["01"]
    assert select(["01", "02", "03"], "01,2:3", what="instant") == ["01", "03"]
    with pytest.raises(InputError, match="Give 02 for the name, or 2:3 for the position"):
        select(["01", "02", "03"], "2", what="instant")


@pytest.mark.parametrize("spellings", list(permutations(["cam\u00e9ra", "came\u0301ra"])))
def test_a_name_matches_however_its_accents_are_stored(stenope, tmp_path, spellings):
    stored, typed = spellings
    assert select(["a", stored], typed, what="view") == [stored]
    assert select(["a", stored], f"{typed[:-1]}*", what="view") == [stored]

    with writing_noise_file(tmp_path / "noise.yaml") as writer:
        for name, tau2 in (("a", 4), (typed, 9)):
            writer.add(NoiseProfile(Readout(name), (ChannelNoise("mono", tau2, 1, 0),)), None)
    shapes = dict.fromkeys(["a", stored], (8, 8, 1))
    assert choose_calibrations(shapes, noise_path=tmp_path / "noise.yaml").noise[stored].tau2 == 9

    grey = np.full((16, 16), 100, np.float32)
    write_flat(tmp_path / "result", {"a": grey + 1, stored: grey + 3})
    write_flat(tmp_path / "truth", {"a": grey, typed: grey})
    assert stenope("evaluate", tmp_path / "result", tmp_path / "truth", "--json").json["rmse"] == 2


def test_scores_of_an_unfinished_job_say_so(stenope, tmp_path):
    truth = write_flat(tmp_path / "truth", noisy_views())
    with output_folder(tmp_path / "out", command="denoise", inputs=[]) as out:
        out.write_tiff("views/view_00_00.tiff", noisy_views()["view_00_00"])
    assert "has not ended" in stenope("evaluate", tmp_path / "out", truth).err


def test_the_mean_passes_over_missing_samples(stenope, tmp_path):
    frames = np.float32([1, 2, 6])[:, None, None] * np.ones((16, 16), np.float32)
    frames[0, 0, 0] = frames[2, 0, 1] = frames[:, 0, 2] = np.nan
    source = write_flat(tmp_path / "a", {f"f{index}": frame for index, frame in enumerate(frames)})
    assert stenope("average", source, "-o", tmp_path / "mean").status == 0
    np.testing.assert_array_equal(results(tmp_path / "mean")["a"][0, :4], [4, 1.5, np.nan, 3])


def test_one_frame_shows_no_noise(stenope, tmp_path):
    take = write_take(tmp_path / "in", 2)
    (take / "view_00_00/t1.tiff").unlink()
    assert "unknown" in stenope("average", take, "-o", tmp_path / "mean").out


@pytest.mark.parametrize("tau2", [1e-300, 1e300])
def test_noise_that_float32_cannot_hold_is_refused(tau2):
    with pytest.raises(InputError, match="outside the range"):
        DenoiseSettings(tau2=tau2)

"""No command's output harms a recording or an earlier result, or names its user's folders."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import stenope as api
from stenope.formats import results
from stenope.formats.images import write_tiff
from stenope.formats.session.portable import link_to, linked_path
from stenope.workflows.capture import capture
from tests.capture.rigs import all_files, rig_file


@pytest.fixture
def commands(tmp_path, replayed):
    """Every command that writes, on an input that is not the session at risk."""
    capture(rig := rig_file(tmp_path, kind="tof"), tmp_path / "tof", frames=2)
    return {
        "folder": [
            *([name, replayed, "--overwrite"] for name in ("denoise", "average", "add-noise")),
            *(["tof", name, tmp_path / "tof", "--overwrite"] for name in ("truth", "denoise")),
            ["demo", "--overwrite"],
        ],
        "session": [["capture", rig], ["replay", replayed]],
        "file": [["calibrate", name, replayed, "--overwrite"] for name in ("noise", "poses")],
    }


def run(stenope, line, output):
    return stenope(*line, *["-o"] * (line[0] != "demo"), output)


def link(path, target):
    try:
        path.symlink_to(target)
    except OSError:
        pytest.skip("this account may not make links")
    return path


def test_no_output_lands_on_a_session(stenope, released, commands):
    before = all_files(released)
    folders = ["takes/scene-1", "takes/scene-1/left", "takes/clean", "takes", "calibrations/new"]
    files = [
        "session.yaml",
        "takes/dark/take.yaml",
        "calibrations/noise-1/noise.yaml",
        "Takes/a.yaml",
    ]
    targets = {"folder": [*folders, "."], "session": folders, "file": files}
    for kind, lines in commands.items():
        for line, target in ((line, target) for line in lines for target in targets[kind]):
            outcome = run(stenope, line, released / target)
            assert outcome.status == 2, (line, target)
            assert "recordings never change" in outcome.err or line[0] == "demo", outcome.err
    assert all_files(released) == before


def test_nor_through_a_link_or_from_the_folder_above(stenope, released, replayed, tmp_path):
    (released / "takes").rename(tmp_path / "disk")
    link(released / "takes", tmp_path / "disk")
    before = all_files(tmp_path / "disk")
    short_cut = link(tmp_path / "link", released / "takes/dark")
    for target in (short_cut, released / "takes/new", tmp_path / "disk/dark/left"):
        assert "never change" in stenope("add-noise", replayed, "-o", target, "--overwrite").err
    # The results of a camera called dark would go into the take of that name.
    write_tiff(tmp_path / "in/dark/000000.tiff", np.ones((8, 8), np.uint8))
    assert stenope("add-noise", tmp_path / "in", "-o", tmp_path / "disk", "--overwrite").status == 2
    assert all_files(tmp_path / "disk") == before


def test_an_earlier_record_cannot_have_a_recording_removed(released, replayed, tmp_path):
    before = all_files(released)
    record = {"format_version": 1, "command": "x", "files": [f"s/{name}" for name in before]}
    (tmp_path / "run.json").write_text(json.dumps(record))
    api.add_noise_to_files(replayed, tmp_path, overwrite=True)
    assert all_files(released) == before


def test_the_demo_replaces_no_take_of_its_users(stenope, tmp_path):
    capture(rig_file(tmp_path), tmp_path / "demo/session", take="vase")
    (tmp_path / "demo/demo.json").write_text('{"format_version": 1, "command": "demo"}')
    assert "did not record" in stenope("demo", tmp_path / "demo", "--overwrite").err
    assert (tmp_path / "demo/session/takes/vase/left/000000.tiff").exists()


def test_a_loop_of_links_is_bad_input(stenope, tmp_path, commands):
    loop = link(tmp_path / "loop.yaml", tmp_path / "loop.yaml")
    for line in (line for lines in commands.values() for line in lines):
        for target in (loop, loop / "inner.yaml"):
            assert "loop of links" in run(stenope, line, target).err, line


@pytest.mark.parametrize("command", ["denoise --fast", "tof denoise", "average", "add-noise"])
def test_a_failed_run_leaves_the_earlier_results_whole(stenope, tmp_path, command):
    kind = "tof" if "tof" in command else "array"
    take = capture(rig_file(tmp_path, kind=kind), tmp_path / "s", frames=8).folder
    line = [*command.split(), tmp_path / "s", "-o", tmp_path / "out", "--overwrite"]
    assert stenope(*line).status == 0
    before = all_files(tmp_path / "out")
    sixth = max(take.glob("*/000005*.tiff"))
    whole = sixth.read_bytes()
    sixth.write_bytes(whole[:-2] + b"\x55\x55")
    outcome = stenope(*line)
    assert (outcome.status, sixth.name in outcome.err) == (2, True)
    assert before == {k: v for k, v in all_files(tmp_path / "out").items() if k[0] != "."}
    sixth.write_bytes(whole)
    assert stenope(*line).status == 0
    assert all_files(tmp_path / "out").keys() == before.keys()


@pytest.mark.parametrize("command", ["denoise", "average", "add-noise"])
def test_the_disk_must_hold_the_old_results_and_the_new(
    stenope, replayed, tmp_path, monkeypatch, command
):
    stenope("average", replayed, "-o", tmp_path)
    before, usage = all_files(tmp_path), shutil.disk_usage(tmp_path)._replace(free=9000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "Earlier results stay" in stenope(command, replayed, "-o", tmp_path, "--overwrite").err
    assert all_files(tmp_path) == before


def test_ctrl_c_while_the_results_change_places_leaves_the_new_ones(
    replayed, tmp_path, monkeypatch
):
    api.add_noise_to_files(replayed, tmp_path / "new", seed=1)
    api.add_noise_to_files(replayed, tmp_path / "out")
    make_folder, calls = results.make_folder, []

    def interrupted(folder):
        calls.append(folder)
        if len(calls) == 2:
            raise KeyboardInterrupt
        make_folder(folder)

    monkeypatch.setattr(results, "make_folder", interrupted)
    with pytest.raises(KeyboardInterrupt):
        api.add_noise_to_files(replayed, tmp_path / "out", seed=1, overwrite=True)
    assert all_files(tmp_path / "out") == all_files(tmp_path / "new")


def test_no_file_that_travels_names_its_users_folders(stenope, released, tmp_path):
    home, out = tmp_path / "alice", tmp_path / "alice/out"
    session = shutil.copytree(released, home / "day")
    noise, cameras = (next(session.glob(f"*/*/{kind}.yaml")) for kind in ("noise", "cameras"))
    capture(rig_file(home, calibrations={"noise": str(noise)}), out / "s")
    capture(rig_file(home, kind="tof"), out / "tof", frames=3)
    settings = api.DenoiseSettings(api.DenoiseOptions(fast=True), str(noise), cameras=str(cameras))
    record = api.denoise_files(str(session), str(out / "denoised"), settings)
    assert record["inputs"]["folder"] == "day/takes/scene-2"
    for line in (
        ["average", session, "-o", out / "mean"],
        ["add-noise", out / "mean", "-o", out / "noisy"],
        ["calibrate", "noise", session, "-o", out / "noise.yaml"],
        ["tof", "truth", out / "tof", "-o", out / "truth"],
        ["tof", "denoise", out / "tof", "-o", out / "depth", "--truth", out / "truth"],
    ):
        assert stenope(*line).status == 0, line
    assert not [name for name, content in all_files(out).items() if b"alice" in content]


def test_nor_does_a_camera_file(stenope, tmp_path):
    home, region = tmp_path / "alice", {"width": 192, "height": 144}
    rig = rig_file(tmp_path, settings={"region": region})
    capture(rig, home / "day", take="board", frames=8)
    assert stenope("calibrate", "poses", home / "day", "-o", home / "cameras.yaml").status == 0
    assert not [name for name, content in all_files(home).items() if b"alice" in content]


def test_a_link_finds_its_target_without_naming_a_home(tmp_path, monkeypatch, released):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home/alice")
    (target := tmp_path / "home/alice/day/pictures").mkdir(parents=True)
    for file in (tmp_path / "home/alice/cameras.yaml", tmp_path / "lab/cameras.yaml"):
        assert "alice" not in link_to(target, file)
        assert linked_path(link_to(target, file), file) == target
        assert linked_path(os.fspath(target), file) == target
    assert link_to(tmp_path / "home/bob/pictures", file) == "pictures"
    assert linked_path("day", released / "calibrations/cameras-1/cameras.yaml") == released

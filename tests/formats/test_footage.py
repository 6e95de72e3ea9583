import numpy as np
import pytest

from stenope.formats.footage import open_footage
from stenope.formats.images import write_png
from stenope.model.errors import InputError
from stenope.workflows.calibrating.noise_inputs import gather_frames
from stenope.workflows.calibrating.pose_inputs import gather_views
from stenope.workflows.denoising.settings import DenoiseSettings
from stenope.workflows.denoising.sources import gather
from tests.formats.recordings import save_video


def folder_of(root, names, side=16):
    for name in names.split():
        write_png(root / name, np.zeros((side, side), np.uint8))
    return root


def listing(root):
    return {
        instant: {view: frame.path.name for view, frame in frames.items()}
        for instant, frames in open_footage(root).instants.items()
    }


def test_previews_and_twins_are_no_views(tmp_path, caplog):
    folder_of(tmp_path, "v1.png v2.png v3.png v1.jpg overview.jpg previews/v1.png")
    folder_of(tmp_path, "icon.png", side=4)
    assert listing(tmp_path) == {"": {"v1": "v1.png", "v2": "v2.png", "v3": "v3.png"}}
    assert "icon.png, overview.jpg" in caplog.text


def test_folders_pair_by_stem_and_keep_gaps(tmp_path):
    folder_of(tmp_path, "c2/9.png c2/10.png c10/9.png rig.png thumbnails/9.png .cache/9.png")
    assert open_footage(tmp_path).views == ["c2", "c10"]
    assert listing(tmp_path) == {"9": {"c2": "9.png", "c10": "9.png"}, "10": {"c2": "10.png"}}


def test_stems_that_name_the_camera_pair_by_their_last_number(tmp_path):
    folder_of(tmp_path, "a/cam0_1.png a/cam0_2.png b/cam1_002.png")
    assert listing(tmp_path)["000002"] == {"a": "cam0_2.png", "b": "cam1_002.png"}


def test_leading_zeros_do_not_part_an_instant(tmp_path):
    folder_of(tmp_path, "a/9.png a/10.png b/09.png b/10.png")
    assert listing(tmp_path)["9"] == {"a": "9.png", "b": "09.png"}


def test_the_camera_may_be_named_after_the_counter(tmp_path):
    folder_of(tmp_path, "a/f1_cam0.png a/f2_cam0.png b/f2_cam1.png b/f3_cam1.png")
    assert listing(tmp_path)["000002"] == {"a": "f2_cam0.png", "b": "f2_cam1.png"}


def test_camera_folders_are_not_passed_over_in_silence(tmp_path, caplog):
    folder_of(tmp_path, "rig1.png rig2.png a/1.png a/2.png b/1.png b/2.png")
    assert open_footage(tmp_path).views == ["rig1", "rig2"]
    assert "its folders (a, b) are left out" in caplog.text


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("a/100.png a/200.png b/150.png b/250.png", "50 ms away"),
        ("a/one.png a/two.png b/three.png b/four.png", "cannot be paired"),
        ("v1.png v1.tif v2.png", "v1.(png|tif) and v1"),
        ("notes.txt", "holds no images"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        open_footage(folder_of(tmp_path, names))


def test_every_command_finds_the_same_cameras(tmp_path):
    folders = ("left", "right", "thumbnails", "@eaDir", "noise.maps")
    folder_of(tmp_path, " ".join(f"{name}/{n}.png" for name in folders for n in (1, 2)), side=64)
    np.save(tmp_path / "poses_bounds.npy", np.zeros((20, 17)))
    cameras = ["left", "right"]
    assert [one.name for one in gather(tmp_path, DenoiseSettings()).sources] == cameras
    assert [one.name for one in gather_views(tmp_path, None, True).stations] == cameras
    assert [one.readout.camera for one in gather_frames(tmp_path, None, None, None)[0]] == cameras


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("1614556800950000000 1614556801000000000", "1614556800950400000 1614556801000000000"),
        ("1614556800.25 1614556800.5", "1614556800.2504 1614556800.4999"),
    ],
)
def test_frames_named_by_their_own_times_are_paired_in_order(tmp_path, left, right):
    for camera, stems in {"left": left, "right": right}.items():
        folder_of(tmp_path / camera, " ".join(f"{stem}.png" for stem in stems.split()))
    pairs = zip(left.split(), right.split(), strict=True)
    assert list(listing(tmp_path).values()) == [
        {"left": f"{one}.png", "right": f"{other}.png"} for one, other in pairs
    ]


def test_the_kind_of_file_with_the_most_views_is_taken(tmp_path, caplog):
    for name in ("a.mkv", "b.mkv", "c.mkv"):
        save_video(tmp_path / name, np.zeros((2, 16, 16), np.uint8))
    assert open_footage(folder_of(tmp_path, "rig1.png rig2.png")).views == ["a", "b", "c"]
    assert "left out: rig1.png, rig2.png" in caplog.text
    assert len(open_footage(folder_of(tmp_path, "rig3.png rig4.png")).views) == 4

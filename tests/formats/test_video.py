import pickle
import tracemalloc

import cv2
import numpy as np
import pytest

from stenope.formats import video
from stenope.formats.footage import open_footage
from stenope.model.errors import InputError
from tests.formats.recordings import pixels, random_frames, save_video


def numbered(count):
    return [np.full((16, 16), number, np.uint8) for number in range(count)]


def shown(root):
    """Return, for each instant, the number painted into each view's frame."""
    instants = open_footage(root).instants.values()
    return [{view: one.read()[0, 0, 0] for view, one in views.items()} for views in instants]


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((24, 32), np.uint8), ((24, 32), np.uint16), ((24, 32, 3), np.uint8)]
)
def test_lossless_video_keeps_every_bit(tmp_path, suffix, shape, dtype):
    frames = random_frames((5, *shape), dtype)
    read = pixels(open_footage(save_video(tmp_path / f"caméra %d{suffix}", frames)))
    assert read.dtype == dtype
    np.testing.assert_array_equal(read.reshape(frames.shape), frames)


def test_deep_colour_is_refused_and_never_cut(tmp_path):
    # A PNG in a video's container is decoded as any PNG is: here to 16-bit RGB.
    path, settings = tmp_path / "deep.avi", [cv2.VIDEOWRITER_PROP_RAW_VIDEO, 1]
    tag = cv2.VideoWriter.fourcc(*"MPNG")
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, tag, 30, (32, 24), settings)
    for frame in random_frames((3, 24, 32, 3), np.uint16):
        writer.write(cv2.imencode(".png", frame)[1].reshape(1, -1))
    writer.release()
    with pytest.raises(InputError, match="more than 8 bits"):
        open_footage(path)


def test_any_order_of_reading_gives_the_same_frames(tmp_path):
    scene = cv2.GaussianBlur(random_frames((48, 200, 3)), (0, 0), 1)
    path = save_video(tmp_path / "pan.mp4", [scene[:, x : x + 64] for x in range(90)], "mp4v")
    frames = open_footage(path).frames_of("pan")
    in_order = [frame.read() for frame in frames]
    assert len(in_order) == 90
    for number in np.random.default_rng(1).permutation(90):
        frame = pickle.loads(pickle.dumps(frames[number]))
        np.testing.assert_array_equal(frame.read(np.s_[4:, :9]), in_order[number][4:, :9])


def test_frames_are_streamed_and_the_file_is_let_go(tmp_path):
    frames = open_footage(save_video(tmp_path / "a.avi", [np.zeros((240, 320), np.uint8)] * 200))
    tracemalloc.start()
    assert sum(frame.read().size for frame in frames.frames_of("a")) == 200 * 240 * 320
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10 * 240 * 320
    del frames
    assert not any(path.parent == tmp_path for path, _ in video._decoders)


def test_unequal_videos_are_used_as_far_as_they_pair(tmp_path, caplog):
    save_video(tmp_path / "cam_2.mkv", numbered(5))
    save_video(tmp_path / "cam_10.mkv", numbered(3))
    assert shown(tmp_path) == [{"cam_2": number, "cam_10": number} for number in range(3)]
    assert "cam_2 has 5, cam_10 has 3" in caplog.text


def test_a_folder_for_each_camera_may_hold_its_video(tmp_path):
    for camera in ("Camera1", "Camera2"):
        save_video(tmp_path / camera / "0.mkv", numbered(2))
        np.save(tmp_path / camera / "frametimes.npy", np.zeros((2, 2)))
    assert shown(tmp_path) == [{"Camera1": 0, "Camera2": 0}, {"Camera1": 1, "Camera2": 1}]


def test_videos_of_different_rates_are_not_paired_in_silence(tmp_path, caplog):
    save_video(tmp_path / "a.mkv", numbered(4), rate_hz=30)
    save_video(tmp_path / "b.mkv", numbered(4), rate_hz=60)
    open_footage(tmp_path)
    assert "rates differ (30, 60" in caplog.text


# Camera 3 starts a frame late, and drops the one at instant 3.
SEEN = {1: [0, 1, 2, 3, 4], 3: [1, 2, 4]}


def save_table(folder, heading, row):
    for camera, instants in SEEN.items():
        save_video(folder / f"take7_cam_{camera}.mkv", np.array(numbered(5))[instants])
    rows = [
        row.format(camera=camera, time=5000 + instant / 30 + camera / 300, instant=instant + 40)
        for camera, instants in SEEN.items()
        for instant in instants
    ]
    (folder / "timestamps.csv").write_text("\n".join([heading, *reversed(rows), ""]), "utf-8")


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("cam_id,frame_time", "{camera},{time}"),
        ("sync_index,cam_id,frame_time", "{instant},{camera},{time}"),
        ("\ufeffFrame_Time; cam_id", "{time};{camera}"),
        ("sep=;\nCam ID;Frame time", "{camera};{time}"),
    ],
)
def test_a_table_of_times_pairs_across_dropped_frames(tmp_path, heading, row):
    save_table(tmp_path, heading, row)
    assert shown(tmp_path) == [{"take7_cam_1": one, "take7_cam_3": one} for one in SEEN[3]]
    if "sync_index" in heading:
        assert list(open_footage(tmp_path).instants) == ["000041", "000042", "000044"]


@pytest.mark.parametrize(
    ("heading", "row", "message"),
    [
        ("camera,time", "{camera},{time}", "must name the columns"),
        ("cam_id,frame_time", "{camera},{time:.0f}", "rounded the times"),
        ("cam_id,frame_time", "{camera},5000,{instant}", "3 values for 2 columns"),
        ("cam_id,frame_time", "2{camera},{time}", "needs its cam_id in its name"),
        ("cam_id,frame_time", "{camera},{camera}{time}", "one clock"),
    ],
)
def test_a_table_that_cannot_be_right_is_refused(tmp_path, heading, row, message):
    save_table(tmp_path, heading, row)
    with pytest.raises(InputError, match=message):
        open_footage(tmp_path)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mkv", "FFV1"), ("a.avi", "MJPG"), ("a.mp4", "mp4v")]
)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.98])
def test_a_truncated_video_is_refused(tmp_path, name, codec, share):
    path = save_video(tmp_path / name, random_frames((20, 32, 32, 3)), codec)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        open_footage(path)


def test_a_playlist_is_not_followed_to_other_files(tmp_path):
    save_video(tmp_path / "private.mkv", numbered(2))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mkv\n")
    with pytest.raises(InputError, match="no MP4"):
        open_footage(tmp_path / "list.mp4")

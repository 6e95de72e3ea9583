import gzip

import cv2
import numpy as np
import pytest
import tifffile

from stenope.formats.depth_names import find_depth_files
from stenope.formats.depth_series import DepthInput, open_depth
from stenope.model.errors import InputError
from tests.tof.planted import COLUMN, ROOM_M, ROW

MILLIMETRES = (1000 * ROOM_M).round().astype(np.uint16)


def read_all(path, **given):
    series = open_depth(path, DepthInput(**given))
    return {stored.name: series.reader.read(stored) for stored in series.frames}


def write(path, image):
    if path.suffix == ".npy":
        np.save(path, image)
    elif path.suffix == ".png":
        cv2.imwrite(str(path), image)
    else:
        tifffile.imwrite(path, image)
    return path


@pytest.mark.parametrize(
    ("name", "image", "given"),
    [
        ("a.npy", ROOM_M, {}),
        ("a.npy", ROOM_M[..., None].astype(">f4"), {}),
        ("a.npy", MILLIMETRES.astype(np.int32), {}),
        ("a.npy", 1000 * ROOM_M, {"unit_m": 0.001}),
        ("a.png", MILLIMETRES, {}),
        ("a.TIF", 4 * MILLIMETRES, {"unit_m": 0.00025}),
        ("a.tiff", ROOM_M.astype(np.float32), {}),
    ],
)
def test_floats_are_metres_and_integers_millimetres_unless_told(tmp_path, name, image, given):
    frame = read_all(write(tmp_path / name, image), **given)["a"]
    np.testing.assert_allclose(frame.depth_m, ROOM_M, atol=1e-6)


@pytest.mark.parametrize(("name", "dtype"), [("a.png", "u2"), ("a.npy", "i8"), ("a.tif", "f4")])
def test_sentinels_are_holes(tmp_path, name, dtype):
    image = MILLIMETRES.astype(dtype)
    image[0, :3] = 0, 65535, 9999
    depth_m = read_all(write(tmp_path / name, image), invalid=9999)["a"].depth_m
    assert np.argwhere(np.isnan(depth_m)).tolist() == [[0, 0], [0, 1], [0, 2]]


@pytest.mark.parametrize("form", ["npy", "plain", "planar", "compressed", "imagej", "appended"])
def test_a_stack_gives_its_frames_however_it_is_stored(tmp_path, form):
    stack = np.stack([MILLIMETRES + index for index in range(3)])
    path = tmp_path / ("s.npy" if form == "npy" else "s.tiff")
    options = {
        "plain": {"photometric": "minisblack"},
        "planar": {"photometric": "rgb", "planarconfig": "separate", "compression": "zlib"},
        "compressed": {"photometric": "minisblack", "compression": "zlib"},
        "imagej": {"imagej": True},
    }
    if form == "npy":
        np.save(path, stack)
    elif form == "appended":
        for frame in stack:
            tifffile.imwrite(path, frame, append=True)
    else:
        tifffile.imwrite(path, stack, **options[form])
    frames = read_all(path)
    assert list(frames) == ["s/000000", "s/000001", "s/000002"]
    np.testing.assert_allclose([frame.depth_m for frame in frames.values()], stack / 1000, 1e-6)


@pytest.mark.parametrize(
    ("depth", "amplitude"), [("{}_depth.png", "{}_ir.png"), ("Range{}.png", "Amplitude{}.npy")]
)
def test_a_folder_pairs_depth_and_amplitude_by_name(tmp_path, depth, amplitude):
    for number in (10, 9):
        write(tmp_path / depth.format(number), MILLIMETRES)
        write(tmp_path / amplitude.format(number), np.full_like(MILLIMETRES, number))
    write(tmp_path / "9_confidence.png", MILLIMETRES)
    assert [frame.amplitude[0, 0] for frame in read_all(tmp_path).values()] == [9, 10]
    (tmp_path / amplitude.format(9)).unlink()
    with pytest.raises(InputError, match="no amplitude for"):
        read_all(tmp_path)


def test_amplitudes_may_lie_in_a_folder_of_their_own(tmp_path):
    for folder, level in (("d", 1000), ("a", 7)):
        (tmp_path / folder).mkdir()
        for number in (1, 2):
            write(tmp_path / folder / f"{number}.png", np.full_like(MILLIMETRES, level * number))
    frame = read_all(tmp_path / "d", amplitude=tmp_path / "a")["2"]
    assert (frame.depth_m[0, 0], frame.amplitude[0, 0]) == (2, 14)


@pytest.mark.parametrize(
    ("name", "image", "words"),
    [
        ("a.png", np.ones((20, 20), np.uint8), "8 bits"),
        ("a.png", np.ones((20, 20, 3), np.uint16), "one channel"),
        ("a.npy", np.ones(20), "one channel"),
        ("a.npy", np.ones((0, 20, 20)), "one channel"),
        ("a.npy", np.ones((20, 20), complex), "complex"),
        ("a.npy", np.full((20, 20), None), "damaged"),
        ("a.mat", np.ones((20, 20)), "no kind"),
    ],
)
def test_what_is_no_depth_is_refused_by_name(tmp_path, name, image, words):
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        read_all(write(tmp_path / name, image))


def test_a_file_cut_short_is_refused(tmp_path):
    path = write(tmp_path / "a.npy", ROOM_M)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_all(path)


RAYS = np.dstack([(COLUMN - 40) / 90, (ROW - 30) / 90, np.ones_like(ROOM_M)])


def swissranger_text():
    z_m = np.where(ROW + COLUMN == 0, -0.002, ROOM_M)
    blocks = {
        "Calibrated Distance": z_m,
        "Calibrated xVector": -RAYS[..., 0] * z_m,
        "Calibrated yVector": -RAYS[..., 1] * z_m,
        "Amplitude": 100 + COLUMN,
        "additional data / time stamp [ms]": [[0, np.nan]],
    }
    return "".join(
        f"% {title}\n" + "".join("\t".join(f"{v:.4f}" for v in row) + "\t\n" for row in block)
        for title, block in blocks.items()
    )


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("f.dat", str.encode),
        ("f.dat.gz", lambda text: gzip.compress(text.encode())),
        (
            "f.DAT",
            lambda text: text.replace("\n", "\r\n\r\n").replace("\t", " ").encode("utf-8-sig"),
        ),
    ],
)
def test_swissranger_text_gives_z_amplitude_and_rays(tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved(swissranger_text()))
    frame = read_all(tmp_path)["f"]
    assert open_depth(tmp_path, DepthInput()).reader.kind == "z"
    assert np.isnan(frame.depth_m[0, 0])
    np.testing.assert_allclose(frame.depth_m[1:], ROOM_M[1:], atol=1e-4)
    np.testing.assert_array_equal(frame.amplitude, 100 + COLUMN)
    np.testing.assert_allclose(frame.rays, RAYS, atol=1e-4)


@pytest.mark.parametrize(
    ("spoilt", "words"),
    [
        (lambda text: text.replace(".", ","), "line 2.*decimal point"),
        (lambda text: text[:1000], "line 3 has"),
        (lambda text: "\n".join(text.splitlines()[:100]), "cut short"),
        (lambda text: text + text, "second frame"),
        (lambda text: "1 2 3", "no block"),
    ],
)
def test_spoilt_swissranger_text_is_refused_with_its_cause(tmp_path, spoilt, words):
    (tmp_path / "f.dat").write_text(spoilt(swissranger_text()), encoding="utf-8")
    with pytest.raises(InputError, match=words):
        read_all(tmp_path / "f.dat")


def test_a_folder_of_depth_is_listed_as_one_of_pictures_is(tmp_path):
    for name in ("f10.npy", "f2.npy", "f2_thumb.png", ".f3.npy"):
        (tmp_path / name).touch()
    (tmp_path / "f4.png").mkdir()
    assert [path.name for path in find_depth_files(tmp_path, None)[0]] == ["f2.npy", "f10.npy"]

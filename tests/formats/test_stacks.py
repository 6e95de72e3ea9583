"""Stacks, EXR, WebP and headerless frames."""

import logging
import subprocess
import sys

import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image

from stenope.formats.footage import Hints, open_footage
from stenope.formats.images import read_image
from stenope.model.errors import InputError, SettingError
from tests.formats.recordings import pixels, random_frames

FRAMES = random_frames((6, 20, 28), np.uint16)
GREY = {"photometric": "minisblack"}


def append_pages(path, **options):
    for frame in FRAMES:
        tifffile.imwrite(path, frame, append=True, **options)


UNSTATED = {
    "plain.tif": lambda path: tifffile.imwrite(path, FRAMES, metadata=None),
    "shaped.tif": lambda path: tifffile.imwrite(path, FRAMES[..., None], byteorder=">", **GREY),
    "packed.tif": lambda path: tifffile.imwrite(path, FRAMES, compression="zlib"),
    "appended.tif": append_pages,
    "slices.tif": lambda path: tifffile.imwrite(
        path, FRAMES, imagej=True, metadata={"axes": "ZYX"}
    ),
    "array.npy": lambda path: np.save(path, FRAMES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(FRAMES[None])),
}


def opened(path, **hints):
    return open_footage(path, hints=Hints(**hints))


@pytest.mark.parametrize("name", UNSTATED)
def test_pages_are_what_the_user_or_the_command_says(tmp_path, name):
    UNSTATED[name](tmp_path / name)
    with pytest.raises(SettingError, match="views, instants or channels"):
        opened(tmp_path)
    as_views = opened(tmp_path, pages="Views", usual_pages="instants")
    np.testing.assert_array_equal(pixels(as_views)[0, ..., 0], FRAMES)
    np.testing.assert_array_equal(
        pixels(opened(tmp_path, usual_pages="instants"))[:, 0, ..., 0], FRAMES
    )


@pytest.mark.parametrize(
    "kind", [{"imagej": True}, {"ome": True}, {"ome": True, "compression": "lzw"}]
)
def test_the_files_own_axes_are_followed(tmp_path, kind):
    planes = FRAMES.reshape(2, 3, 20, 28)
    tifffile.imwrite(tmp_path / "a.tif", planes, metadata={"axes": "TCYX"}, **GREY, **kind)
    footage = opened(tmp_path, usual_pages="views")
    np.testing.assert_array_equal(pixels(footage)[:, 0], np.moveaxis(planes, 1, -1))


@pytest.mark.parametrize(
    ("axes", "views"), [("TCYX", ["a_c0", "a_c1"]), ("TZYX", ["a_z000", "a_z001"])]
)
def test_channels_and_focal_planes_stay_apart(tmp_path, axes, views):
    planes = FRAMES.reshape(3, 2, 20, 28)
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, metadata={"axes": axes}, **GREY)
    footage = opened(tmp_path, usual_pages="instants")
    assert footage.views == list(footage.layers) == views
    np.testing.assert_array_equal(pixels(footage)[..., 0], planes)


@pytest.mark.parametrize(
    ("names", "views"),
    [(["left", "../right"], ["left", "right"]), (["a", "A"], ["rig_00", "rig_01"])],
)
def test_the_series_of_an_ome_tiff_are_views(tmp_path, names, views):
    cameras = random_frames((2, 5, 20, 28, 3))
    with tifffile.TiffWriter(tmp_path / "rig.ome.tif") as tiff:
        for name, frames in zip(names, cameras, strict=True):
            tiff.write(frames, metadata={"axes": "TYXS", "Name": name})
        tiff.write(cameras[0, 0, ::4, ::4], metadata={"Name": "thumbnail"})
    assert opened(tmp_path).views == views
    np.testing.assert_array_equal(pixels(opened(tmp_path)), cameras.swapaxes(0, 1))


def test_an_acquisition_in_several_files_is_read_once(tmp_path):
    names = ["run.ome.tif", "run_1.ome.tif"]
    parts = "".join(
        f'<TiffData FirstT="{3 * part}" IFD="0" PlaneCount="3">'
        f'<UUID FileName="{name}">urn:uuid:{part}</UUID></TiffData>'
        for part, name in enumerate(names)
    )
    for part, name in enumerate(names):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{part}"><Image ID="Image:0"><Pixels '
            'DimensionOrder="XYCZT" Type="uint16" SizeX="28" SizeY="20" SizeC="1" SizeZ="1" '
            f'SizeT="6">{parts}</Pixels></Image></OME>'
        )
        frames = FRAMES[3 * part : 3 * part + 3]
        tifffile.imwrite(tmp_path / name, frames, description=xml, metadata=None, **GREY)
    np.testing.assert_array_equal(pixels(opened(tmp_path)), FRAMES[:, None, ..., None])
    assert {path.name for path in opened(tmp_path / names[0]).inputs()} == set(names)


def test_an_array_may_be_a_grid_of_views(tmp_path):
    np.save(tmp_path / "lf.npy", FRAMES.reshape(2, 3, 20, 28))
    assert opened(tmp_path, pages="views,views").views[4] == "lf_01_01"
    with pytest.raises(SettingError, match="a word for each axis"):
        opened(tmp_path, usual_pages="instants")


def test_files_of_several_views_each_are_instants(tmp_path):
    for instant in range(2):
        np.save(tmp_path / f"t{instant}.npy", FRAMES[instant::2])
    footage = opened(tmp_path, pages="views")
    assert (footage.views, list(footage.instants)) == (["00", "01", "02"], ["t0", "t1"])


@pytest.mark.parametrize("name", UNSTATED)
@pytest.mark.parametrize("share", [0.001, 0.3, 0.6, 0.95])
def test_a_truncated_stack_is_refused(tmp_path, caplog, name, share):
    UNSTATED[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        opened(tmp_path, pages="instants")
    assert not caplog.records


def test_a_large_imagej_stack_is_whole_or_refused(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, FRAMES, imagej=True, truncate=True, metadata={"axes": "TYX"})
    np.testing.assert_array_equal(pixels(opened(path))[:, 0, ..., 0], FRAMES)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="truncated"):
        opened(path)


@pytest.mark.parametrize("key", ["SizeT", "PlaneCount"])
def test_a_stack_that_claims_billions_of_pages_is_refused_unread(tmp_path, key):
    tifffile.imwrite(path := tmp_path / "a.ome.tif", FRAMES, metadata={"axes": "TYX"})
    xml = tifffile.tiffcomment(path)
    tifffile.tiffcomment(path, xml.replace(f'{key}="6"', f'{key}="{10**15}"'))
    with pytest.raises(InputError, match="past the limit"):
        opened(path)


def test_an_array_of_objects_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.full((20, 20), print))
    with pytest.raises(InputError, match="not an image"):
        opened(tmp_path)


def test_importing_the_readers_changes_no_other_library():
    script = "import logging, stenope.formats.footage; print(logging.getLogger('tifffile').level)"
    assert int(subprocess.check_output([sys.executable, "-c", script])) == logging.NOTSET


def save_exr(path, channels):
    planes = {name: np.ascontiguousarray(plane) for name, plane in channels.items()}
    with OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION}, planes) as file:
        file.write(str(path))
    return path


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("names", [["Y"], ["R", "G", "B", "A"], ["a.R", "a.G", "a.B", "a.Z"]])
def test_exr_keeps_its_values(tmp_path, names, dtype):
    planes = (FRAMES[: len(names)] / 50 - 3).astype(dtype)
    path = save_exr(tmp_path / "vue é.exr", dict(zip(names, planes, strict=True)))
    np.testing.assert_array_equal(pixels(opened(tmp_path))[0, 0], np.dstack(planes[:3]))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)


def test_exr_that_is_no_one_picture_is_refused(tmp_path):
    path = save_exr(tmp_path / "a.exr", dict.fromkeys("UV", FRAMES[0].astype(np.float32)))
    with pytest.raises(InputError, match="the channels U, V"):
        read_image(path)


def test_webp_is_read_unless_it_is_cut_or_animated(tmp_path):
    first, second = map(Image.fromarray, random_frames((2, 20, 28, 3)))
    first.save(path := tmp_path / "a.webp", lossless=True)
    np.testing.assert_array_equal(pixels(opened(tmp_path))[0, 0], first)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)
    first.save(path, save_all=True, append_images=[second])
    with pytest.raises(InputError, match="animation"):
        read_image(path)


def test_headerless_frames_are_read_as_stated(tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes([0x23, 0x61, 0x45]) * 4)
    frame = opened(tmp_path, raw="4x2:BayerGB12p").frames_of("a")[0]
    assert frame.header().bayer == "GBRG"
    np.testing.assert_array_equal(frame.read()[..., 0], [[0x123, 0x456] * 2] * 2)


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (None, r"a\.raw is a headerless frame of 1,120 bytes"),
        ("28x20", "not a width, height and pixel format"),
        ("28x20:Mono8", "one frame of 28x20:Mono8 has 560"),
        ("28x20:Mono12", "too large for Mono12"),
        ("99999x99999:Mono8", "past the limit"),
    ],
)
def test_headerless_frames_that_are_misdescribed_are_refused(tmp_path, raw, message):
    FRAMES[0].tofile(tmp_path / "a.raw")
    with pytest.raises(InputError, match=message):
        pixels(opened(tmp_path, raw=raw))

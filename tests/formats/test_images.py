import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from stenope.formats.images import (
    checked_shape,
    list_images,
    read_header,
    read_image,
    write_png,
    write_tiff,
)
from stenope.model.errors import InputError
from tests.formats.dng import write_dng


def picture(dtype, channels, top):
    return (np.random.default_rng(0).random((24, 36, channels)) * top).astype(dtype)


@pytest.mark.parametrize(
    ("name", "dtype", "channels", "top"),
    [
        ("a.png", np.uint8, 3, 255),
        ("a.PNG", np.uint16, 3, 4095),
        ("a.png", np.uint16, 1, 65535),
        ("a.pgm", np.uint16, 1, 1023),
        ("a.ppm", np.uint16, 3, 4095),
        ("a.bmp", np.uint8, 1, 255),
        ("a.bmp", np.uint8, 3, 255),
        ("a.TIF", np.uint16, 3, 4095),
        ("a.pfm", np.float32, 1, 1),
        ("a.pfm", np.float32, 3, 1),
    ],
)
def test_files_from_opencv_keep_their_counts_and_colours(tmp_path, name, dtype, channels, top):
    image, path = picture(dtype, channels, top), tmp_path / f"vüe {name}"
    path.write_bytes(cv2.imencode(path.suffix.lower(), image[..., ::-1])[1].tobytes())
    np.testing.assert_array_equal(read_image(path), image, strict=True)
    assert read_header(path).shape == image.shape


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"compression": "lzw"},
        {"tile": (16, 16)},
        {"planarconfig": "separate"},
    ],
)
def test_tiff_layouts_give_the_same_picture_and_window(tmp_path, options):
    image = (picture(np.float32, 3, 1) - 0.5) * np.float32(1e-6)
    stored = np.moveaxis(image, 2, 0) if "planarconfig" in options else image
    tifffile.imwrite(tmp_path / "a.tiff", stored, photometric="rgb", **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tiff"), image, strict=True)
    window = np.s_[3:20, 5:30:2]
    np.testing.assert_array_equal(
        read_image(tmp_path / "a.tiff", window), image[window], strict=True
    )


@pytest.mark.parametrize("top", [100, 4095])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_pgm_is_not_scaled_by_its_stated_maximum(tmp_path, top, line_end):
    image = picture(np.uint8 if top < 256 else np.uint16, 1, top)
    image[0, 0] = ord("\n")
    header = f"\n# a comment\n36 24\n{top}\n".replace("\n", line_end).encode()
    binary = image.astype(image.dtype.newbyteorder(">")).tobytes()
    text = " ".join(map(str, image.ravel())).encode()
    for content in (b"P5" + header + binary, b"P2" + header + text):
        (tmp_path / "a.pgm").write_bytes(content)
        np.testing.assert_array_equal(read_image(tmp_path / "a.pgm"), image, strict=True)


@pytest.mark.parametrize(("scale", "stored"), [("-0.003922", "<f4"), ("2.0", ">f4")])
def test_only_the_sign_of_a_pfm_scale_counts(tmp_path, scale, stored):
    image = picture(np.float32, 1, 60)
    header = f"Pf\n36 24\n{scale}\n".encode()
    (tmp_path / "a.pfm").write_bytes(header + image[::-1].astype(stored).tobytes())
    np.testing.assert_array_equal(read_image(tmp_path / "a.pfm"), image, strict=True)


def test_a_palette_of_greys_is_a_grey_picture(tmp_path):
    image = picture(np.uint8, 1, 255)
    Image.fromarray(image[..., 0]).convert("P").save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), image, strict=True)


def test_a_tiff_preview_is_passed_over(tmp_path):
    image = picture(np.uint8, 3, 255)
    with tifffile.TiffWriter(tmp_path / "a.tiff") as tiff:
        tiff.write(image[::4, ::4], subfiletype=1)
        tiff.write(image[None])
    np.testing.assert_array_equal(read_image(tmp_path / "a.tiff"), image, strict=True)


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "LAB", "P"])
def test_other_colour_spaces_are_not_taken_for_rgb(tmp_path, mode):
    Image.new(mode, (8, 8)).save(tmp_path / "a.tiff")
    with pytest.raises(InputError, match="neither grey nor RGB"):
        read_image(tmp_path / "a.tiff")


@pytest.mark.parametrize("channels", [1, 3])
def test_alpha_is_dropped(tmp_path, channels):
    image = picture(np.uint8, channels + 1, 255)
    Image.fromarray(image).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), image[..., :channels])


@pytest.mark.parametrize("channels", [1, 3])
def test_what_we_write_reads_back(tmp_path, channels):
    image = picture(np.uint16, channels, 65535)
    for write, name in ((write_tiff, "a.tiff"), (write_png, "a.png")):
        write(tmp_path / name, image)
        np.testing.assert_array_equal(read_image(tmp_path / name), image, strict=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "a.tiff"]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tiff", ".bmp", ".ppm", ".dng"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_truncated_files_are_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    image = np.tile(picture(np.uint8, 3, 255), (4, 4, 1))
    if suffix == ".dng":
        pytest.importorskip("rawpy")
        write_dng(path, image[..., 0].astype(np.uint16), "RGGB", 0, 255)
    else:
        cv2.imwrite(str(path), image)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    for read in (read_image, checked_shape):
        with pytest.raises(InputError, match=rf"cut\{suffix} is truncated"):
            read(path)


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    content = bytearray(cv2.imencode(".png", np.zeros((1, 1), np.uint8))[1])
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(InputError, match=r"huge.png is .*limit of 160 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize(
    ("shapes", "imagej"),
    [([(5, 8, 8)], False), ([(8, 8)] * 3, False), ([(2, 8, 8)], True), ([(4, 8, 8)], True)],
)
def test_a_stack_is_not_taken_for_a_view(tmp_path, shapes, imagej):
    with tifffile.TiffWriter(tmp_path / "a.tiff", imagej=imagej) as tiff:
        for shape in shapes:
            tiff.write(np.zeros(shape, np.uint8))
    with pytest.raises(InputError, match="stack"):
        read_image(tmp_path / "a.tiff")


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_dng_gives_its_mosaic_pattern_and_levels(tmp_path, pattern):
    pytest.importorskip("rawpy")
    mosaic = picture(np.uint16, 1, 1023)
    write_dng(tmp_path / "a.DNG", mosaic[..., 0], pattern, 64, 1023)
    header = read_header(tmp_path / "a.DNG")
    assert (header.bayer, header.black_level, header.white_level) == (pattern, (64, 64, 64), 1023)
    np.testing.assert_array_equal(read_image(tmp_path / "a.DNG"), mosaic)


def test_listing_is_in_natural_order_and_leaves_other_files_alone(tmp_path):
    views = ["v1.PNG", "v02.png", "v10.tif"]
    for name in [*views, "._v1.png", "notes.txt", "Thumbs.db", "thumbnail.jpg", "v1_thumb.png"]:
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == views

"""Image files, read in their own counts and number type."""

import logging
import math
import re
import struct
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile

from stenope.formats import camera_raw, exr, netpbm
from stenope.formats.files import atomic_path, write_bytes
from stenope.model.errors import InputError, StenopeError
from stenope.model.names import natural_key

MAX_PIXELS = 160_000_000
MAX_PAGES = 1_000_000
TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
JPEG_SUFFIXES = frozenset({".jpg", ".jpeg"})
PREVIEW_SUFFIXES = JPEG_SUFFIXES | {".webp"}
"""Of files that may be compressed copies of others with the same stem."""
IMAGE_SUFFIXES = (
    TIFF_SUFFIXES
    | PREVIEW_SUFFIXES
    | camera_raw.RAW_SUFFIXES
    | netpbm.NETPBM_SUFFIXES
    | {".png", ".bmp", exr.EXR_SUFFIX}
)

Window = tuple[slice, slice]
"""The rows and columns of a part of an image."""

_THUMBNAIL = re.compile(r"(^|[\W_])thumb(nail)?s?($|[\W_\d])", re.IGNORECASE)
_OME_SIZE = re.compile(r"""Size[CZT]\s*=\s*["'](\d+)""")
_OME_PLANES = re.compile(r"""(?:PlaneCount|NumPlanes)\s*=\s*["'](\d+)""")
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "F")
_TIFF_COUNTS = ("MINISBLACK", "MINISWHITE", "RGB", "CFA", "LINEAR_RAW")


@dataclass(frozen=True)
class ImageHeader:
    """What a file says of its picture. Only camera raw states the last three.

    Attributes:
        shape: (row, column, channel).
        bayer: the colours of the top-left 2×2 samples.
        black_level: for red, green and blue.
        white_level: where the sensor saturates.
    """

    shape: tuple[int, int, int]
    bayer: str | None = None
    black_level: tuple[float, ...] | None = None
    white_level: float | None = None


def is_thumbnail(name: str) -> bool:
    """Return whether a file's stem or a folder's name says that it is for previews."""
    return bool(_THUMBNAIL.search(name))


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Return a folder's files of some kinds in natural order, without hidden ones or thumbnails."""
    endings = tuple(suffixes)
    files = [
        path
        for path in folder.iterdir()
        if path.name.lower().endswith(endings) and path.name[0] != "." and not path.is_dir()
    ]
    kept = [path for path in files if not is_thumbnail(path.stem)] or files
    return sorted(kept, key=lambda path: natural_key(path.stem))


def list_images(folder: Path) -> list[Path]:
    """Return ``list_files`` of the kinds that ``read_image`` reads."""
    return list_files(folder, IMAGE_SUFFIXES)


def read_header(path: Path) -> ImageHeader:
    """Return an image's shape, without decoding it unless it is camera raw."""
    with reading(path):
        if path.suffix.lower() in camera_raw.RAW_SUFFIXES:
            raw = camera_raw.read_raw(path)
            return ImageHeader(raw.image.shape, raw.bayer, raw.black_level, raw.white_level)
        if path.suffix.lower() in TIFF_SUFFIXES:
            with open_tiff(path) as tiff:
                return ImageHeader(_tiff_picture(path, tiff)[1])
        if path.suffix.lower() in netpbm.NETPBM_SUFFIXES:
            return ImageHeader(_netpbm_layout(path).shape)
        if path.suffix.lower() == exr.EXR_SUFFIX:
            return ImageHeader(limited_shape(path, *exr.read_shape(path)))
        return ImageHeader(_common_shape(path))


def checked_shape(path: Path) -> tuple[int, int, int]:
    """Return an image's (row, column, channel), having made sure that the file is not cut short."""
    shape = read_header(path).shape
    if path.suffix.lower() == exr.EXR_SUFFIX:
        read_image(path)
    elif path.suffix.lower() in (".png", ".bmp", *PREVIEW_SUFFIXES):
        # Their headers do not say how long they are. A PNG's checksums spare decoding it.
        with reading(path), _open_common(path) as picture:
            if picture.format == "PNG":
                picture.verify()
            else:
                picture.load()
    return shape


def read_image(path: Path, window: Window | None = None) -> np.ndarray:
    """Return (row, column, channel) samples, RGB or one channel, never rescaled.

    Alpha is dropped and orientation tags are ignored, so that pixels stay on the sensor's grid.
    Of an uncompressed TIFF only the ``window`` is read.
    """
    with reading(path):
        if path.suffix.lower() in camera_raw.RAW_SUFFIXES:
            image = camera_raw.read_raw(path).image
        elif path.suffix.lower() in TIFF_SUFFIXES:
            image = _read_tiff(path, mapped=window is not None)
        elif path.suffix.lower() in netpbm.NETPBM_SUFFIXES:
            image = netpbm.read_samples(path, _netpbm_layout(path))
        elif path.suffix.lower() == exr.EXR_SUFFIX:
            limited_shape(path, *exr.read_shape(path))
            image = exr.read_samples(path)
        else:
            image = _read_common(path)
        native = image.dtype.newbyteorder("=")
        if window is None:
            return np.ascontiguousarray(image, native)
        return np.array(image[window], native, order="C")


def write_tiff(path: Path, image: np.ndarray, sync: bool = True) -> None:
    """Write (row, column) or (row, column, channel) samples as they are, uncompressed.

    Without ``sync``, forcing the file to the disk is left to the caller.
    """
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    with atomic_path(path, sync) as partial:
        photometric = "rgb" if image.ndim == 3 else "minisblack"
        tifffile.imwrite(partial, image, photometric=photometric, metadata=None)


def write_png(path: Path, image: np.ndarray) -> None:
    """Write 8- or 16-bit samples, grey or RGB."""
    write_bytes(path, cv2.imencode(".png", np.atleast_3d(image)[..., ::-1])[1].tobytes())


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever a decoder raises for ``path`` as bad input."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such image file. Check the path.")
    try:
        yield
    except (StenopeError, PermissionError, MemoryError):
        raise
    except Exception as error:  # Decoders meet damage with exceptions of every kind.
        raise InputError(
            f"{path} is truncated, damaged or not an image ({error}). "
            "Copy it again, or move it out of the folder."
        ) from error


@contextmanager
def open_tiff(path: Path) -> Iterator[tifffile.TiffFile]:
    """Open a TIFF file that has all of its pages. Damage is raised, and not logged as well."""
    thread, logger = threading.get_ident(), logging.getLogger("tifffile")

    def is_another_threads(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_another_threads)
    try:
        with tifffile.TiffFile(path) as tiff:
            _check_pages(path, tiff)
            yield tiff
    finally:
        logger.removeFilter(is_another_threads)


def check_page_count(path: Path, count: int) -> None:
    """Refuse a stack that is past the limit."""
    if count > MAX_PAGES:
        raise InputError(f"{path} is past the limit of {MAX_PAGES:,} pages. Split it.")


def _check_pages(path: Path, tiff: tifffile.TiffFile) -> None:
    """Left alone, tifffile makes room for any count, and gives what is left of a cut stack."""
    xml = tiff.ome_metadata or ""
    sizes = map(_OME_SIZE.findall, re.findall(r"<(?:\w+:)?Pixels\s[^<>]*", xml))
    check_page_count(path, sum(math.prod(map(int, own)) for own in sizes))
    check_page_count(path, sum(map(int, _OME_PLANES.findall(xml))))
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    # ImageJ's large stacks list only their first page. A lone picture may keep a stack's count.
    first, stated = tiff.pages.first, (tiff.imagej_metadata or {}).get("images", 1)
    held = (tiff.filehandle.size - first.dataoffsets[0]) // first.nbytes
    if next_page >= tiff.filehandle.size or len(tiff.pages) < held < stated:
        raise ValueError("the file ends before its pages do")


def check_counts(path: Path, page: Any) -> None:
    """Refuse a TIFF page whose samples are not amounts of grey, or of red, green and blue."""
    if not _holds_counts(page) or page.dtype.kind not in "uif":
        raise InputError(f"{path} holds neither grey nor RGB counts. Save it as grey or RGB.")


def limited_shape(path: Path, rows: int, columns: int, samples: int) -> tuple[int, int, int]:
    """Return the (row, column, channel) that a picture is read as, if it is within the limit."""
    if rows * columns > MAX_PIXELS:
        raise _too_large(path, f"is {columns}×{rows} pixels,")
    if not rows * columns:
        raise ValueError("it has no pixels")
    return rows, columns, 1 if samples < 3 else 3


def _too_large(path: Path, size: str = "is") -> InputError:
    return InputError(
        f"{path} {size} past the limit of {MAX_PIXELS // 10**6} megapixels. Crop or bin it first."
    )


def _netpbm_layout(path: Path) -> netpbm.NetpbmLayout:
    layout = netpbm.read_layout(path)
    limited_shape(path, *layout.shape)
    return layout


def _is_planar(series: Any) -> bool:
    """Whether the channels come first. Two or four of a microscope's are no grey or RGB picture."""
    return series.ndim == 3 and (
        series.axes[0] == "S" or (series.axes[0] == "C" and series.shape[0] == 3)
    )


def _tiff_picture(path: Path, tiff: tifffile.TiffFile) -> tuple[Any, tuple[int, int, int]]:
    """Return the series that holds the picture, and its shape. Smaller ones are previews."""
    series = max(tiff.series, key=lambda one: one.size)
    shape = (*series.shape[1:], series.shape[0]) if _is_planar(series) else series.shape
    shape = shape[1:] if shape[0] == 1 and (len(shape) > 3 or shape[2:] > (4,)) else shape
    count = sum((one.shape, one.dtype) == (series.shape, series.dtype) for one in tiff.series)
    shape = (count, *shape) if count > 1 else shape
    if count > 1 or len(shape) > 3 or shape[2:] > (4,):
        raise InputError(
            f"{path} holds a stack of shape {shape}, not one grey or RGB picture. "
            "Give stacks a folder with no single pictures in it."
        )
    page = series.keyframe
    check_counts(path, page)
    if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
        raise ValueError("the file ends before its pixels do")
    return series, limited_shape(path, shape[0], shape[1], shape[2] if len(shape) == 3 else 1)


def _holds_counts(page: Any) -> bool:
    colours = tifffile.PHOTOMETRIC(page.photometric).name
    if colours == "PALETTE":
        # ImageJ keeps counts under its look-up tables; anyone else's palette holds the colours.
        return bool(page.parent.is_imagej)
    if colours == "YCBCR":
        return bool(page.compression == tifffile.COMPRESSION.JPEG)  # Its decoder gives RGB.
    return colours in _TIFF_COUNTS


def _read_tiff(path: Path, mapped: bool) -> np.ndarray:
    with open_tiff(path) as tiff:
        series, (rows, columns, channels) = _tiff_picture(path, tiff)
        if mapped and series.dataoffset is not None:
            stored_type = series.dtype.newbyteorder(tiff.byteorder)
            image: np.ndarray = np.memmap(path, stored_type, "r", series.dataoffset, series.shape)
        else:
            image = series.asarray()
        if _is_planar(series):
            image = np.moveaxis(image, 0, -1)
    return image.reshape(rows, columns, -1)[..., :channels]


def _open_common(path: Path) -> Any:
    from PIL import Image

    # Pillow warns from 89 megapixels, below our own limit, and refuses from twice that.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            return Image.open(path)
        except Image.DecompressionBombError as error:
            raise _too_large(path) from error


def _common_shape(path: Path) -> tuple[int, int, int]:
    with _open_common(path) as image:
        rows, columns, _ = limited_shape(path, image.height, image.width, 1)
        if image.format == "WEBP" and image.n_frames > 1:
            raise InputError(f"{path} is an animation. Save it as a video, or as single pictures.")
        # Programs that shrink files give a grey picture a palette where that saves room.
        palette = (image.getpalette() or []) if image.mode == "P" else []
        greys = palette and palette[0::3] == palette[1::3] == palette[2::3]
        return rows, columns, 1 if greys or image.mode in _GREY_MODES else 3


def _read_common(path: Path) -> np.ndarray:
    channels = _common_shape(path)[2]
    with _open_common(path) as picture:
        # OpenCV fills a truncated JPEG with grey; Pillow reduces 16-bit colour to 8 bits.
        if picture.format in ("JPEG", "MPO") or picture.mode == "P":
            return np.atleast_3d(np.array(picture.convert("L" if channels == 1 else "RGB")))
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise ValueError("its pixels cannot be decoded")
    return np.atleast_3d(image)[..., :channels][..., ::-1]

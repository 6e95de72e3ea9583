"""Video files, through the FFmpeg in OpenCV. Frames are decoded as they are asked for."""

import struct
import threading
import weakref
from array import array
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from stenope.formats.files import atomic_path
from stenope.formats.frames import ListedFrame
from stenope.formats.images import ImageHeader, limited_shape, reading
from stenope.model.errors import InputError

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm"})
MAX_FRAMES = 1_000_000

# FFmpeg's tags for pixel formats. OpenCV would cut any deeper one but 16-bit grey to 8 bits.
_GREY_8, _GREY_16 = b"Y800", b"Y1\x00\x10"
_COLOUR_8 = {
    *(b"I420", b"Y42B", b"444P", b"Y41B", b"YUV9", b"YUY2", b"UYVY", b"YVYU", b"NV12", b"NV21"),
    *(b"RGB\x18", b"BGR\x18", b"RGBA", b"BGRA", b"ARGB", b"ABGR", b"PAL\x08", b"G3\x00\x08"),
    *(b"RGB\x00", b"BGR\x00", b"\x00RGB", b"\x00BGR", b"Y4\x0b\x08", b"G4\x00\x08"),
}
_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"skip")
_OPEN_DECODERS = 128
_DECODER_THREADS = 2  # each holds frames of its own
_RECENT_FRAMES = 4
_SEEK_MARGIN_FRAMES = 8
_GAP_INTERVALS = 1.75

_opening = threading.Lock()
_decoders: dict[tuple[Path, int], "_Decoder"] = {}


@dataclass(frozen=True)
class Video:
    """What a video file holds.

    Attributes:
        steady: whether its frames are evenly spaced in time, so that none seems to be dropped.
        modified_ns: tells this file from a later one of the same name.
    """

    path: Path
    header: ImageHeader
    frame_count: int
    frame_rate_hz: float
    steady: bool
    modified_ns: int

    def frames(self) -> list["VideoFrame"]:
        """Return all frames in order, none of them decoded yet."""
        return [
            VideoFrame(self.path, stated=self.header, video=self, number=number)
            for number in range(self.frame_count)
        ]


@dataclass(frozen=True, slots=True, kw_only=True)
class VideoFrame(ListedFrame):
    """A video's frame, by its number from 0. Frames are quickest to read in their order."""

    video: Video
    number: int

    def __str__(self) -> str:
        return f"{self.path}, frame {self.number}"

    def _samples(self) -> np.ndarray:
        with reading(self.path):
            return np.atleast_3d(_decoder(self.video).frame(self.number))[..., ::-1]


def open_video(path: Path) -> Video:
    """Check a video and count its frames, decoding few of them."""
    path = path.absolute()
    with reading(path):
        _check_container(path)
        packets = _capture(path, cv2.CAP_PROP_FORMAT, -1)
        times_ms = array("d")
        while packets.grab():
            times_ms.append(packets.get(cv2.CAP_PROP_POS_MSEC))
            if len(times_ms) > MAX_FRAMES:
                raise InputError(f"{path} is past the limit of {MAX_FRAMES:,} frames. Split it.")
        capture = _capture(path)
        rows = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        columns = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        limited_shape(path, rows, columns, 1)
        if not capture.grab():
            raise ValueError("its first frame cannot be decoded")
        is_grey = _is_grey(path, capture)
        intervals_ms = np.diff(np.sort(times_ms))
        steady = len(times_ms) < 2 or intervals_ms.max() <= _GAP_INTERVALS * np.median(intervals_ms)
        video = Video(
            path,
            ImageHeader((rows, columns, 1 if is_grey else 3)),
            _shown_frames(path, capture, len(times_ms)),
            capture.get(cv2.CAP_PROP_FPS),
            bool(steady),
            path.stat().st_mtime_ns,
        )
    weakref.finalize(video, _decoders.pop, (path, video.modified_ns), None)
    return video


def write_video(path: Path, images: Iterable[np.ndarray], frame_rate_hz: float) -> None:
    """Write 8-bit (row, column, channel) pictures of one size as an MP4 file, one at a time."""
    pictures = map(_encodable, images)
    first = next(pictures)
    with atomic_path(path) as partial:
        # FFmpeg chooses the container by the name's ending.
        named = partial.with_name(f"{partial.name}.mp4").absolute()
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        size_px = first.shape[1], first.shape[0]
        writer = cv2.VideoWriter(str(named), cv2.CAP_FFMPEG, codec, frame_rate_hz, size_px)
        try:
            if not writer.isOpened():
                raise InputError(
                    f"{path}: MPEG-4 cannot hold {size_px[0]}×{size_px[1]} pixels at "
                    f"{frame_rate_hz:g} frames a second. Export pictures instead."
                )
            for picture in chain([first], pictures):
                writer.write(picture)
            writer.release()
            # The writer reports no failure, such as a full disk, but then leaves no index.
            if not cv2.VideoCapture(str(named), cv2.CAP_FFMPEG).isOpened():
                raise OSError("the video could not be written whole")
            named.replace(partial)
        finally:
            writer.release()
            named.unlink(missing_ok=True)


def _encodable(image: np.ndarray) -> np.ndarray:
    """Return BGR with even sides, since the encoder would drop an odd row or column."""
    bgr = np.broadcast_to(image, (*image.shape[:2], 3))[..., ::-1]
    return np.pad(bgr, [(0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)], mode="edge")


def _capture(path: Path, *settings: int) -> cv2.VideoCapture:
    threads = [cv2.CAP_PROP_N_THREADS, _DECODER_THREADS]
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [*threads, *settings])
    if not capture.isOpened():
        raise ValueError("it holds no video that can be decoded")
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # Pixels stay on the sensor's grid.
    return capture


def _check_container(path: Path) -> None:
    """Refuse a file that is shorter than it says, which FFmpeg would play as far as it goes.

    This also keeps out playlists, which FFmpeg would follow to other files whatever their name.
    """
    size_bytes, end = path.stat().st_size, 0
    with path.open("rb") as file:
        start = file.read(256)
        if start.startswith(b"\x1a\x45\xdf\xa3"):
            at = start.index(b"\x18\x53\x80\x67") + 4  # Matroska's segment, and then its length
            width = 9 - start[at].bit_length()
            unknown = 2 ** (7 * width) - 1
            length = int.from_bytes(start[at : at + width], "big") & unknown
            end = 0 if length == unknown else at + width + length
        elif start.startswith(b"RIFF"):
            while (chunk := file.read(8) if file.seek(end) else start[:8]).startswith(b"RIFF"):
                end += 8 + struct.unpack("<4xI", chunk)[0] % (2**32 - 1)  # All ones is unknown.
        elif start[4:8] in _MP4_FIRST_BOXES:
            while end + 16 <= size_bytes:
                file.seek(end)
                length, name, long_length = struct.unpack(">I4sQ", file.read(16))
                length = long_length if length == 1 else length
                if length < 8 or not name.isalnum():  # to the end, or a maker's own trailer
                    break
                end += length
        else:
            raise ValueError("it is no MP4, QuickTime, AVI or Matroska file")
    if end > size_bytes:
        raise ValueError(f"it has {size_bytes:,} of its {end:,} bytes")


def _is_grey(path: Path, capture: cv2.VideoCapture) -> bool:
    tag = struct.pack("<I", int(capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) % 2**32)
    if tag not in (_GREY_8, _GREY_16, *_COLOUR_8):
        raise InputError(
            f"{path} has more than 8 bits a sample, or an unusual pixel format, and reading it "
            "would lose bits. Save its frames as 16-bit PNG or TIFF, as with: "
            "ffmpeg -i VIDEO CAMERA/%06d.png"
        )
    return tag in (_GREY_8, _GREY_16)


def _shown_frames(path: Path, capture: cv2.VideoCapture, packet_count: int) -> int:
    """A video that was trimmed without encoding it again holds packets that are never shown."""
    capture.set(cv2.CAP_PROP_POS_FRAMES, packet_count - 1)
    if capture.grab():
        return packet_count
    return sum(iter(_capture(path).grab, False))


class _Decoder:
    """Goes forwards by decoding, since FFmpeg seeks by time and may land on another frame.

    Going back, it recognises where it has landed by the times of the frames that it has passed.
    """

    def __init__(self, video: Video) -> None:
        self._video = video
        self._lock = threading.Lock()
        self._times_ms = array("d")
        self._recent: deque[tuple[int, np.ndarray]] = deque(maxlen=_RECENT_FRAMES)
        self._restart()

    def frame(self, number: int) -> np.ndarray:
        with self._lock:
            if (image := dict(self._recent).get(number)) is not None:
                return image
            if number < self._next:
                self._rewind(number)
            while self._next <= number:
                self._advance(keep=number - self._next < _RECENT_FRAMES)
            return self._recent[-1][1]

    def _restart(self) -> None:
        self._capture, self._next = _capture(self._video.path), 0
        self._capture.set(cv2.CAP_PROP_CONVERT_RGB, float(self._video.header.shape[2] == 3))

    def _advance(self, keep: bool) -> None:
        if not self._capture.grab():
            raise ValueError(f"frame {self._next} cannot be decoded")
        if self._next == len(self._times_ms):
            self._times_ms.append(self._capture.get(cv2.CAP_PROP_POS_MSEC))
        self._next += 1
        if keep:
            image = self._capture.retrieve()[1]
            if image is None or image.shape[:2] != self._video.header.shape[:2]:
                raise ValueError(f"frame {self._next - 1} is not of the video's size")
            self._recent.append((self._next - 1, image))

    def _rewind(self, number: int) -> None:
        if (earlier := number - _SEEK_MARGIN_FRAMES) > 0:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, self._times_ms[earlier])
            if self._capture.grab():
                landed_ms = self._capture.get(cv2.CAP_PROP_POS_MSEC)
                places = np.flatnonzero(np.equal(self._times_ms, landed_ms))
                if len(places) == 1 and places[0] < number:
                    self._next = int(places[0]) + 1
                    return
        self._restart()


def _decoder(video: Video) -> _Decoder:
    """Return this process's decoder of a video, so that each task goes on where the last ended."""
    with _opening:
        key = video.path, video.modified_ns
        # It gets a copy, since the decoder is closed when the listed video is no longer used.
        decoder = _decoders.pop(key, None) or _Decoder(replace(video))
        _decoders[key] = decoder
        for oldest in list(_decoders)[:-_OPEN_DECODERS]:
            _decoders.pop(oldest, None)
        return decoder

"""A series of time-of-flight frames: a recorded take, a file, or a folder of files."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from stenope.formats import swissranger
from stenope.formats.cameras import camera_files, read_cameras
from stenope.formats.depth_names import find_depth_files, is_text, stem
from stenope.formats.depth_stacks import Slice, list_slices
from stenope.formats.session import FrameRecord, Session, Take, is_session
from stenope.model.camera import Camera
from stenope.model.depth import DepthFrame
from stenope.model.errors import InputError
from stenope.model.names import spelt_as_in
from stenope.simulation.render import camera_rays

KINDS = ("radial", "z")
_METRES_PER_COUNT = 0.001
_LARGEST_16_BIT = 65535


@dataclass(frozen=True)
class DepthInput:
    """What a user says of depth files. Whatever is None is the recording's, or the usual.

    Attributes:
        amplitude: a file or folder with the amplitude of each frame.
        take, camera: which take of a session, and which camera of that or of ``intrinsics``.
        unit_m: metres per stored unit. Usually floats are metres and integers millimetres.
        invalid: a stored value that marks a hole. An integer type's largest always does.
        kind: one of ``KINDS``.
        wrap_m: the radial range at which the phase starts again.
        intrinsics: a camera file.
    """

    amplitude: Path | None = None
    take: str | None = None
    camera: str | None = None
    unit_m: float | None = None
    invalid: float | None = None
    kind: str | None = None
    wrap_m: float | None = None
    intrinsics: Path | None = None

    def __post_init__(self) -> None:
        for option, value in (("--unit-m", self.unit_m), ("--wrap-m", self.wrap_m)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{option} is {value}. Give a length above 0, in metres.")
        if self.kind not in (None, *KINDS):
            raise InputError(f"--depth-kind is '{self.kind}'. Give radial or z.")


@dataclass(frozen=True)
class Stored(ABC):
    """Where one frame is. Its name is that of its results: a stem, or ``<stem>/<frame>``."""

    name: str

    @property
    @abstractmethod
    def paths(self) -> list[Path]:
        """The files that it is read from."""

    @abstractmethod
    def read(self, given: DepthInput) -> DepthFrame:
        """Return the frame with all that its own files say."""


@dataclass(frozen=True)
class _Arrays(Stored):
    depth: Slice
    amplitude: Slice | None

    @property
    def paths(self) -> list[Path]:
        return [part.path for part in (self.depth, self.amplitude) if part]

    def read(self, given: DepthInput) -> DepthFrame:
        stored = self.depth.read()
        if stored.dtype.itemsize == 1 and given.unit_m is None:
            raise InputError(
                f"{self.depth.path} has 8 bits, too few for millimetres: it may be a preview. "
                "Give the 16-bit or float depth, or state the unit with --unit-m."
            )
        return DepthFrame(_metres(stored, given), self.amplitude.read() if self.amplitude else None)


@dataclass(frozen=True)
class _Text(Stored):
    path: Path

    @property
    def paths(self) -> list[Path]:
        return [self.path]

    def read(self, given: DepthInput) -> DepthFrame:
        z_m, amplitude, rays = swissranger.read_swissranger(self.path)
        return DepthFrame(_metres(z_m, given), amplitude, rays=rays)


@dataclass(frozen=True)
class _Recorded(Stored):
    folder: Path
    record: FrameRecord

    @property
    def paths(self) -> list[Path]:
        return [self.folder / self.record.file_name(part) for part in self.record.checksums]

    def read(self, given: DepthInput) -> DepthFrame:
        frame = Take(self.folder).read_tof(self.record)
        return DepthFrame(frame.range_m, frame.amplitude)


def _metres(stored: np.ndarray, given: DepthInput) -> np.ndarray:
    whole = stored.dtype.kind != "f"
    hole = stored == (np.iinfo(stored.dtype) if whole else np.finfo(stored.dtype)).max
    values = stored.astype(np.float64)
    # A 16-bit frame keeps its sentinel when it is saved in a wider type.
    if not (values[~hole & np.isfinite(values)] > _LARGEST_16_BIT).any():
        hole |= values == _LARGEST_16_BIT
    if given.invalid is not None:
        hole |= stored == given.invalid
    unit_m = given.unit_m or (_METRES_PER_COUNT if whole else 1.0)
    return np.where(hole, np.nan, values) * unit_m


@dataclass(frozen=True)
class DepthReader:
    """Reads frames, adding what holds for their whole series. Small enough to send to a worker."""

    given: DepthInput
    kind: str | None
    wrap_m: float | None = None
    camera: Camera | None = None

    def read(self, stored: Stored) -> DepthFrame:
        """Return a frame. One of z without rays has no use for a wrap distance, which is radial."""
        frame = stored.read(self.given)
        rays = frame.rays
        if self.camera:
            rays = _rays(self.camera, frame.depth_m.shape, self.kind == "radial")
        wrap_m = None if self.kind == "z" and rays is None else self.wrap_m
        return dataclasses.replace(frame, wrap_m=wrap_m, rays=rays)


@lru_cache(maxsize=1)
def _rays(camera: Camera, shape: tuple[int, int], radial: bool) -> np.ndarray:
    size_px = shape[::-1]
    if camera.size_px and tuple(camera.size_px) != size_px:
        raise InputError(
            f"The intrinsics are for pictures of {tuple(camera.size_px)} pixels, and the frames "
            f"have {size_px}. Give intrinsics for this size."
        )
    sideways = camera_rays(dataclasses.replace(camera, size_px=size_px), across=1)
    rays = np.dstack([sideways, np.ones(shape, np.float32)])
    return rays / np.linalg.norm(rays, axis=2, keepdims=True) if radial else rays


@dataclass(frozen=True)
class DepthSeries:
    """Frames in their order.

    Attributes:
        sources: the files or folders that hold them, the main one first.
        take: its name, for a session.
    """

    frames: Sequence[Stored]
    reader: DepthReader
    sources: Sequence[Path]
    take: str | None = None

    def files(self) -> list[Path]:
        """Return every file that decides what is read."""
        cameras = camera_files(path) if (path := self.reader.given.intrinsics) else ()
        paths = (path for frame in self.frames for path in frame.paths)
        return [*dict.fromkeys(paths), *(path.absolute() for path in cameras)]


def open_depth(
    path: Path, given: DepthInput, purposes: Sequence[str] = ("scene", "still")
) -> DepthSeries:
    """Find the frames at ``path``. Of a session, the latest take of one of the ``purposes``."""
    for one in (path, given.amplitude):
        if one and not one.exists():
            raise InputError(f"{one}: there is no such file or folder. Check the path.")
    if is_session(path):
        return _open_take(
            Session(path.absolute()).take(given.take, purposes, kinds=("tof",)), given
        )
    if given.take:
        raise InputError(f"{path} is no recorded session, so it has no takes. Leave out --take.")
    depths, amplitudes = find_depth_files(path.absolute(), given.amplitude)
    texts = [file for file in depths if is_text(file)]
    frames: list[Stored]
    if 0 < len(texts) < len(depths):
        raise InputError(f"{path} mixes SwissRanger files with others. Give a folder of one kind.")
    if texts:
        _refuse_overrides(texts[0], "z", {"--amplitude": given.amplitude}, given)
        frames = [_Text(stem(file), file) for file in texts]
    else:
        frames = [
            frame for pair in zip(depths, amplitudes, strict=True) for frame in _frames(*pair)
        ]
    name, count = Counter(frame.name.casefold() for frame in frames).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} holds {count} files called {name}. Keep one of them there.")
    kind = "z" if texts else given.kind
    reader = DepthReader(given, kind, given.wrap_m, _given_camera(given, kind))
    return DepthSeries(frames, reader, list(dict.fromkeys(p for f in frames for p in f.paths)))


def _open_take(take: Take, given: DepthInput) -> DepthSeries:
    name = _chosen(list(take.views), given.camera, take.folder)
    tof = take.views[name].device.tof
    if tof is None:
        raise InputError(f"{take.folder}: {name} is no time-of-flight camera. Choose another take.")
    kind = "radial" if tof.radial else "z"
    stated = {"--amplitude": given.amplitude, "--unit-m": given.unit_m, "--invalid": given.invalid}
    _refuse_overrides(take.folder, kind, stated, given)
    camera = _given_camera(given, kind)
    if camera is None and tof.intrinsics:
        fx, fy, cx, cy = tof.intrinsics
        camera = Camera(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]))
    frames = [
        _Recorded(f"{name}/{instant}", take.folder, records[name])
        for instant, records in take.instants.items()
        if name in records
    ]
    reader = DepthReader(given, kind, given.wrap_m or tof.wrap_m, camera)
    return DepthSeries(frames, reader, [take.folder], take.name)


def _refuse_overrides(
    path: Path, kind: str, options: Mapping[str, object], given: DepthInput
) -> None:
    if given.kind not in (None, kind):
        raise InputError(f"{path} holds {kind} depth, not {given.kind}. Leave out --depth-kind.")
    for option, value in options.items():
        if value is not None:
            raise InputError(f"{path} already holds what {option} gives. Leave that option out.")


def _chosen(names: Sequence[str], wanted: str | None, where: Path) -> str:
    if wanted and (name := spelt_as_in(names, wanted)) in names:
        return name
    if len(names) == 1 and wanted is None:
        return names[0]
    raise InputError(f"{where} holds the cameras: {', '.join(names)}. Choose one with --camera.")


def _given_camera(given: DepthInput, kind: str | None) -> Camera | None:
    if given.intrinsics is None:
        return None
    if kind is None:
        raise InputError(
            "Points depend on whether depth is along the ray or along the optical axis, and the "
            "files do not say. With --intrinsics, give --depth-kind radial or --depth-kind z."
        )
    cameras = read_cameras(given.intrinsics, lenses_only=True)
    wanted = given.camera if len(cameras) > 1 else None
    return cameras[_chosen(list(cameras), wanted, given.intrinsics)]


def _frames(depth: Path, amplitude: Path | None) -> list[Stored]:
    slices = list_slices(depth)
    partners: Sequence[Slice | None] = [None] * len(slices)
    if amplitude:
        partners = found = list_slices(amplitude)
        if (len(found), found[0].shape) != (len(slices), slices[0].shape):
            raise InputError(
                f"The shapes differ: {depth} holds {len(slices)} of {slices[0].shape}, and "
                f"{amplitude} holds {len(found)} of {found[0].shape}. Give the amplitude that was "
                "recorded with this depth."
            )
    return [
        _Arrays(depth.stem if one.index is None else f"{depth.stem}/{one.index:06d}", one, partner)
        for one, partner in zip(slices, partners, strict=True)
    ]

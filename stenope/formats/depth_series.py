"""A series of time-of-flight frames: a recorded take, a file, or a folder of files."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stenope.formats import swissranger
from stenope.formats.cameras import camera_files, read_cameras
from stenope.formats.depth_layouts import FRAMES_FIRST, LAYOUTS, POINTS
from stenope.formats.depth_names import find_depth_files, is_text, stem
from stenope.formats.depth_rays import camera_rays, check_centre, fitted_rays
from stenope.formats.depth_stacks import Slice, find_layout, list_slices
from stenope.formats.depth_values import decode_depth_file, usual_unit_m
from stenope.formats.files import check_exists
from stenope.formats.session import FrameRecord, Session, Take, is_session
from stenope.model.camera import Camera, camera_matrix
from stenope.model.depth import DepthFrame
from stenope.model.errors import InputError
from stenope.model.names import spelt_as_in

KINDS = ("radial", "z")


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
        layout: of an array with three axes, one of ``LAYOUTS``. Usually its shape and values tell.
    """

    amplitude: Path | None = None
    take: str | None = None
    camera: str | None = None
    unit_m: float | None = None
    invalid: float | None = None
    kind: str | None = None
    wrap_m: float | None = None
    intrinsics: Path | None = None
    layout: str | None = None

    def __post_init__(self) -> None:
        for option, value in (("`unit_m`", self.unit_m), ("`wrap_m`", self.wrap_m)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{option} is {value}. Give a length above 0, in metres.")
        if self.kind not in (None, *KINDS):
            raise InputError(f"`kind` is '{self.kind}'. Give radial or z.")
        if self.layout not in (None, *LAYOUTS):
            raise InputError(f"There is no layout '{self.layout}'. Give {', '.join(LAYOUTS)}.")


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

    def assumed_unit_m(self) -> float | None:
        """Return the unit that is assumed unless one is given; None if the files state theirs."""
        return None


@dataclass(frozen=True)
class _Arrays(Stored):
    """``sideways`` are the planes of x and y, if ``depth`` is the z of points."""

    depth: Slice
    amplitude: Slice | None
    sideways: tuple[Slice, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [part.path for part in (self.depth, self.amplitude) if part]

    def read(self, given: DepthInput) -> DepthFrame:
        stored = self.depth.read()
        if stored.dtype.itemsize == 1 and given.unit_m is None:
            raise InputError(
                f"{self.depth.path} has 8 bits, too few for millimetres: it may be a preview. "
                "Give the 16-bit or float depth, or state the unit with `unit_m`."
            )
        depth_m = decode_depth_file(stored, given.unit_m, given.invalid)
        frame = DepthFrame(depth_m, self.amplitude.read() if self.amplitude else None)
        if not self.sideways:
            return frame
        x, y = (part.read().astype(np.float64) for part in self.sideways)
        z = np.where(np.isfinite(frame.depth_m), stored.astype(np.float64), np.nan)
        return dataclasses.replace(frame, rays=fitted_rays(x, y, z))

    def assumed_unit_m(self) -> float:
        return usual_unit_m(self.depth.read().dtype)


@dataclass(frozen=True)
class _Text(Stored):
    path: Path

    @property
    def paths(self) -> list[Path]:
        return [self.path]

    def read(self, given: DepthInput) -> DepthFrame:
        z_m, amplitude, rays = swissranger.read_swissranger(self.path)
        return DepthFrame(decode_depth_file(z_m, given.unit_m, given.invalid), amplitude, rays=rays)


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
            if self.given.intrinsics:
                check_centre(self.camera, frame.depth_m.shape)
            rays = camera_rays(self.camera, frame.depth_m.shape, self.kind == "radial")
        wrap_m = None if self.kind == "z" and rays is None else self.wrap_m
        return dataclasses.replace(frame, wrap_m=wrap_m, rays=rays)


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
    check_exists(path, given.amplitude)
    if is_session(path):
        return _open_take(
            Session(path.absolute()).take(given.take, purposes, kinds=("tof",)), given
        )
    if given.take:
        raise InputError(f"{path} is no recorded session, so it has no takes. Leave out `take`.")
    depths, amplitudes = find_depth_files(path.absolute(), given.amplitude)
    texts = [file for file in depths if is_text(file)]
    frames: list[Stored]
    if 0 < len(texts) < len(depths):
        raise InputError(f"{path} mixes SwissRanger files with others. Give a folder of one kind.")
    if texts:
        _refuse_overrides(texts[0], "z", {"`amplitude`": given.amplitude}, given)
        frames = [_Text(stem(file), file) for file in texts]
    else:
        pairs = zip(depths, amplitudes, strict=True)
        frames = [frame for pair in pairs for frame in _frames(*pair, given.layout)]
    of_points = {isinstance(frame, _Arrays) and bool(frame.sideways) for frame in frames}
    if len(of_points) > 1:
        raise InputError(f"{path} mixes points with depth frames. Give a folder of one kind.")
    if any(of_points):
        _refuse_overrides(path, "z", {}, given)
    name, count = Counter(frame.name.casefold() for frame in frames).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} holds {count} files called {name}. Keep one of them there.")
    kind = "z" if texts or any(of_points) else given.kind
    reader = DepthReader(given, kind, given.wrap_m, _given_camera(given, kind))
    return DepthSeries(frames, reader, list(dict.fromkeys(p for f in frames for p in f.paths)))


def _open_take(take: Take, given: DepthInput) -> DepthSeries:
    name = _chosen(list(take.views), given.camera, take.folder)
    tof = take.views[name].device.tof
    if tof is None:
        raise InputError(f"{take.folder}: {name} is no time-of-flight camera. Choose another take.")
    kind = "radial" if tof.radial else "z"
    stated = {"`amplitude`": given.amplitude, "`unit_m`": given.unit_m, "`invalid`": given.invalid}
    _refuse_overrides(take.folder, kind, stated, given)
    camera = _given_camera(given, kind)
    if camera is None and tof.intrinsics:
        camera = Camera(camera_matrix(*tof.intrinsics))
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
        raise InputError(f"{path} holds {kind} depth, not {given.kind}. Leave out `kind`.")
    for option, value in options.items():
        if value is not None:
            raise InputError(f"{path} already holds what {option} gives. Leave that option out.")


def _chosen(names: Sequence[str], wanted: str | None, where: Path) -> str:
    if wanted and (name := spelt_as_in(names, wanted)) in names:
        return name
    if len(names) == 1 and wanted is None:
        return names[0]
    raise InputError(f"{where} holds the cameras: {', '.join(names)}. Choose one with `camera`.")


def _given_camera(given: DepthInput, kind: str | None) -> Camera | None:
    if given.intrinsics is None:
        return None
    if kind is None:
        raise InputError(
            "Points depend on whether depth is along the ray or along the optical axis, and the "
            "files do not say. With `intrinsics`, give `kind` radial or `kind` z."
        )
    cameras = read_cameras(given.intrinsics, lenses_only=True)
    wanted = given.camera if len(cameras) > 1 else None
    return cameras[_chosen(list(cameras), wanted, given.intrinsics)]


def _frames(depth: Path, amplitude: Path | None, stated_layout: str | None) -> list[Stored]:
    layout = find_layout(depth, stated_layout)
    slices = list_slices(depth, layout)
    if layout == POINTS:
        x, y, z, *fourth = slices
        partner = _amplitudes(depth, [z], amplitude, FRAMES_FIRST)[0] or next(iter(fourth), None)
        return [_Arrays(depth.stem, z, partner, (x, y))]
    return [
        _Arrays(depth.stem if one.index is None else f"{depth.stem}/{one.index:06d}", one, partner)
        for one, partner in zip(slices, _amplitudes(depth, slices, amplitude, layout), strict=True)
    ]


def _amplitudes(
    depth: Path, slices: Sequence[Slice], amplitude: Path | None, layout: str
) -> Sequence[Slice | None]:
    if amplitude is None:
        return [None] * len(slices)
    found = list_slices(amplitude, layout)
    if (len(found), found[0].shape) != (len(slices), slices[0].shape):
        raise InputError(
            f"The shapes differ: {depth} holds {len(slices)} of {slices[0].shape}, and "
            f"{amplitude} holds {len(found)} of {found[0].shape}. Give the amplitude that was "
            "recorded with this depth."
        )
    return found

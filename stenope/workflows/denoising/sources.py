"""From footage, options and calibrations to views that the denoiser can take."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from stenope.denoise.temporal.runs import LATER_FRAMES, choose_surveyed, cut_runs
from stenope.denoise.tiles import Box
from stenope.formats.footage import Footage, Hints, StoredFrame, open_footage
from stenope.formats.images import JPEG_SUFFIXES, ImageHeader
from stenope.formats.session import recorded_damage
from stenope.formats.video import VideoFrame
from stenope.formats.view_names import grid_positions, spell_a_grid
from stenope.jit.compiled import thread_map
from stenope.model.camera import Camera
from stenope.model.errors import InputError, SettingError
from stenope.model.noise import NoiseModel, per_channel
from stenope.model.views import View, shifted_pattern
from stenope.model.wording import listed
from stenope.workflows.calibrations import Calibrations, choose_calibrations
from stenope.workflows.denoising.settings import DenoiseSettings
from stenope.workflows.noise_choice import Correction
from stenope.workflows.selection import select

MAX_VIEWS = 1024


@dataclass(frozen=True, eq=False)
class Source:
    """All that is known of one view before its pictures are looked at."""

    name: str
    header: ImageHeader
    noise: NoiseModel | None
    camera: Camera | None
    grid_position: tuple[float, float] | None
    correction: Correction | None

    @property
    def size_px(self) -> tuple[int, int]:
        """(width, height)."""
        return self.header.shape[1], self.header.shape[0]

    def read(self, frame: StoredFrame, window: Box | None = None, verify: bool = True) -> View:
        """Return a frame or a part of it, with its fixed pattern taken out."""
        if window == Box(0, 0, *self.size_px):
            window = None
        origin_px = (window.left, window.top) if window else (0, 0)
        image, weights = frame.read(window.slices if window else None, verify), None
        if window is None and image.shape != self.header.shape:
            raise _changed_shape(frame, image.shape, self)
        if self.correction is not None:
            image, weights = self.correction(image, origin_px)
        bayer = shifted_pattern(self.header.bayer, *origin_px)
        return View(self.name, image, self.noise, self.camera, self.grid_position, weights, bayer)


@dataclass(frozen=True, eq=False)
class Run:
    """Consecutive instants that are read together, as ``cut_runs`` gives them.

    Attributes:
        instants: each one's name, and its frames by the index of their source.
        owned: the places of those that this run can give results for.
        wanted: those of them that were chosen.
    """

    instants: Sequence[tuple[str, Mapping[int, StoredFrame]]]
    owned: range
    wanted: Sequence[int]

    @property
    def chosen(self) -> dict[str, Mapping[int, StoredFrame]]:
        """The instants that get results."""
        return dict(self.instants[at] for at in self.wanted)


@dataclass(frozen=True, eq=False)
class DenoiseInputs:
    """The chosen views and instants of a job, checked.

    Attributes:
        runs: those that hold a chosen instant. They are cut from the whole take.
        typical: a frame for each source, from an early instant with the most views. It does not
            depend on the choice of instants, and so no instant's result does.
        later: for each source, a few frames after that one, if other instants help.
        surveyed: that instant's name, if it has every view.
        black_level, white_level: what the options or all of the files say, if anything.
    """

    footage: Footage
    sources: Sequence[Source]
    runs: Sequence[Run]
    typical: Sequence[StoredFrame]
    later: Sequence[Sequence[StoredFrame]]
    surveyed: str | None
    calibrations: Calibrations
    black_level: float | None
    white_level: float | None

    @cached_property
    def instants(self) -> dict[str, Mapping[int, StoredFrame]]:
        """Each chosen instant's frames, by the index of their source."""
        return {name: frames for run in self.runs for name, frames in run.chosen.items()}

    def warnings(self) -> Iterator[str]:
        """Yield what is amiss with the files, though they can be used."""
        paths = [frame.path for frame in self.typical]
        if lossy := [path.name for path in paths if path.suffix.lower() in JPEG_SUFFIXES]:
            yield (
                f"JPEG compression has altered the noise of {len(lossy)} views, such as "
                f"{lossy[0]}. Raw, TIFF or PNG files give cleaner results."
            )
        if partial := [name for name, frames in self.instants.items() if len(frames) < len(paths)]:
            yield (
                f"{len(partial)} of {len(self.instants)} instants lack some views (the first is "
                f"{partial[0]}). Each is denoised from those that it has."
            )
        if spell_a_grid(instants := list(self.footage.instants)):
            yield (
                f"Each folder in {self.footage.folder} was taken for a camera, but its files are "
                f"named as a grid of views ({instants[0]}). If they are, denoise each folder alone."
            )

    def description(self) -> dict[str, Any]:
        """Return what a result records of its input."""
        footage = self.footage
        return {
            "folder": footage.folder.absolute(),
            "take": footage.take and footage.take.name,
            "views": [source.name for source in self.sources],
            "instants": [name for name in self.instants if name],
            "sample_type": self.typical[0].read(np.s_[:1, :1], verify=False).dtype.name,
            "frame_rate_hz": footage.frame_rate_hz,
        }

    def placing(self) -> list[Any]:
        """Return what the result depends on beside the files and the settings."""
        sources = [
            (one.name, one.header, one.noise, one.camera, one.grid_position) for one in self.sources
        ]
        # A table of times decides which of a video's frames belongs to which instant.
        numbers = [frame.number for frame in _frames(self.runs) if isinstance(frame, VideoFrame)]
        return [*sources, numbers]

    def read_typical(self) -> list[View]:
        """Return the views that the take is surveyed on."""
        pairs = zip(self.sources, self.typical, strict=True)
        return thread_map(lambda pair: pair[0].read(pair[1]), pairs)

    def read_later(self, index: int) -> list[View]:
        """Return the frames that a source's camera took after its typical one."""
        return [self.sources[index].read(frame) for frame in self.later[index]]

    def files(self) -> list[Path]:
        """Return every file that the result depends on."""
        paths = (frame.path for frame in (*self.typical, *chain(*self.later), *_frames(self.runs)))
        return list(dict.fromkeys([*paths, *(path.absolute() for path in self.calibrations.files)]))


def read_views(path: Path | str, settings: DenoiseSettings | None = None) -> list[View]:
    """Return one instant of a folder or session, with its calibrations applied.

    It is the first of the instants that ``settings`` chooses.
    """
    material = gather(Path(path), settings or DenoiseSettings())
    frames = next(iter(material.instants.values()))
    return thread_map(lambda index: material.sources[index].read(frames[index]), frames)


def gather(path: Path, settings: DenoiseSettings) -> DenoiseInputs:
    """Find and check a job's frames and calibrations, reading no more than their headers."""
    footage = open_footage(path, settings.take, hints=Hints(settings.pages, settings.raw))
    if len(footage.views) == 1 and spell_a_grid(list(footage.instants)):
        raise InputError(
            f"{footage.folder / footage.views[0]} holds a grid of views, by their names. Give that "
            "folder itself. If they are one camera's frames, give each a single running number."
        )
    names = select(footage.views, settings.views, what="view")
    if len(layers := {footage.layers.get(name, "") for name in names}) > 1:
        raise SettingError(
            f"{footage.folder} has the channels or focal planes {listed(sorted(layers))}, which "
            f"are denoised one at a time. Choose one's views, as with '*_{max(layers)}'.",
            "views",
        )
    if len(names) > MAX_VIEWS:
        raise InputError(
            f"{footage.folder} holds {len(names)} views, past the limit of {MAX_VIEWS}. "
            "Choose some with `views`. One camera's frames over time belong in a folder of its own."
        )
    runs = _chosen_runs(footage, names, settings.instants, settings.options.reach)
    fullest = _surveyed_instant(footage, names)
    typical = [footage.instants[fullest].get(name) or footage.frames_of(name)[0] for name in names]
    later = [
        frames[frames.index(frame) + 1 :][: LATER_FRAMES * bool(settings.options.reach)]
        for frames, frame in zip(map(footage.frames_of, names), typical, strict=True)
    ]
    headers = [_header(footage, *pair, settings) for pair in zip(names, typical, strict=True)]
    _check_channels(typical, headers)
    calibrations = choose_calibrations(
        {name: header.shape for name, header in zip(names, headers, strict=True)},
        take=footage.take,
        noise_path=settings.noise or _stored(footage, "noise", settings),
        cameras_path=settings.cameras or _stored(footage, "cameras", settings),
        all_views=footage.views,
        use_noise=not settings.states_noise,
        read_view=lambda name: typical[names.index(name)].read(),
    )
    cameras = calibrations.cameras
    _check_placed(list(cameras.values()), settings.cameras)
    layer = footage.layers.get(names[0])
    positions = {} if cameras else _grid_positions(footage, settings.grid, layer)
    sources = [
        Source(
            name,
            header,
            _noise(name, header, calibrations.noise.get(name), settings),
            cameras.get(name),
            positions.get(name),
            calibrations.corrections.get(name),
        )
        for name, header in zip(names, headers, strict=True)
    ]
    _check_frames(sources, typical, dict(instant for run in runs for instant in run.instants))
    black_level = _shared([header.black_level for header in headers])
    white_level = _shared([header.white_level for header in headers])
    surveyed = fullest if footage.instants[fullest].keys() >= set(names) else None
    return DenoiseInputs(
        footage,
        sources,
        runs,
        typical,
        later,
        surveyed,
        calibrations,
        black_level,
        white_level,
    )


def _stored(footage: Footage, kind: str, settings: DenoiseSettings) -> Path | None:
    """Return a session's own calibration, unless an option stands in for it."""
    stated = settings.states_noise if kind == "noise" else settings.grid is not None
    wanted = not stated and kind not in settings.ignored_calibrations
    return footage.session.calibration(kind) if footage.session and wanted else None


def _chosen_runs(
    footage: Footage, names: Sequence[str], choice: str | None, reach: int
) -> list[Run]:
    chosen = set(select(list(footage.instants), choice, what="instant"))
    take = (
        (instant, present)
        for instant, frames in footage.instants.items()
        if (present := {index: frames[name] for index, name in enumerate(names) if name in frames})
    )
    runs = [
        Run(instants, owned, wanted)
        for instants, owned in cut_runs(take, reach)
        if (wanted := [at for at in owned if instants[at][0] in chosen])
    ]
    if not runs:
        raise InputError(
            f"{footage.folder} has no frame of those views at those instants. Choose others."
        )
    return runs


def _surveyed_instant(footage: Footage, names: Sequence[str]) -> str:
    present = {instant: frames.keys() & names for instant, frames in footage.instants.items()}
    most = max(map(len, present.values()))

    def glimpses(instant: str) -> list[np.ndarray]:
        frames = (footage.instants[instant][name] for name in present[instant])
        return thread_map(lambda frame: frame.read(np.s_[::3, ::3], verify=False), frames)

    return choose_surveyed([name for name in present if len(present[name]) == most], glimpses)


def _frames(runs: Sequence[Run]) -> Iterator[StoredFrame]:
    return (frame for run in runs for _, frames in run.instants for frame in frames.values())


def _header(
    footage: Footage, view: str, frame: StoredFrame, settings: DenoiseSettings
) -> ImageHeader:
    """Return a view's header, with what its session and the options add."""
    header = frame.header()
    if footage.take is not None:
        device = footage.take.views[view].device
        black_level = None if device.black_level is None else (device.black_level,)
        header = replace(
            header, bayer=device.bayer, black_level=black_level, white_level=device.white_level
        )
    if settings.bayer is not None:
        if header.shape[2] != 1:
            raise InputError(f"{frame} is RGB, and a mosaic has one channel. Leave `bayer` out.")
        if header.bayer not in (None, settings.bayer):
            raise InputError(
                f"{frame} was recorded as {header.bayer}, not {settings.bayer}. Leave `bayer` out."
            )
        header = replace(header, bayer=settings.bayer)
    if settings.black_level is not None:
        header = replace(header, black_level=(settings.black_level,))
    if settings.white_level is not None:
        header = replace(header, white_level=settings.white_level)
    return header


def _check_channels(frames: Sequence[StoredFrame], headers: Sequence[ImageHeader]) -> None:
    kinds = ["in colour" if header.shape[2] == 3 or header.bayer else "grey" for header in headers]
    usual, count = Counter(kinds).most_common(1)[0]
    for frame, kind, header in zip(frames, kinds, headers, strict=True):
        if kind != usual:
            raise InputError(
                f"{frame} is {kind}, with {header.shape[2]} channel(s), and {count} of the "
                f"{len(kinds)} views are {usual}. Convert it, or move it out of the folder."
            )


def _check_frames(
    sources: Sequence[Source],
    typical: Sequence[StoredFrame],
    instants: Mapping[str, Mapping[int, StoredFrame]],
) -> None:
    """Meet a bad frame now, and not hours into the run. A raw file has no header to skim."""
    for frames in instants.values():
        for index, frame in frames.items():
            if frame != typical[index] and frame.has_header:
                shape = frame.checked_shape()
                if shape != sources[index].header.shape:
                    raise _changed_shape(frame, shape, sources[index])


def _changed_shape(frame: StoredFrame, shape: tuple[int, ...], source: Source) -> InputError:
    def spell(shape: tuple[int, ...]) -> str:
        return f"{shape[1]}×{shape[0]} with {shape[2]} channel(s)"

    return recorded_damage(frame.path, "has changed since it was recorded") or InputError(
        f"{frame} is {spell(shape)}, and other frames of {source.name} are "
        f"{spell(source.header.shape)}. Move it out of the folder."
    )


def _check_placed(cameras: Sequence[Camera], path: Path | None) -> None:
    if len(cameras) > 1 and all((camera.cam_from_world == np.eye(4)).all() for camera in cameras):
        raise InputError(
            f"{path} gives the cameras no poses: all stand at the origin. Give a file with their "
            "rotations and translations, or make one with 'stenope calibrate poses --intrinsics'."
        )


def _grid_positions(
    footage: Footage, grid: tuple[int, int] | None, layer: str | None
) -> Mapping[str, tuple[float, float] | None]:
    if footage.take is not None and grid is None:
        recorded = {name: view.grid_position for name, view in footage.take.views.items()}
        if None not in recorded.values():
            return recorded
    views = [view for view in footage.views if footage.layers.get(view) == layer]
    try:
        return dict(zip(views, grid_positions(views, grid), strict=True))
    except InputError as error:
        raise InputError(f"{footage.folder}: {error}") from error


def _noise(
    view: str, header: ImageHeader, profile: NoiseModel | None, settings: DenoiseSettings
) -> NoiseModel | None:
    if settings.states_noise:
        black_level = per_channel(header.black_level or 0.0)
        tau2, kappa = settings.tau2 or 0.0, settings.kappa or 0.0
        return NoiseModel(tau2, kappa, black_level, white_level=header.white_level)
    if profile is None:
        return None
    if settings.white_level is not None:
        profile = replace(profile, white_level=settings.white_level)
    if settings.black_level is None:
        return profile
    # The profile's line stays where it was measured; only the point called black moves along it.
    shift = np.subtract(settings.black_level, profile.black_level)
    tau2_there = np.add(profile.tau2, np.multiply(profile.kappa, shift))
    if np.min(tau2_there) < 0:
        raise InputError(
            f"The noise profile of {view} gives a negative variance at `black_level` "
            f"{settings.black_level:g}. Check the level, or leave it out."
        )
    return replace(profile, tau2=per_channel(tau2_there), black_level=settings.black_level)


def _shared(levels: Sequence[Any]) -> float | None:
    """Return the one level of all views and colours, give or take a count or two."""
    if None in levels:
        return None
    values = np.hstack(levels)
    return float(values.mean()) if np.ptp(values) <= 2 else None

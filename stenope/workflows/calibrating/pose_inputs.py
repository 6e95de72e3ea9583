"""The views to be placed, and their pictures, from folders or a session."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from stenope.calibration.poses import pictures
from stenope.calibration.poses.solution import Station
from stenope.formats.footage import FLAT_INSTANT, Footage, Hints, StoredFrame, open_footage
from stenope.formats.pose_files import read_poses
from stenope.formats.session import DeviceRecord, Session, Take, is_session
from stenope.formats.stacks import StackFrame
from stenope.formats.video import VideoFrame
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.poses import Device
from stenope.model.wording import listed

LEAST_SIDE_PX = 48

_MOST_AVERAGED = 16
_MOST_VIDEO_INSTANTS = 150
_CAMERA_AND_NUMBER = re.compile(r"(left|right|l|r|cam(?:era)?_?\w(?=[_-]))[_-]?([0-9]+)", re.I)

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PoseInputs:
    """What there is to calibrate from.

    Attributes:
        frames: by (view, instant).
        board: the one that a take says it shows.
        hand_held: whether one camera's pictures of a board each become a view.
        still: whether a view's frames show one scene, and so may be averaged.
    """

    stations: list[Station]
    frames: dict[tuple[str, str], StoredFrame]
    session: Session | None = None
    takes: list[str] = field(default_factory=list)
    devices: dict[str, Device] = field(default_factory=dict)
    board: str | None = None
    hand_held: bool = False
    still: bool = False

    def read(self, view: str, instant: str) -> np.ndarray:
        """Return one picture, if it is of its view's size."""
        frame = self.frames[view, instant]
        image = frame.read()
        width, height = next(one.size_px for one in self.stations if one.name == view)
        if image.shape[:2] != (height, width):
            raise InputError(
                f"{frame} is {image.shape[1]}×{image.shape[0]} pixels, and the other pictures "
                f"of {view} are {width}×{height}. Give each camera and size a folder of its own."
            )
        return image

    def read_grey(self, view: str) -> np.ndarray:
        """Return a view's picture of the scene, for finding features in."""
        views_at = Counter(instant for _, instant in self.frames)
        own = (instant for name, instant in self.frames if name == view)
        # All views start from the instant that most of them caught, in case the scene moves.
        instants = sorted(own, key=lambda instant: (-views_at[instant], instant))[:_MOST_AVERAGED]
        return pictures.averaged_grey((self.read(view, one) for one in instants), self.still)


def gather_views(
    source: Path, take: str | None, with_board: bool, raw: str | None = None
) -> PoseInputs:
    """List the views under ``source``. In a session, a board take goes before a scene."""
    hints = Hints(raw=raw, usual_pages="instants" if with_board else "views")
    footage = open_footage(source, take, ("board", "scene", "still"), hints)
    if footage.take:
        return _recorded(footage, all_passes=take is None and is_session(source))
    folder = source.resolve().name
    frames = {
        (view, instant): frame
        for instant in _used_instants(footage)
        for view, frame in footage.instants[instant].items()
    }
    if FLAT_INSTANT in footage.instants:
        pictures_by_stem = footage.instants[FLAT_INSTANT]
    elif len(footage.views) == 1 and not with_board:
        pictures_by_stem = {instant: frame for (_, instant), frame in frames.items()}
    else:
        return PoseInputs(_stations(frames), frames)
    if with_board:
        frames, hand_held = _as_sequences(folder, pictures_by_stem)
        return PoseInputs(_stations(frames), frames, hand_held=hand_held)
    frames = {(stem, FLAT_INSTANT): frame for stem, frame in pictures_by_stem.items()}
    stations = _stations(frames)
    # Pictures of one size are taken for one camera's.
    label = "{0} ({1}×{2})" if len({one.size_px for one in stations}) > 1 else "{0}"
    stations = [replace(one, device=label.format(folder, *one.size_px)) for one in stations]
    return PoseInputs(stations, frames)


def with_lenses(stations: Sequence[Station], path: Path) -> list[Station]:
    """Return the views with the lenses of a camera file: each one's own, or the file's only one."""
    poses = read_poses(path, [one.name for one in stations], lenses_only=True)
    known = poses.cameras | (poses.rail.cameras_at_zero if poses.rail else {})
    distinct = {_lens_key(camera): camera for camera in known.values()}
    named = any(one.name in known or one.device in known for one in stations)
    one_device = len({one.device for one in stations}) == 1
    only = next(iter(known.values())) if len(distinct) == 1 and (one_device or not named) else None
    lenses = {one.name: known.get(one.name) or known.get(one.device) or only for one in stations}
    if missing := [name for name, lens in lenses.items() if lens is None]:
        raise InputError(
            f"{path} has no lens for {listed(missing)}; it names {listed(known)}. "
            "Name each camera as its view or folder is named, or give a file with one lens."
        )
    given = [replace(one, lens=_checked(lenses[one.name], one, path)) for one in stations]
    shared = len({(one.device, _lens_key(one.lens)) for one in given if one.lens})
    if shared == len({one.device for one in given}):
        return given
    return [replace(one, device=one.name, reading_m=None) for one in given]


def _lens_key(camera: Camera) -> tuple[object, ...]:
    return camera.fisheye, *camera.intrinsics.ravel(), *np.trim_zeros(camera.distortion, "b")


def _checked(lens: Camera | None, station: Station, path: Path) -> Camera:
    assert lens is not None
    centre = lens.intrinsics[:2, 2]
    outside = np.any(np.abs(centre / station.size_px - 0.5) > 0.4)
    if tuple(lens.size_px) != station.size_px if lens.size_px else outside:
        raise InputError(
            f"{path}: the lens of {station.name} was calibrated at another picture size than its "
            "{}×{} pixels. Give intrinsics for this size.".format(*station.size_px)
        )
    return replace(lens, cam_from_world=np.eye(4), size_px=station.size_px)


def _used_instants(footage: Footage) -> list[str]:
    """Thin a long video or stack, whose frames are much alike. Single files were chosen by hand."""
    names = list(footage.instants)
    filmed = isinstance(next(iter(footage.instants[names[0]].values())), VideoFrame | StackFrame)
    step = -(-len(names) // _MOST_VIDEO_INSTANTS) if filmed else 1
    if step > 1:
        logger.info("Of the %d instants, one in %d is used.", len(names), step)
    return names[::step]


def _stations(frames: Mapping[tuple[str, str], StoredFrame]) -> list[Station]:
    first: dict[str, StoredFrame] = {}
    for (view, _), frame in frames.items():
        first.setdefault(view, frame)
    stations = []
    for view, frame in first.items():
        height, width, _ = frame.header().shape
        if min(height, width) < LEAST_SIDE_PX:
            raise InputError(
                f"{frame} is only {width}×{height} pixels. "
                f"Poses take pictures of at least {LEAST_SIDE_PX} pixels a side."
            )
        stations.append(Station(view, view, (width, height)))
    return stations


def _as_sequences(
    folder: str, frames: Mapping[str, StoredFrame]
) -> tuple[dict[tuple[str, str], StoredFrame], bool]:
    """A flat folder of a board is one camera's, unless its names go left01, right01 and so on."""
    named = {
        (found[1], found[2]): frame
        for stem, frame in frames.items()
        if (found := _CAMERA_AND_NUMBER.fullmatch(stem))
    }
    cameras = list(dict.fromkeys(camera for camera, _ in named))
    if len(named) == len(frames) and len(cameras) > 1:
        logger.info("By their names, the pictures are of the cameras %s.", listed(cameras))
        return named, False
    return {(folder, stem): frame for stem, frame in frames.items()}, True


def _recorded(footage: Footage, all_passes: bool) -> PoseInputs:
    session, take = footage.session, footage.take
    assert session is not None and take is not None
    passes, board = [footage], take.board
    if all_passes and take.kind == "rail" and take.purpose == "board":
        # The board must stand still while the carriage passes, so each of its poses is a take.
        others, board = _other_passes(session, take)
        for one in others:
            one.announce()
        passes += [open_footage(session.folder, one.name) for one in others]
    stations = [
        Station(name, view.device.name, view.device.region[2:], view.rail_position_m)
        for name, view in take.views.items()
    ]
    frames = {
        (name, f"{one.folder.name}/{instant}"): frame
        for one in passes
        for instant, views in one.instants.items()
        for name, frame in views.items()
        if name in take.views
    }
    return PoseInputs(
        stations,
        frames,
        session,
        [one.folder.name for one in passes],
        _devices(take.devices),
        (board or "") if take.purpose == "board" else None,
        still=take.kind == "rail" or take.purpose == "still",
    )


def _other_passes(session: Session, take: Take) -> tuple[list[Take], str | None]:
    """Return the rail's other takes of one board, and that board if any of them names it."""
    others = [
        one
        for one in reversed(session.usable_takes(("board",), ("rail",), check_newest=False))
        if (one.purpose, one.record.stops_m) == ("board", take.record.stops_m)
        and one.name != take.name
        and one.instants
        and _devices(one.devices) == _devices(take.devices)
    ]
    board = next((one.board for one in (take, *reversed(others)) if one.board), None)
    if unlike := [one.name for one in others if one.board not in (None, board)]:
        logger.warning("Left out, as recorded of another board than %s: %s.", board, listed(unlike))
    return [one for one in others if one.name not in unlike], board


def _devices(records: Mapping[str, DeviceRecord]) -> dict[str, Device]:
    return {name: Device(one.serial, tuple(one.region)) for name, one in records.items()}

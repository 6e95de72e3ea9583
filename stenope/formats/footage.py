"""A job's frames by instant and view, from files, folders or a recorded session."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stenope.formats.folders import FLAT_INSTANT, Hints, list_contents
from stenope.formats.frames import StoredFrame
from stenope.formats.pairing import pair_frames
from stenope.formats.session import IMAGE, Session, Take, is_session
from stenope.model.errors import InputError, SettingError


@dataclass(frozen=True, eq=False)
class Footage:
    """The frames of a job.

    Attributes:
        folder: the one that holds them: the input, or a session's take.
        views: their names, in natural order or the rig's.
        instants: each one's frames by view. A view may be missing from some.
        layers: the channel or focal plane of each view that is one of several in a stack.
        frame_rate_hz: as the videos state it.
    """

    folder: Path
    views: Sequence[str]
    instants: Mapping[str, Mapping[str, StoredFrame]]
    session: Session | None = field(default=None, repr=False)
    take: Take | None = field(default=None, repr=False)
    layers: Mapping[str, str] = field(default_factory=dict)
    frame_rate_hz: float | None = None

    def frames_of(self, view: str) -> list[StoredFrame]:
        """Return one view's frames in order."""
        return [frames[view] for frames in self.instants.values() if view in frames]

    def inputs(self) -> list[Path]:
        """Return the folder and every frame's file: all that an output must keep clear of."""
        frames = (frame for frames in self.instants.values() for frame in frames.values())
        return [self.folder, *dict.fromkeys(frame.path for frame in frames)]


def result_name(view: str, instant: str) -> str:
    """Return the name of a frame's result within its folder of results."""
    return f"{view}.tiff" if instant == FLAT_INSTANT else f"{view}/{instant}.tiff"


def is_recorded(path: Path) -> bool:
    """Return whether a path is a recorded session, or one of its takes."""
    above = path.resolve().parent
    return is_session(path) or (above.name == "takes" and is_session(above.parent))


def open_footage(
    path: Path,
    take: str | None = None,
    purposes: Sequence[str] = ("scene", "still"),
    hints: Hints | None = None,
) -> Footage:
    """List and pair the frames of a session, or of anything that ``list_contents`` takes.

    ``take`` names a session's take; without it, ``purposes`` choose the latest that fits.
    """
    if is_session(path):
        return _recorded(Session(path), take, purposes)
    if take is not None and path.exists():
        message = f"{path} is not a recorded session, so it has no takes. Name none."
        raise SettingError(message, "take")
    if path.exists() and is_recorded(path):
        return _recorded(Session(path.resolve().parent.parent), path.resolve().name, purposes)
    contents = list_contents(path, hints or Hints())
    return Footage(
        contents.folder,
        list(contents.views),
        pair_frames(contents),
        layers=contents.layers,
        frame_rate_hz=max((one.frame_rate_hz for one in contents.videos.values()), default=None),
    )


def _recorded(session: Session, name: str | None, purposes: Sequence[str]) -> Footage:
    take = session.take(name, purposes, kinds=("array", "rail"))
    if take.kind == "tof":
        raise InputError(f"{take.folder} holds time-of-flight frames. Use 'stenope tof' for it.")
    if not take.instants:
        raise SettingError(f"{take.folder} holds no frames. Choose another take.", "take")
    instants = {
        instant: {
            view: StoredFrame(take.path(frame).absolute(), frame.checksums.get(IMAGE))
            for view, frame in frames.items()
        }
        for instant, frames in take.instants.items()
    }
    return Footage(take.folder, list(take.views), instants, session, take)

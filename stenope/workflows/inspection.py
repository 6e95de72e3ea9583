"""Verify a recorded session, and sum it up."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stenope.capture.tally import Tally
from stenope.formats.session import DamageError, Session, Status, Take
from stenope.formats.session.damage import repair_advice
from stenope.formats.session.layout import LOG_FILE, TAKES_FOLDER
from stenope.formats.session.records import Verification
from stenope.formats.session.writer import now
from stenope.model.progress import Progress, reporting, silent, with_spans
from stenope.workflows.status import SessionStatus, session_status
from stenope.workflows.status.takes import CUT_SHORT

# A kill can fall between a frame's file and its line, in each thread that writes them.
_MOST_UNLOGGED = 2


@dataclass(frozen=True)
class Damage:
    """A file that is not as it was recorded. ``file`` is its path inside the session."""

    file: str
    cause: str
    remedy: str

    @classmethod
    def of(cls, error: DamageError, session: Path) -> "Damage":
        inside = error.path.is_relative_to(session)
        file = error.path.relative_to(session) if inside else error.path
        return cls(file.as_posix(), error.cause, error.remedy)


@dataclass(frozen=True)
class TakeFindings:
    """One take. In its tally a damaged frame counts as missing.

    Attributes:
        damaged_frames: each counts once, whatever its parts. So does each fault of the log.
    """

    take: Take
    tally: Tally
    damage: list[Damage]
    damaged_frames: int

    @property
    def ending(self) -> str:
        return self.take.record.ending or CUT_SHORT


@dataclass(frozen=True)
class Inspection:
    """A session's takes, and the calibrations in use by kind.

    Attributes:
        other_damage: to ``session.yaml``, to calibrations, and to takes that do not open.
        set_aside: the names of the takes that were not checked for that reason.
        status: what the console shows of the same takes, and of the calibrations and results.
    """

    folder: Path
    takes: list[TakeFindings] = field(default_factory=list)
    calibrations: dict[str, Path] = field(default_factory=dict)
    other_damage: list[Damage] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)
    status: SessionStatus = field(default_factory=SessionStatus)

    @property
    def damage(self) -> list[Damage]:
        return [*self.other_damage, *(one for findings in self.takes for one in findings.damage)]

    def summary(self) -> dict[str, Any]:
        """Return what ``inspect --json`` prints."""
        statuses = {one.name: vars(one) for one in self.status.takes}
        return {
            "session": self.folder,
            "complete_sets": sum(findings.tally.complete_sets for findings in self.takes),
            "incomplete_sets": sum(findings.tally.incomplete_sets for findings in self.takes),
            "damaged_frames": sum(findings.damaged_frames for findings in self.takes),
            "damaged": self.damage,
            "calibrations": self.calibrations,
            "noise": self.status.noise,
            "poses": self.status.poses,
            "results": self.status.results,
            "set_aside": self.set_aside,
            "takes": [
                {
                    **statuses[findings.take.name],
                    "damaged_frames": findings.damaged_frames,
                    **findings.tally.summary(),
                }
                for findings in self.takes
            ],
        }


def inspect_session(
    folder: Path | str, take: str | None = None, progress: Progress = silent
) -> Inspection:
    """Check that a session has all its takes and calibrations, as recorded. Nothing is changed.

    With ``take``, only that one and the calibrations in use are checked.
    """
    folder = Path(folder)
    try:
        session = Session(folder)
    except DamageError as error:
        return Inspection(folder, other_damage=[Damage.of(error, folder)])
    listed = session.listed_takes() if take is None else [session.find(take)]
    checked = [one for one in listed if take is not None or not one.entry.set_aside]
    takes = [one.take for one in checked if one.take]
    findings = [_inspect_take(one, share) for one, share in with_spans(takes, progress)]
    errors = [one.damage for one in checked if one.damage]
    contents = session.contents()
    if contents.takes is None and not listed:
        errors += _lost_takes(folder, bool(contents.calibrations))
    for damage in session.calibration_damage(in_use_only=take is not None).values():
        errors += damage
    return Inspection(
        folder,
        findings,
        {kind: folder / name for kind, name in contents.calibrations.items()},
        [Damage.of(error, folder) for error in errors],
        [one.label for one in listed if one.entry.set_aside],
        _with_damage(session_status(session, checked), findings),
    )


def _with_damage(status: SessionStatus, findings: Sequence[TakeFindings]) -> SessionStatus:
    """A status reads no frame, and so may call a take good whose checksums have just failed."""
    damaged = {one.take.name for one in findings if one.damage}
    takes = [
        replace(one, verdict="unusable") if one.name in damaged else one for one in status.takes
    ]
    return replace(status, takes=takes)


def verify_session(
    session: Session, recording: str | None = None, progress: Progress = silent
) -> list[Damage]:
    """Compare the frames of each take in use with their checksums, and store the outcome with it.

    The take that is ``recording`` is passed over. Returns the damage to the calibrations, which
    have no such record.
    """
    takes = [take for take in session.takes() if take.name != recording]
    for take, share in with_spans(takes, progress):
        stamp = take.stamp()
        damaged_frames = _inspect_take(Take(take.folder), share).damaged_frames
        session.note(take.name, verification=Verification(now(), stamp, damaged_frames))
    errors = (error for found in session.calibration_damage().values() for error in found)
    return [Damage.of(error, session.folder) for error in errors]


def _lost_takes(session: Path, has_calibrations: bool) -> list[DamageError]:
    """A session with no list was begun for a take, and its calibrations were made from some."""
    takes = session / TAKES_FOLDER
    if takes.is_dir() and not has_calibrations:
        return []
    return [DamageError(takes, "is empty" if takes.is_dir() else "is gone", repair_advice(session))]


def _inspect_take(take: Take, progress: Progress) -> TakeFindings:
    inside, remedy = f"{TAKES_FOLDER}/{take.name}", repair_advice(take.folder.parent.parent)
    stored = take.stored_parts()  # Before the log is read, since the take may still be growing.
    log, tally = take.log, Tally(take.devices)
    unlogged = len(stored.keys() - {(frame.trigger, frame.device) for frame in log.frames})
    faults = log.faults or [f"has no line for {unlogged} frames"] * (unlogged > _MOST_UNLOGGED)
    damage = [Damage(f"{inside}/{LOG_FILE}", fault, remedy) for fault in faults]
    damaged_frames = len(damage)
    for frame in reporting(log.frames, progress, f"Checking {take.name}"):
        causes = {frame.file_name(part): take.damage(frame, part) for part in frame.checksums}
        found = [Damage(f"{inside}/{name}", why, remedy) for name, why in causes.items() if why]
        damage += found
        damaged_frames += bool(found)
        status = Status.MISSING if found else frame.status
        tally.count(frame.device, frame.trigger, status, frame.timestamp_ns)
    logged = max((frame.trigger + 1 for frame in log.frames), default=0)
    tally.close(triggers=take.record.triggers if take.finished else logged)
    return TakeFindings(take, tally, damage, damaged_frames)

"""Verify a recorded session, and sum it up."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stenope.capture.tally import Tally
from stenope.formats.session import Session, Status, Take
from stenope.formats.session.layout import LOG_FILE
from stenope.model.progress import Progress, silent, span

CUT_SHORT = "cut short"
"""The ending of a take whose process was killed, or that is still being recorded."""


@dataclass(frozen=True)
class Damage:
    """A file that is not as it was recorded. ``file`` is its path inside the session."""

    file: str
    cause: str


@dataclass(frozen=True)
class TakeFindings:
    """One take. In its tally a damaged frame counts as missing.

    Attributes:
        damaged_frames: each counts once, whatever its parts. So does each fault of the log.
        camera_faults: what went wrong at the rig. Frames lost to a kill or to damage did not.
    """

    take: Take
    tally: Tally
    damage: list[Damage]
    damaged_frames: int
    camera_faults: list[str]

    @property
    def ending(self) -> str:
        return self.take.record.ending or CUT_SHORT

    @property
    def views(self) -> int:
        """How many the log has a frame of."""
        return len({self.take.view_name(one) for one in self.take.log.frames if one.checksums})


@dataclass(frozen=True)
class Inspection:
    """A session's takes, and the calibrations in use by kind."""

    folder: Path
    takes: list[TakeFindings]
    calibrations: dict[str, Path]

    @property
    def damage(self) -> list[Damage]:
        return [damage for findings in self.takes for damage in findings.damage]

    def summary(self) -> dict[str, Any]:
        """Return what ``inspect --json`` prints."""
        return {
            "session": self.folder,
            "complete_sets": sum(findings.tally.complete_sets for findings in self.takes),
            "incomplete_sets": sum(findings.tally.incomplete_sets for findings in self.takes),
            "damaged_frames": sum(findings.damaged_frames for findings in self.takes),
            "damaged": self.damage,
            "calibrations": self.calibrations,
            "takes": [
                {
                    "name": findings.take.name,
                    "purpose": findings.take.purpose,
                    "kind": findings.take.kind,
                    "started": findings.take.record.started,
                    "ending": findings.ending,
                    "damaged_frames": findings.damaged_frames,
                    **findings.tally.summary(),
                }
                for findings in self.takes
            ],
        }


def inspect_session(
    folder: Path, take: str | None = None, progress: Progress = silent
) -> Inspection:
    """Check every frame of a session, or of one take, against its checksum. Nothing is changed."""
    session = Session(folder)
    takes = session.takes() if take is None else [session.take(take)]
    findings = [
        _inspect_take(one, span(progress, index / len(takes), (index + 1) / len(takes)))
        for index, one in enumerate(takes)
    ]
    return Inspection(folder, findings, session.calibrations())


def _inspect_take(take: Take, progress: Progress) -> TakeFindings:
    inside = f"{take.folder.parent.name}/{take.name}"
    log, tally = take.log, Tally(take.devices)
    damage = [Damage(f"{inside}/{LOG_FILE}", fault) for fault in log.faults]
    damaged_frames = len(damage)
    for index, frame in enumerate(log.frames):
        progress(f"Checking {take.name}", index / len(log.frames))
        causes = {frame.file_name(part): take.damage(frame, part) for part in frame.checksums}
        found = [Damage(f"{inside}/{name}", cause) for name, cause in causes.items() if cause]
        damage += found
        damaged_frames += bool(found)
        status = Status.MISSING if found else frame.status
        tally.count(frame.device, frame.trigger, status, frame.timestamp_ns)
    camera_faults = [] if damage else tally.faults()
    logged = max((frame.trigger + 1 for frame in log.frames), default=0)
    tally.close(triggers=take.record.triggers if take.finished else logged)
    return TakeFindings(take, tally, damage, damaged_frames, camera_faults)

"""Each take's verdict, and whether it was verified."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from stenope.capture.tally import Tally
from stenope.formats.session import Take
from stenope.formats.session.catalogue import Listed
from stenope.formats.session.choice import fault_of
from stenope.formats.session.damage import repair_advice
from stenope.formats.session.records import TakeEntry
from stenope.workflows.status.calibrations import CalibrationsInUse
from stenope.workflows.status.verdicts import picture_faults

CUT_SHORT = "cut short"
"""The ending of a take whose process was killed, or that is still being recorded."""


@dataclass(frozen=True)
class LostTake:
    """A take that is gone or does not open."""

    name: str
    purpose: str | None
    fault: str


@dataclass(frozen=True)
class TakeStatus:
    """One take.

    Attributes:
        exposure_us, gain_db: each value that some camera had.
        dropped: frames that the log has a line for, but no pixels.
        verdict: ``good``; ``doubtful`` if it has faults or misfits; or ``unusable``.
        faults: what is wrong with it, each with its remedy.
        misfits: for a scene, why a calibration now in use does not fit it, by kind.
        verification: ``verified``, ``damaged``, ``not verified`` or ``changed since verified``.
        verified_at: when its frames were last compared with their checksums, in ISO 8601.
    """

    name: str
    purpose: str
    kind: str
    board: str | None
    started: str
    ending: str
    set_aside: bool
    exposure_us: list[float]
    gain_db: list[float]
    views: int
    instants: int
    whole_sets: int
    planned_sets: int
    dropped: int
    verdict: str
    faults: list[str]
    misfits: dict[str, str]
    verification: str
    verified_at: str | None


def take_status(listed: Listed, calibrations: CalibrationsInUse) -> TakeStatus:
    """Return the status of a take that opens."""
    assert listed.take is not None
    return _status(listed.take.folder, listed.entry, listed.take.stamp(), calibrations)


@lru_cache(maxsize=1024)
def _status(
    folder: Path, entry: TakeEntry, stamp: str, calibrations: CalibrationsInUse
) -> TakeStatus:
    """The console asks again and again, and the answer holds for as long as the stamp does."""
    take = Take(folder)
    record, frames, tally = take.record, take.log.frames, Tally(take.devices)
    for frame in frames:
        tally.count(frame.device, frame.trigger, frame.status, None)
    kept = [frame for frame in frames if frame.checksums]
    verification, verified = _verification(entry, stamp), entry.verification
    faults = _ending_faults(take, tally)
    if unusable := fault_of(Listed(entry, take)):
        faults.append(unusable if take.evident_damage() else f"It cannot be used: {unusable}")
    elif verified and verification == "damaged":
        unusable = f"Frames that differ from their checksums: {verified.damaged_frames}."
        faults.append(f"{unusable} {repair_advice(folder.parent.parent)}")
    if entry.faults is not None:
        faults += entry.faults
    elif not unusable:
        faults += picture_faults(take)
    if tally.lost_frames and (rebuilt := sum(one.rebuilt and not one.checksums for one in frames)):
        faults.append(f"Frames that a repair could not recover: {rebuilt}.")
    elif entry.faults is None:
        faults += tally.faults()
    to_denoise = take.purpose == "scene" and take.kind != "tof" and not unusable
    misfits = calibrations.misfits(take) if to_denoise else {}
    return TakeStatus(
        name=take.name,
        purpose=take.purpose,
        kind=take.kind,
        board=take.board,
        started=record.started,
        ending=record.ending or CUT_SHORT,
        set_aside=entry.set_aside,
        exposure_us=sorted(
            {one.exposure_us for one in record.devices if one.exposure_us is not None}
        ),
        gain_db=sorted({one.gain_db for one in record.devices if one.gain_db is not None}),
        views=len({take.view_name(frame) for frame in kept}),
        instants=len({frame.repeat for frame in kept}),
        whole_sets=tally.complete_sets,
        planned_sets=record.triggers,
        dropped=tally.lost_frames,
        verdict="unusable" if unusable else "doubtful" if faults or misfits else "good",
        faults=faults,
        misfits=misfits,
        verification=verification,
        verified_at=verified.time if verified else None,
    )


def _ending_faults(take: Take, tally: Tally) -> list[str]:
    if take.finished:
        return []
    ending, _, cause = (take.record.ending or CUT_SHORT).partition(": ")
    how = "failed" if cause else f"was {ending}"
    return [f"It {how} after {tally.complete_sets} of {take.record.triggers} sets. {cause}".strip()]


def _verification(entry: TakeEntry, stamp: str) -> str:
    if entry.verification is None:
        return "not verified"
    if entry.verification.stamp != stamp:
        return "changed since verified"
    return "damaged" if entry.verification.damaged_frames else "verified"

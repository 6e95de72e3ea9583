"""``stenope repair`` and ``forget``: go on with what is left of a damaged session."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from stenope.formats.session import DamageError, Session, Take
from stenope.formats.session.calibrations import KINDS
from stenope.formats.session.catalogue import list_takes
from stenope.formats.session.layout import CALIBRATIONS_FOLDER, SESSION_FILE, TAKES_FOLDER
from stenope.formats.session.rebuilding import keep_copy, rebuild_log
from stenope.formats.session.writer import begin_session, recording_lock
from stenope.model.errors import InputError
from stenope.model.names import natural_key
from stenope.model.progress import Progress, silent, with_spans


@dataclass(frozen=True)
class Repair:
    """What a repair has changed, and the damage that only the user can decide on, in sentences."""

    changes: list[str]
    remaining: list[str]


def repair_session(folder: Path | str, progress: Progress = silent) -> Repair:
    """Make a session's records agree with what it holds. No frame is changed or removed.

    Logs are rebuilt from the frames that are whole, and damaged calibrations go out of use. A take
    that is gone stays missing until ``forget_take`` accepts that.
    """
    folder = Path(folder)
    try:
        Session(folder)
        has_record = True
    except DamageError:
        has_record = False
    with recording_lock(folder):
        changes = [] if has_record else list(_rebuild_record(folder))
        session = Session(folder)
        for take, share in with_spans(session.takes(), progress):
            changes += _rebuild(take, share)
        damaged = session.calibration_damage()
        if damaged or session.contents().takes is None:
            with session.editing() as contents:
                for name in damaged:
                    contents.drop_calibration(name)
        changes += [f"{name} is damaged, and the session now does without it." for name in damaged]
    lost = (one for one in session.listed_takes() if one.damage and not one.entry.set_aside)
    return Repair(changes, [str(one.damage) for one in lost])


def forget_take(folder: Path | str, name: str, undo: bool = False) -> str:
    """Accept that a take is gone, or set aside one that is still there; return what was done.

    A take that is set aside keeps its files and still opens by name. ``undo`` brings it back.
    """
    session = Session(folder)
    with session.editing() as contents:
        entry = session.find(name, by_purpose=False).entry
        is_there = bool(entry.name) and (session.folder / TAKES_FOLDER / str(entry.name)).is_dir()
        if undo and not is_there:
            raise InputError(f"The take {name} is gone from {session.folder}. Restore it first.")
        others = [one for one in contents.takes or () if one != entry]
        entries = [*others, replace(entry, set_aside=not undo)] if is_there else others
        contents.takes = [one.entry for one in list_takes(session.folder, entries)]
    if not is_there:
        return f"The session no longer expects the take {name}."
    return f"The take {name} is {'in use again' if undo else 'set aside. Its files stay'}."


def _rebuild_record(folder: Path) -> Iterator[str]:
    takes = list_takes(folder, None)
    keep_copy(folder / SESSION_FILE)
    begin_session(folder, next((one.take.record.rig for one in takes if one.take), {}))
    yield f"{SESSION_FILE} is rebuilt from the takes."
    with Session(folder).editing() as contents:
        contents.takes = [one.entry for one in takes]
        for kind in KINDS:
            paths = (folder / CALIBRATIONS_FOLDER).glob(f"{kind}-*/{kind}.yaml")
            if names := [path.relative_to(folder).as_posix() for path in paths]:
                contents.calibrations[kind] = max(names, key=natural_key)
    for kind, name in contents.calibrations.items():
        yield f"The newest calibration of {kind}, {name}, is in use."


def _rebuild(take: Take, progress: Progress) -> Iterator[str]:
    before = {(one.trigger, one.device) for one in take.log.frames if one.checksums}
    if (frames := rebuild_log(take, progress)) is not None:
        after = {(one.trigger, one.device) for one in frames if one.checksums}
        lost = sum(one.rebuilt and not one.checksums for one in frames)
        yield (
            f"The log of {take.name} is rebuilt. Whole frames: {len(after)}, of which "
            f"{len(after - before)} are recovered. Lost frames: {lost}."
        )

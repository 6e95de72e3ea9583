"""The takes that a session should have, set against the folders that it has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stenope.formats.session.damage import DamageError, forget_advice
from stenope.formats.session.layout import TAKES_FOLDER, is_take
from stenope.formats.session.records import TakeEntry, purpose_of
from stenope.formats.session.take import Take
from stenope.model.names import composed

# Beyond this a number is a typing slip, and no evidence of that many lost takes.
_MOST_TAKES = 10_000


@dataclass(frozen=True)
class Listed:
    """A take's entry, with either the take or the reason why it cannot be opened."""

    entry: TakeEntry
    take: Take | None = None
    damage: DamageError | None = None

    @property
    def label(self) -> str:
        """What users call it: its name, or else its number."""
        return self.entry.name or str(self.entry.number)

    @property
    def purpose(self) -> str | None:
        """As recorded, or else as its name suggests."""
        return self.entry.purpose or (self.entry.name and purpose_of(self.entry.name))


def list_takes(session: Path, entries: Sequence[TakeEntry] | None) -> list[Listed]:
    """Return every take that a session has or should have, the oldest first.

    Those of unknown age come last. A folder that is not among the ``entries`` is a take all the
    same. With None, for a session that has no list, gaps in the takes' numbers stand for lost ones.
    """
    named = {composed(entry.name): entry for entry in entries or () if entry.name}
    found = []
    for folder in sorted((session / TAKES_FOLDER).glob("[!.]*")):
        entry = named.pop(composed(folder.name), None) if folder.is_dir() else None
        if entry or _is_meant_as_take(folder):
            found.append(_opened(folder, replace(entry or TakeEntry(), name=folder.name)))
    numbers = {one.entry.number for one in found}
    # A folder that was renamed still holds the same take.
    present = {(one.entry.number, one.entry.started) for one in found if one.take}
    gone = [entry for entry in named.values() if (entry.number, entry.started) not in present]
    if entries is None:
        gone += _gaps(found)
    else:
        gone += [entry for entry in entries if not entry.name and entry.number not in numbers]
    found += [Listed(entry, damage=_absence(session, entry)) for entry in gone]
    return sorted(found, key=lambda one: (one.entry.number is None, one.entry.number))


def _is_meant_as_take(folder: Path) -> bool:
    """A folder without a record may be half a copy, unless it is a result or a file server's."""
    foreign = folder.name.startswith(("@", "__")) or (folder / "run.json").exists()
    return is_take(folder) or (folder.is_dir() and not foreign)


def _opened(folder: Path, entry: TakeEntry) -> Listed:
    try:
        take = Take(folder)
    except DamageError as damage:
        return Listed(entry, damage=damage)
    found = replace(TakeEntry.of(take.name, take.record), set_aside=entry.set_aside)
    # What was noted of another take under this name says nothing of this one.
    if (entry.number, entry.started) == (found.number, found.started):
        found = replace(found, faults=entry.faults, verification=entry.verification)
    return Listed(found, take)


def _gaps(found: Sequence[Listed]) -> list[TakeEntry]:
    numbers = {one.entry.number or 0 for one in found}
    highest = min(max(numbers, default=0), _MOST_TAKES)
    gaps = [number for number in range(1, highest) if number not in numbers]
    unnumbered = sum(one.entry.number is None for one in found)
    return [TakeEntry(number=number) for number in gaps[unnumbered:]]


def _absence(session: Path, entry: TakeEntry) -> DamageError:
    takes = session / TAKES_FOLDER
    if entry.name:
        return DamageError(takes / entry.name, "is gone", forget_advice(session, entry.name))
    cause = f"lacks the take with the number {entry.number}"
    return DamageError(takes, cause, forget_advice(session, str(entry.number)))

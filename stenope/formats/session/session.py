"""A session's folder: its takes, and its calibrations."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from stenope.formats.files import plain
from stenope.formats.session.calibrations import (
    KINDS,
    calibration_damage,
    copy_calibration,
    files_beside,
)
from stenope.formats.session.catalogue import Listed, list_takes
from stenope.formats.session.choice import checked_newest, fault_of, fitting, refusal
from stenope.formats.session.damage import DamageError, read_record, repair_advice
from stenope.formats.session.layout import CALIBRATIONS_FOLDER, SESSION_FILE, holds_recordings
from stenope.formats.session.records import PURPOSES, TakeEntry
from stenope.formats.session.take import Take
from stenope.formats.yaml_files import YamlFile, write_yaml
from stenope.model.errors import MALFORMED, InputError
from stenope.model.names import composed

_ALL_KINDS = ("array", "rail", "tof")
_EDIT_WAIT_S = 30

logger = logging.getLogger(__name__)


@dataclass
class Contents:
    """What ``session.yaml`` lists. Files are named from the session's folder.

    Attributes:
        takes: None for a session of release 0.1.0, which has no list.
        calibrations: the file in use, by kind.
        calibration_files: the checksum of each file of each calibration, in use or not.
    """

    takes: list[TakeEntry] | None
    calibrations: dict[str, str]
    calibration_files: dict[str, str]

    def drop_calibration(self, name: str) -> None:
        """Stop listing a calibration and using it."""
        for one in files_beside(name, self.calibration_files):
            del self.calibration_files[one]
        self.calibrations = {kind: one for kind, one in self.calibrations.items() if one != name}

    def calibration_names(self) -> list[str]:
        """Return the main file of every calibration."""
        mains = tuple(f"/{kind}.yaml" for kind in KINDS)
        stored = (name for name in self.calibration_files if name.endswith(mains))
        return list(dict.fromkeys([*self.calibrations.values(), *stored]))


class Session:
    """A recorded session. Each call reads the folder afresh, so it may be growing meanwhile."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = folder = Path(folder)
        if not holds_recordings(folder):
            other = "it is a file" if folder.exists() else "there is no such folder"
            cause = f"it has no {SESSION_FILE}" if folder.is_dir() else other
            raise InputError(
                f"{folder} is not a recorded session: {cause}. "
                "Give the folder that 'stenope capture' wrote."
            )
        self.contents()

    def document(self) -> YamlFile:
        """Return ``session.yaml``."""
        return read_record(self.folder / SESSION_FILE, repair_advice(self.folder))

    def contents(self) -> Contents:
        """Return what ``session.yaml`` lists."""
        document = self.document()
        try:
            takes = document.data.get("takes")
            in_use, checksums = (
                {str(key): str(value) for key, value in (document.data.get(name) or {}).items()}
                for name in ("calibrations", "calibration_files")
            )
            entries = None if takes is None else [TakeEntry.from_plain(one) for one in takes]
        except MALFORMED as error:
            cause = "is damaged: its list of takes or calibrations cannot be read"
            raise DamageError(document.path, cause, repair_advice(self.folder)) from error
        return Contents(entries, in_use, checksums)

    @contextmanager
    def editing(self) -> Iterator[Contents]:
        """Yield the contents to be changed, with every take listed, and store them afterwards."""
        from stenope.formats.locks import exclusive

        busy = f"Another run is changing {self.folder / SESSION_FILE}. Try again."
        with exclusive(self.folder / ".editing.lock", busy, _EDIT_WAIT_S):
            document, contents = self.document(), self.contents()
            contents.takes = [one.entry for one in list_takes(self.folder, contents.takes)]
            yield contents
            data = document.data | plain(contents)
            rig = data.pop("rig", {})  # It is long, so it stays last.
            write_yaml(document.path, data | {"rig": rig})

    def note(self, take: str, **findings: Any) -> None:
        """Store some fields of a take's entry."""
        with self.editing() as contents:
            contents.takes = [
                replace(entry, **findings) if entry.name == take else entry
                for entry in contents.takes or ()
            ]

    def listed_takes(self) -> list[Listed]:
        """Return every take that the session has or should have, the oldest first."""
        return list_takes(self.folder, self.contents().takes)

    def takes(self) -> list[Take]:
        """Return the takes that open and are not set aside, the oldest first."""
        return [one.take for one in self.listed_takes() if one.take and not one.entry.set_aside]

    def find(self, name: str, by_purpose: bool = True) -> Listed:
        """Return the take of that name, whatever its state. A purpose may stand for its newest."""
        takes = self.listed_takes()
        named = [one for one in takes if composed(one.label) == composed(name)]
        if found := named or (by_purpose and fitting(takes, name, _ALL_KINDS)):
            return found[0]
        names = ", ".join(one.label for one in takes) or "none"
        raise InputError(f"{self.folder} has no take called '{name}'. Its takes are: {names}.")

    def take(
        self,
        name: str | None = None,
        purposes: Sequence[str] = ("scene",),
        kinds: Sequence[str] = _ALL_KINDS,
    ) -> Take:
        """Return the take of that name, or else the newest that fits, and log which it is.

        ``purposes`` are in order of preference. A purpose may also stand for a name. If the newest
        take is damaged or has no complete set, that is an error: an older one is another scene.
        """
        takes = self.listed_takes()
        named = [one for one in takes if name and composed(one.label) == composed(name)]
        wanted = purposes if name is None else [name] if name in PURPOSES else []
        newest = [one for purpose in wanted for one in fitting(takes, purpose, kinds)]
        if named:
            if (take := named[0].take) is None:
                raise refusal(str(named[0].damage), takes)
        elif newest:
            take = checked_newest(newest[0], takes)
        else:
            lacking = f"fitting {' or '.join(wanted)} take" if wanted else f"take called '{name}'"
            raise refusal(f"{self.folder} has no {lacking}. Record one.", takes)
        take.announce()
        return take

    def usable_takes(
        self, purposes: Sequence[str], kinds: Sequence[str], check_newest: bool = True
    ) -> list[Take]:
        """Return the takes of some purposes for a job that reads several, the newest first.

        The newest of each purpose is checked as by ``take``. Others that cannot be used are left
        out with a warning.
        """
        takes, usable = self.listed_takes(), []
        for purpose in purposes:
            for age, one in enumerate(fitting(takes, purpose, kinds)):
                if check_newest and not age:
                    usable.append(checked_newest(one, takes))
                elif fault := fault_of(one):
                    logger.warning("The take %s is left out: %s", one.label, fault)
                elif one.take:
                    usable.append(one.take)
        return sorted(usable, key=lambda take: -take.record.number)

    def next_take_number(self) -> int:
        """Return the number that puts a new take after all others, lost ones included."""
        takes = self.listed_takes()
        return max([len(takes), *(one.entry.number or 0 for one in takes)]) + 1

    def calibrations(self) -> dict[str, Path]:
        """Return every calibration in use, by its kind."""
        paths = {kind: self.calibration(kind) for kind in KINDS}
        return {kind: path for kind, path in paths.items() if path}

    def calibration(self, kind: str, read_maps: bool = False) -> Path | None:
        """Return the ``noise`` or ``cameras`` file in use, if there is one. Damage is an error."""
        contents = self.contents()
        if (name := contents.calibrations.get(kind)) is None:
            return None
        checksums = contents.calibration_files
        for damage in calibration_damage(self.folder, name, checksums, read_maps):
            raise damage
        return self.folder / name

    def intact_calibration(self, kind: str) -> Path | None:
        """As ``calibration``, for one who is about to replace it: a damaged one counts as none."""
        try:
            return self.calibration(kind, read_maps=True)
        except DamageError as damage:
            logger.warning("%s %s, so that calibration is left out.", damage.path, damage.cause)
            return None

    def calibration_damage(self, in_use_only: bool = False) -> dict[str, list[DamageError]]:
        """Return what is wrong with the calibrations, by the main file of each damaged one."""
        contents = self.contents()
        names = contents.calibrations.values() if in_use_only else contents.calibration_names()
        checksums = contents.calibration_files
        found = {name: list(calibration_damage(self.folder, name, checksums)) for name in names}
        return {name: damage for name, damage in found.items() if damage}

    def add_calibration(self, kind: str, source: Path) -> Path:
        """Copy a calibration in, with the files that it names, and make it the one in use.

        Earlier ones stay in their folders. Returns the copy.
        """
        with self.editing() as contents:
            known = contents.calibration_names()
            names = (f"{CALIBRATIONS_FOLDER}/{kind}-{number}/{kind}.yaml" for number in count(1))
            name = next(
                one for one in names if one not in known and not (self.folder / one).parent.exists()
            )
            if (earlier := contents.calibrations.get(kind)) in self.calibration_damage(
                in_use_only=True
            ):
                contents.drop_calibration(earlier)
            contents.calibration_files |= copy_calibration(source, self.folder / name, self.folder)
            contents.calibrations[kind] = name
        return self.folder / name

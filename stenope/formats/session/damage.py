"""Damage to a session's files, and the remedies for it."""

import re
from pathlib import Path

from stenope.formats.session.layout import TAKES_FOLDER, is_take
from stenope.formats.session.records import FORMAT_VERSION
from stenope.formats.yaml_files import YamlFile, read_yaml
from stenope.model.errors import InputError


class DamageError(InputError):
    """A session's file that is not as it was stored. ``cause`` is in words that follow its name."""

    def __init__(self, path: Path, cause: str, remedy: str) -> None:
        super().__init__(path, cause, remedy)
        self.path, self.cause, self.remedy = path, cause, remedy

    def __str__(self) -> str:
        return f"{self.path} {self.cause}. {self.remedy}"


def command_line(*words: object) -> str:
    """Return a command for a message, in a form that can be pasted into a shell."""
    quoted = (
        word if re.fullmatch(r"[\w./:\\-]+", word) else f'"{word}"' for word in map(str, words)
    )
    return f"'stenope {' '.join(quoted)}'"


def repair_advice(session: Path) -> str:
    """Return the remedy for a damaged frame, log or ``session.yaml``."""
    return (
        "Restore it from a copy if you have one, "
        f"or go on with what is whole after {command_line('repair', session)}."
    )


def forget_advice(session: Path, take: str | int) -> str:
    """Return the remedy for a take that is gone."""
    return (
        "Restore it from a copy if you have one, "
        f"or do without the take after {command_line('forget', session, take)}."
    )


def record_advice(take: Path) -> str:
    """Return the remedy for a take whose ``take.yaml`` is lost."""
    return forget_advice(take.parent.parent, take.name)


def calibration_advice(session: Path) -> str:
    """Return the remedy for a damaged calibration."""
    return (
        "Restore it from a copy, calibrate again, "
        f"or do without it after {command_line('repair', session)}."
    )


def recorded_damage(path: Path, cause: str) -> DamageError | None:
    """Return the error for a recorded frame's file, or None for a file that is in no take."""
    take = path.absolute().parent.parent
    if take.parent.name != TAKES_FOLDER or not is_take(take):
        return None
    others = sorted(one.name for one in take.parent.glob("[!.]*") if one != take and is_take(one))
    choices = f" The session's other takes are: {', '.join(others)}." if others else ""
    return DamageError(path, cause, repair_advice(take.parent.parent) + choices)


def read_record(path: Path, remedy: str) -> YamlFile:
    """Read ``session.yaml`` or a ``take.yaml``. A later format is refused, but is no damage."""
    if not path.is_file():
        raise DamageError(path, "is gone", remedy)
    if not path.stat().st_size:
        raise DamageError(path, "is empty", remedy)
    try:
        document = read_yaml(path)
    except InputError as error:
        if isinstance(error.__cause__, OSError):
            raise
        fault = str(error).removeprefix(str(path)).lstrip(", ").partition(". ")[0]
        raise DamageError(path, f"is damaged ({fault})", remedy) from error
    document.check_version(FORMAT_VERSION)
    return document

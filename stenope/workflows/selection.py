"""Choosing some of a job's views or instants."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from stenope.model.errors import InputError
from stenope.model.names import composed, spelt_as_in

_SLICE = re.compile(r"(-?\d+)?:(-?\d+)?(?::(0*[1-9]\d*)?)?")


def select(names: Sequence[str], choice: str | None, *, what: str) -> list[str]:
    """Return the names that a comma-separated ``choice`` picks, in their own order.

    Each part is a name, a pattern such as ``cam0*``, a position counted from 0, or a range of
    positions as Python writes it: ``10:20`` ends before 20, and ``::5`` is every fifth.
    """
    if choice is None:
        return list(names)
    chosen: set[str] = set()
    for part in [part.strip() for part in choice.split(",") if part.strip()] or [choice]:
        _check_unambiguous(names, part, what)
        if not (picked := _pick(names, part)):
            raise InputError(
                f"'{part}' picks none of the {len(names)} {what}s, which run from {names[0]} to "
                f"{names[-1]}. Give names, patterns with *, or positions from 0 such as 3 or 0:10."
            )
        chosen.update(picked)
    return [name for name in names if name in chosen]


def _check_unambiguous(names: Sequence[str], part: str, what: str) -> None:
    """Where names count from 0001, the one at position 3 is not the one that is called 0003."""
    if part in names or not part.isdecimal():
        return
    position = int(part)
    for index, name in enumerate(names):
        if name.isdecimal() and int(name) == position != index:
            raise InputError(
                f"'{part}' may be the {what} called {name}, or a position counted from 0. "
                f"Give {name} for the name, or {position}:{position + 1} for the position."
            )


def _pick(names: Sequence[str], part: str) -> Sequence[str]:
    if (name := spelt_as_in(names, part)) in names:
        return [name]
    if part.isdecimal():
        return names[int(part) : int(part) + 1]
    if match := _SLICE.fullmatch(part):
        return names[slice(*(int(end) if end else None for end in match.groups()))]
    return [name for name in names if fnmatchcase(composed(name), composed(part))]

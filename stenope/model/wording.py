"""Lists in messages, kept short however many views a rig has."""

from collections.abc import Iterable

_MOST_NAMES = 6
_MOST_FAULTS = 30


def listed(names: Iterable[str]) -> str:
    """Return the first few distinct names, and how many more there are."""
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMES
    return ", ".join(distinct[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def itemised(heading: str, faults: Iterable[str], remedy: str) -> str:
    """Return a message with each distinct fault on a line of its own."""
    lines = list(dict.fromkeys(faults))
    if len(lines) > _MOST_FAULTS:
        lines[_MOST_FAULTS:] = [f"and {len(lines) - _MOST_FAULTS} more."]
    return "\n  ".join([heading, *lines]) + f"\n{remedy}"

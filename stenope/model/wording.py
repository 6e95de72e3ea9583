"""Lists in messages, kept short however many views a rig has."""

from collections.abc import Collection, Iterable, Mapping, Sequence

_MOST_NAMES = 6
_MOST_FAULTS = 30


def listed(names: Iterable[str]) -> str:
    """Return the first few distinct names, and how many more there are."""
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMES
    return ", ".join(distinct[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def listed_among(names: Sequence[str], cameras: Collection[str]) -> str:
    """Return some of a rig's cameras as ``listed`` does, or "every camera" if they are many."""
    return "every camera" if len(names) == len(cameras) > 2 else listed(names)


def itemised(heading: str, faults: Iterable[str], remedy: str) -> str:
    """Return a message with each distinct fault on a line of its own."""
    lines = list(dict.fromkeys(faults))
    if len(lines) > _MOST_FAULTS:
        lines[_MOST_FAULTS:] = [f"and {len(lines) - _MOST_FAULTS} more."]
    return "\n  ".join([heading, *lines]) + f"\n{remedy}"


def spanned(values: Iterable[float], style: str = "") -> str:
    """Return "3 to 5", or one figure where the least and the greatest read the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(format(one, style) for one in (ordered[0], ordered[-1])))


def cameras_called(names: Sequence[str]) -> str:
    """Return the singular subject of a sentence that holds for each of some cameras."""
    return f"Camera {names[0]}" if len(names) == 1 else f"Each of the cameras {', '.join(names)}"


def merged_by_camera(faults: Iterable[str], subjects: Mapping[str, str]) -> list[str]:
    """Return faults, with those that differ only in the camera that they begin with made one.

    ``subjects`` are how the faults spell each camera, by its name.
    """
    groups: dict[str, dict[str, str]] = {}
    for fault in faults:
        fitting = [
            name for name, one in subjects.items() if fault.startswith((f"{one} ", f"{one}:"))
        ]
        name = max(fitting, key=len, default="")
        groups.setdefault(fault.removeprefix(subjects.get(name, "")), {})[name] = fault
    return [
        cameras_called(list(group)) + rest if len(group) > 1 else next(iter(group.values()))
        for rest, group in groups.items()
    ]

"""Which take a job reads: the one that is named or the newest that fits, never an older one."""

from collections import Counter
from collections.abc import Sequence

from stenope.formats.session.catalogue import Listed
from stenope.formats.session.damage import command_line
from stenope.formats.session.take import Take
from stenope.model.errors import InputError, SettingError


def fitting(takes: Sequence[Listed], purpose: str, kinds: Sequence[str]) -> list[Listed]:
    """Return the takes that are, or may be, of a purpose and kind, the newest first."""
    return [
        one
        for one in reversed(takes)
        if one.purpose == purpose and one.entry.kind in (None, *kinds) and not one.entry.set_aside
    ]


def checked_newest(newest: Listed, takes: Sequence[Listed]) -> Take:
    """Return the take if it can be used, or else refuse and list the other choices."""
    if not (fault := fault_of(newest)):
        assert newest.take is not None
        return newest.take
    cause = f"The newest {newest.purpose} take, {newest.label}, cannot be used: {fault}"
    raise refusal(cause, takes)


def refusal(cause: str, takes: Sequence[Listed]) -> InputError:
    """Return an error that offers the takes that can be used, if there are any."""
    usable = [one for one in takes if not one.entry.set_aside and not fault_of(one)]
    names = ", ".join(f"{one.label} ({one.entry.kind}, {one.purpose})" for one in usable)
    if not usable:
        return InputError(cause)
    return SettingError(f"{cause}\nOr choose one of these takes: {names}.", "take")


def fault_of(listed: Listed) -> str | None:
    """Return why a take is not to be used unasked, with the remedy, if there is a reason."""
    take = listed.take
    if take is None:
        return str(listed.damage)
    if damage := take.evident_damage():
        return str(damage)
    kept = [frame for frame in take.log.frames if frame.checksums]
    stops, planned_stops = len({frame.stop for frame in kept}), len(take.record.stops_m)
    # An operator who stops a rail means to keep its views. A crash decides nothing.
    enough_stops = 2 if take.record.ending in ("finished", "stopped") else planned_stops
    if len(take.devices) not in Counter(frame.trigger for frame in kept).values():
        cause = "it has no complete set of frames"
    elif stops < min(enough_stops, planned_stops):
        cause = f"it has frames from only {stops} of its {planned_stops} stops"
    else:
        return None
    forget = command_line("forget", take.folder.parent.parent, take.name)
    return f"{cause}. Record it again, or do without it after {forget}."

"""Which frames of different cameras belong to one instant."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stenope.formats import timestamps
from stenope.formats.folders import FolderContents
from stenope.formats.frames import StoredFrame, instant_name
from stenope.model.errors import InputError
from stenope.model.names import natural_key
from stenope.model.wording import listed

_RATE_TOLERANCE = 0.0005  # tells 29.97 frames a second from 30

logger = logging.getLogger(__name__)

Names = Mapping[str, Sequence[str]]
"""For each view, the instant of each of its frames in turn."""


def pair_frames(contents: FolderContents) -> dict[str, dict[str, StoredFrame]]:
    """Return the frames by instant and view. A view may be missing from some instants."""
    names: Names = {view: list(frames) for view, frames in contents.views.items()}
    if len(names) > 1 and not contents.is_flat:
        names = _by_number(contents, names) if contents.numbered else _by_name(contents, names)
    instants: dict[str, dict[str, StoredFrame]] = {}
    for view, frames in contents.views.items():
        for instant, frame in zip(names[view], frames.values(), strict=False):
            instants.setdefault(instant, {})[view] = frame
    if contents.numbered and len(names) > 1:
        instants = _shared_instants(contents, instants)
    return {name: instants[name] for name in sorted(instants, key=_instant_key)}


def _instant_key(name: str) -> Any:
    """Natural order, except that the decimals of a time are a fraction."""
    return natural_key(re.sub(r"(?<=\d\.)\d+$", lambda digits: digits[0].ljust(12, "0"), name))


def _by_number(contents: FolderContents, numbers: Names) -> Names:
    folder = contents.folder.parent if contents.folder.is_file() else contents.folder
    if contents.videos and (table := timestamps.find_table(folder)):
        counts = {view: len(own) for view, own in numbers.items()}
        paired = timestamps.pair_by_table(table, counts)
        return {view: list(map(instant_name, own)) for view, own in paired.items()}
    remedy = f"Give the frames' times in {timestamps.TABLE_NAME}"
    rates_hz = [video.frame_rate_hz for video in contents.videos.values()]
    if uneven := [view for view, video in contents.videos.items() if not video.steady]:
        logger.warning(
            "The frames of %s are unevenly spaced, so some may have been dropped, and pairing by "
            "frame number goes wrong after that. %s.",
            listed(uneven),
            remedy,
        )
    elif rates_hz and np.ptp(rates_hz) > _RATE_TOLERANCE * max(rates_hz):
        logger.warning(
            "The videos are paired by frame number, but their rates differ (%s frames a second). "
            "%s, unless the cameras shared a trigger.",
            listed(f"{rate:.5g}" for rate in rates_hz),
            remedy,
        )
    return numbers


def _shared_instants(
    contents: FolderContents, instants: Mapping[str, dict[str, StoredFrame]]
) -> dict[str, dict[str, StoredFrame]]:
    """Keep the instants of videos or stacks at which at least two have a frame."""
    shared = {name: frames for name, frames in instants.items() if len(frames) > 1}
    lengths = {view: len(frames) for view, frames in contents.views.items()}
    if not shared:
        raise InputError(
            f"No two frames in {contents.folder} belong to one instant. "
            f"Check that {timestamps.TABLE_NAME} gives all cameras' times on one clock."
        )
    if len(set(lengths.values())) > 1 or len(shared) < len(instants):
        logger.warning(
            "The recordings are of unequal length or times (%s frames). The %d instants that have "
            "two or more views are used, and %d frames with no partner are left out.",
            listed(f"{view} has {length}" for view, length in lengths.items()),
            len(shared),
            len(instants) - len(shared),
        )
    return shared


def _by_name(contents: FolderContents, stems: Names) -> Names:
    """Pair files by their stems, or the times or counters in those: whichever pairs the most."""
    if usable := [names for names in _readings(stems) if _pairs_all(names)]:
        return min(usable, key=lambda names: len({one for own in names.values() for one in own}))
    if all(len(own) == 1 for own in stems.values()):
        return dict.fromkeys(stems, next(iter(stems.values())))
    if times_s := timestamps.times_in_names(stems):
        raise InputError(
            f"{timestamps.describe_offsets(times_s)}, so they share no instant. Trigger the "
            "cameras together. If only the clocks differ, or the scene stood still, give each "
            "instant's files one name."
        )
    firsts = [(view, next(iter(frames.values()))) for view, frames in contents.views.items()]
    examples = " and ".join(f"{view}/{frame.path.name}" for view, frame in firsts[:4])
    raise InputError(
        f"The frames in the folders of {contents.folder} cannot be paired ({examples}). Give each "
        "instant's files the same name in every camera's folder, and move other folders out."
    )


def _readings(stems: Names) -> Iterator[Names]:
    # Stems that differ only in case or leading zeros are one, spelled as the first camera does.
    spellings: dict[tuple[Any, ...], str] = {}
    yield {
        view: [spellings.setdefault(tuple(natural_key(stem)[0]), stem) for stem in own]
        for view, own in stems.items()
    }
    if times_s := timestamps.times_in_names(stems):
        labels: dict[int, str] = {}
        paired = timestamps.pair_by_time(times_s, timestamps.SAME_INSTANT_S)
        yield {
            view: [
                labels.setdefault(number, timestamps.stamp_in(stem).zfill(6))
                for number, stem in zip(paired[view], own, strict=True)
            ]
            for view, own in stems.items()
        }
    yield {view: _counters(own) for view, own in stems.items()}


def _counters(stems: Sequence[str]) -> Sequence[str]:
    """Name one camera's frames by the last number that changes among them."""
    numbers = [[int(text) for text in re.findall(r"[0-9]+", stem)] for stem in stems]
    from_the_end = list(zip(*map(reversed, numbers), strict=False))
    if not from_the_end:
        return stems
    counter = next((column for column in from_the_end if len(set(column)) > 1), from_the_end[0])
    return list(map(instant_name, counter))


def _pairs_all(names: Names) -> bool:
    """Whether each camera's frames stay apart, and each camera shares an instant with another."""
    counts = Counter(name for own in names.values() for name in own)
    return all(
        len(set(own)) == len(own) and any(counts[name] > 1 for name in own)
        for own in names.values()
    )

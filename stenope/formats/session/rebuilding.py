"""Rebuild a take's log from the frames that are whole. No frame's file is changed or removed."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, product
from pathlib import Path

import numpy as np
import tifffile
import xxhash

from stenope.formats.files import file_checksum, sync_folder, write_bytes
from stenope.formats.session.layout import LOG_FILE
from stenope.formats.session.records import IMAGE, DeviceRecord, FrameRecord, Status
from stenope.formats.session.take import Take
from stenope.formats.session.writer import partial_frame_path, write_log, write_take_record
from stenope.model.progress import Progress, reporting

_KEPT = "before-repair"


def keep_copy(path: Path) -> None:
    """Keep a file that a repair is about to replace, as ``<stem>.before-repair-1<suffix>``."""
    if path.is_file() and (content := path.read_bytes()):
        copies = (path.with_stem(f"{path.stem}.{_KEPT}-{number}") for number in count(1))
        write_bytes(next(copy for copy in copies if not copy.exists()), content)


def rebuild_log(take: Take, progress: Progress) -> list[FrameRecord] | None:
    """Make the log say what the take holds, and return its lines; None if it does already.

    A frame that any log has a checksum for must match it. So one that is restored after a repair
    comes back with the next.
    """
    lines: dict[tuple[int, str], list[FrameRecord]] = {}
    for frame in _all_lines(take):
        lines.setdefault((frame.trigger, frame.device), []).append(frame)
    stored = take.stored_parts()
    planned = product(range(take.record.triggers * take.finished), take.devices)
    keys = sorted({*lines, *stored, *planned})
    parts_of: dict[str, set[str]] = {device: set() for device in take.devices}
    for (_, device), parts in stored.items():
        parts_of[device].update(parts)
    positions_m = {one.stop: one.rail_position_m for same in lines.values() for one in same}
    frames: list[FrameRecord] = []
    for key in reporting(keys, progress, f"Checking {take.name}"):
        blank = _blank(take, *key, frames[-1].time_s if frames else 0.0, positions_m)
        logged = _from_lines(take, lines.get(key, []))
        frames.append(logged or _from_files(take, blank, parts_of[blank.device]))
    if frames == take.log.frames and not take.log.faults:
        return None
    keep_copy(take.folder / LOG_FILE)
    write_log(take.folder, frames)
    if take.record.lines not in (None, len(frames)):
        write_take_record(take.folder, replace(take.record, lines=len(frames)))
    return frames


def _all_lines(take: Take) -> Iterator[FrameRecord]:
    yield from take.log.frames
    for path in sorted(take.folder.glob(f"{Path(LOG_FILE).stem}.{_KEPT}-*")):
        yield from take.read_lines(path)[0]


def _from_lines(take: Take, lines: Sequence[FrameRecord]) -> FrameRecord | None:
    """Return what the logs say of one frame, or None if they have nothing to go by."""
    if kept := [frame for frame in lines if frame.checksums]:
        lost = replace(kept[0], status=Status.MISSING, checksums={}, rebuilt=True)
        return next((frame for frame in kept if _is_intact(take, frame)), lost)
    return next((frame for frame in lines if not frame.rebuilt), None)


def _is_intact(take: Take, frame: FrameRecord) -> bool:
    for part, checksum in frame.checksums.items():
        # A power cut can spare a frame's line and not the renaming of its file.
        path = take.path(frame, part)
        hidden = Path(partial_frame_path(path.as_posix()))
        if not path.exists() and hidden.is_file() and file_checksum(hidden) == checksum:
            hidden.replace(path)
            sync_folder(path.parent)
    return not any(take.damage(frame, part) for part in frame.checksums)


def _blank(
    take: Take, trigger: int, name: str, time_s: float, positions_m: dict[int | None, float | None]
) -> FrameRecord:
    """Return the line of a missing frame, from the take's record and the lines around it."""
    device, stops_m = take.devices[name], take.record.stops_m
    stop, repeat = divmod(trigger, take.record.repeats)
    return FrameRecord(
        name,
        trigger,
        repeat,
        Status.MISSING,
        stop=stop if stops_m else None,
        time_s=time_s,
        exposure_us=device.exposure_us,
        gain_db=device.gain_db,
        rail_position_m=positions_m.get(stop, stops_m[stop]) if stops_m else None,
        rebuilt=True,
    )


def _from_files(take: Take, blank: FrameRecord, parts: set[str]) -> FrameRecord:
    checksums = {}
    for part in sorted(parts):
        with suppress(OSError):
            content = take.path(blank, part).read_bytes()
            if _is_whole(content, take.devices[blank.device], part):
                checksums[part] = xxhash.xxh3_64_hexdigest(content)
    is_whole = parts and len(checksums) == len(parts)
    return replace(blank, status=Status.OK, checksums=checksums) if is_whole else blank


def _is_whole(content: bytes, device: DeviceRecord, part: str) -> bool:
    """Judge a file that has no checksum. What never reached the disk is cut off, or is zeros."""
    try:
        counts = tifffile.imread(io.BytesIO(content))
    except Exception:  # The decoder meets damage with exceptions of every kind.
        return False
    _, _, width, height = device.region
    if counts.shape[:2] != (height, width):
        return False
    rows = np.reshape(counts, (height, -1)).any(axis=1)
    # A sensor with a black level gives no row of zeros. Depth has them where nothing came back.
    return bool(rows.all()) if part == IMAGE and device.black_level else True

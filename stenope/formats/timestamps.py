"""Pair frames by their times: those in files' names, as ROS writes them, or those in a table."""

import csv
import logging
import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from stenope.formats.files import read_text
from stenope.model.errors import InputError
from stenope.model.wording import listed

TABLE_NAME = "timestamps.csv"
SAME_INSTANT_S = 0.002

_UNITS_S = (1.0, 1e-3, 1e-6, 1e-9)
_EPOCH_S = (1e9, 4e9)
_LEAST_STEP = 20
_CAMERA, _TIME, _INSTANT = "cam_id", "frame_time", "sync_index"
_REMEDY = "Mend the file, or move it away to pair the videos by frame number."

logger = logging.getLogger(__name__)

Times = Mapping[str, np.ndarray]
"""For each view, the (frame,) times in seconds."""


def stamp_in(stem: str) -> str:
    """Return the number that ends a file's stem, or nothing."""
    found = re.search(r"[0-9]+(\.[0-9]+)?$", stem)
    return found[0] if found else ""


def times_in_names(stems: Mapping[str, Sequence[str]]) -> Times | None:
    """Return the times that end each view's stems, or None if they are no timestamps."""
    stamps = {
        view: np.array([float(stamp_in(stem) or "nan") for stem in own])
        for view, own in stems.items()
    }
    if any(len(own) < 2 or not np.isfinite(own).all() for own in stamps.values()):
        return None
    unit_s = _unit_s(np.sort(next(iter(stamps.values()))))
    return None if unit_s is None else {view: own * unit_s for view, own in stamps.items()}


def pair_by_time(times_s: Times, tolerance_s: float) -> dict[str, list[int]]:
    """Return the number of each frame's instant, counted in the order of time.

    A frame joins an instant if each is the other's nearest, and otherwise begins a new one.
    """
    instants_s, joined = np.empty(0), {}
    for view in sorted(times_s, key=lambda view: -len(times_s[view])):
        own_s, index = times_s[view], np.full(len(times_s[view]), -1)
        if len(instants_s):
            nearest = _nearest(instants_s, own_s)
            mutual = _nearest(own_s, instants_s)[nearest] == np.arange(len(own_s))
            close = np.abs(instants_s[nearest] - own_s) <= tolerance_s
            index = np.where(mutual & close, nearest, -1)
        new = index < 0
        index[new] = len(instants_s) + np.arange(new.sum())
        instants_s, joined[view] = np.concatenate([instants_s, own_s[new]]), index
    ranks = instants_s.argsort().argsort()
    return {view: ranks[joined[view]].tolist() for view in times_s}


def describe_offsets(times_s: Times) -> str:
    """Say which cameras' frames are typically out of step with the first's, and by how much."""
    (first, first_s), *others = times_s.items()
    offsets_s = {
        view: np.median(np.abs(first_s[_nearest(first_s, own_s)] - own_s)) for view, own_s in others
    }
    return listed(
        f"{view}'s frames are {1000 * offset_s:.0f} ms away from {first}'s"
        for view, offset_s in offsets_s.items()
        if offset_s > SAME_INSTANT_S
    )


def find_table(folder: Path) -> Path | None:
    """Return the table of frame times in a folder of videos, if there is one."""
    return next((path for path in folder.iterdir() if path.name.lower() == TABLE_NAME), None)


def pair_by_table(path: Path, frame_counts: Mapping[str, int]) -> dict[str, list[int]]:
    """Return the instant of each video's frames in turn, as far as Caliscope's table lists them.

    The table has a row for each frame, with ``cam_id``, ``frame_time`` in seconds, and perhaps
    ``sync_index``. Without that, frames pair with the nearest within half a frame's interval.
    """
    cameras = _read_table(path)
    rows = {view: cameras[one] for view, one in _camera_ids(path, frame_counts, cameras).items()}
    for view, own in rows.items():
        if len(np.unique(own[:, -1])) < len(own):
            raise InputError(
                f"{path} gives two frames of {view} the same time or instant. If a spreadsheet "
                "has rounded the times, use the original file."
            )
        if len(own) != frame_counts[view]:
            logger.warning(
                "%s lists %d frames of %s, whose video has %d. Both are taken from their start.",
                *(path, len(own), view, frame_counts[view]),
            )
    times_s = {view: own[: frame_counts[view], 0] for view, own in rows.items()}
    if offsets := describe_offsets(times_s):
        logger.warning("By %s, %s. What moves is not in one place in all views.", path, offsets)
    if all(own.shape[1] > 1 for own in rows.values()):
        return {view: own[:, 1].astype(int).tolist() for view, own in rows.items()}
    intervals_s = np.concatenate([np.diff(own) for own in times_s.values()])
    return pair_by_time(times_s, np.median(intervals_s) / 2 if intervals_s.size else SAME_INSTANT_S)


def _read_table(path: Path) -> dict[int, np.ndarray]:
    """Return each camera's rows in the order of time: the time, and any instant."""
    lines = read_text(path).splitlines()
    heading = next((line for line in lines if _TIME in _column_name(line)), "")
    records = csv.reader(lines, delimiter=max(",;\t", key=heading.count), skipinitialspace=True)
    filled = (record for record in records if "".join(record).strip())
    cameras: dict[int, list[list[float]]] = {}
    try:
        headings = (list(map(_column_name, record)) for record in filled)
        if not (names := next((one for one in headings if {_CAMERA, _TIME} <= set(one)), [])):
            raise InputError(f"{path} must name the columns {_CAMERA} and {_TIME}. {_REMEDY}")
        columns = [names.index(name) for name in (_CAMERA, _TIME, _INSTANT) if name in names]
        for record in filled:
            if len(record) <= max(columns) or "".join(record[len(names) :]).strip():
                raise ValueError(f"there are {len(record)} values for {len(names)} columns")
            camera, *values = (float(record[column].replace(",", ".")) for column in columns)
            if not all(map(math.isfinite, [camera, *values])):
                raise ValueError("a value is not a finite number")
            cameras.setdefault(int(camera), []).append(values)
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {records.line_num}: {error}. {_REMEDY}") from error
    return {camera: np.array(sorted(rows)) for camera, rows in cameras.items()}


def _column_name(text: str) -> str:
    return "_".join(text.lower().split())


def _camera_ids(path: Path, views: Collection[str], known: Collection[int]) -> dict[str, int]:
    """Find the number in the videos' names that the table knows them by."""
    numbers = [[int(text) for text in re.findall(r"[0-9]+", view)] for view in views]
    for ids in zip(*numbers, strict=False):
        if len(set(ids)) == len(views) and set(ids) <= set(known):
            return dict(zip(views, ids, strict=True))
    raise InputError(
        f"{path} lists the cameras {listed(map(str, known)) or '(none)'}, and the videos are "
        f"{listed(views)}. Each video needs its {_CAMERA} in its name, as in cam_1.mp4."
    )


def _nearest(among: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of ``among`` to each value."""
    order = among.argsort()
    return order[np.searchsorted((among[order][1:] + among[order][:-1]) / 2, values)]


def _unit_s(stamps: np.ndarray) -> float | None:
    """The unit that makes these dates of this century, or else frames 10 ms to 10 s apart."""
    step = np.median(np.diff(stamps))
    dated = [unit for unit in _UNITS_S if _EPOCH_S[0] < stamps[0] * unit < _EPOCH_S[1]]
    if dated and step * dated[0] < 3600:
        return dated[0]
    if np.any(stamps % 1):
        return 1.0
    paced = [unit for unit in _UNITS_S[1:] if 0.01 <= step * unit < 10 and step >= _LEAST_STEP]
    return paced[0] if paced else None

"""Pair the frames of cameras that name each file by its own timestamp, as ROS drivers do."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from stenope.model.errors import InputError

SAME_INSTANT_S = 0.002

_UNITS_S = (1.0, 1e-3, 1e-6, 1e-9)
_EPOCH_S = (1e9, 4e9)
_LEAST_STEP = 20


def pair_by_time(cameras: Mapping[str, Sequence[Path]]) -> dict[str, dict[str, Path]] | None:
    """Return the frames by instant and camera, or None if the names are no timestamps."""
    stamps = {name: [_stamp(path) for path in paths] for name, paths in cameras.items()}
    if len(stamps) < 2 or any(len(own) < 2 or np.isnan(own).any() for own in stamps.values()):
        return None
    first, *others = cameras
    if (unit_s := _unit_s(np.sort(stamps[first]))) is None:
        return None
    times_s = {name: np.array(own) * unit_s for name, own in stamps.items()}
    instants = {path.stem: {first: path} for path in cameras[first]}
    faults = []
    for name in others:
        gaps_s = times_s[name][:, None] - times_s[first]
        nearest = np.abs(gaps_s).argmin(axis=1)
        offsets_s = np.take_along_axis(gaps_s, nearest[:, None], axis=1)[:, 0]
        together = np.abs(offsets_s) <= SAME_INSTANT_S
        if not together.any():
            offset_ms = 1000 * np.median(np.abs(offsets_s))
            faults.append(f"{name}'s frames are {offset_ms:.0f} ms away from {first}'s")
        for path, index, paired in zip(cameras[name], nearest, together, strict=True):
            key = cameras[first][index].stem if paired else path.stem
            instants.setdefault(key, {})[name] = path
    if faults:
        raise InputError(
            f"{'; '.join(faults)}, so they share no instant. Trigger the cameras together. If "
            "only the clocks differ, or the board stood still, give each instant's files one name."
        )
    return instants


def _stamp(path: Path) -> float:
    found = re.search(r"[0-9]+(\.[0-9]+)?$", path.stem)
    return float(found[0]) if found else np.nan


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

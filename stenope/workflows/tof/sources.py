"""What both time-of-flight jobs do with their input."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.depth_series import DepthSeries, Stored
from stenope.model.depth import DepthFrame
from stenope.model.errors import InputError
from stenope.workflows.selection import select

_FARTHEST_LIKELY_M = 200
# In deviations of the noise. Against its own truth, a frame's median error is about 0.7.
_MOST_MEDIAN_ERROR = 3
_NOTABLE_WRAPPED_SHARE = 0.001

logger = logging.getLogger(__name__)


def chosen_frames(series: DepthSeries, instants: str | None) -> list[int]:
    """Return the positions of the frames that a choice such as ``0:10,20`` picks."""
    names = [frame.name for frame in series.frames]
    short = [name.rpartition("/")[2] for name in names]
    names = short if len(set(short)) == len(short) else names
    picked = set(select(names, instants, what="frame"))
    return [index for index, name in enumerate(names) if name in picked]


@contextmanager
def errors_naming(stored: Stored) -> Iterator[None]:
    """Put a frame's file before the message of a stage, which knows only arrays."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{stored.paths[0]}: {error}") from error


def input_warnings(series: DepthSeries, frame: DepthFrame) -> list[str]:
    """Return what seems amiss with how a series was described, judging by one frame of it."""
    found = []
    if series.reader.given.wrap_m and not frame.wrap_m:
        found.append(
            "The wrap distance is radial, and the depth is z with no intrinsics, so `wrap_m` is "
            "not used. Give `intrinsics`."
        )
    known_m = frame.depth_m[np.isfinite(frame.depth_m)]
    if known_m.size and (typical_m := np.median(known_m)) > _FARTHEST_LIKELY_M:
        found.append(
            f"The typical depth is {typical_m:.0f} m. If the file holds millimetres as floats, "
            "give `unit_m` 0.001."
        )
    return found


def warn(warnings: Sequence[str]) -> None:
    """Show warnings to whoever runs the job."""
    for warning in warnings:
        logger.warning("%s", warning)


def wrap_warnings(record: Mapping[str, Any]) -> list[str]:
    """Return a warning if a job's figures show a surface past the wrap distance."""
    if (share := record.get("wrapped_share") or 0) < _NOTABLE_WRAPPED_SHARE:
        return []
    return [
        f"{share:.1%} of the pixels are on surfaces that continue past the wrap distance of "
        f"{record['wrap_m']:.3g} m. They are that much farther than their depth says, and are left "
        "out of point clouds. A lower modulation frequency reaches farther."
    ]


def truth_warnings(figures: Mapping[str, Any]) -> list[str]:
    """Return a warning if the frames lie farther from their truth than noise explains."""
    error_m = figures.get("input_median_error_m")
    if error_m is None or error_m <= _MOST_MEDIAN_ERROR * figures["noise_m"]:
        return []
    return [
        f"The frames typically lie {1000 * error_m:.3g} mm from the truth, far more than their "
        "noise. If the scene or the camera has moved since, the errors say nothing of the filter."
    ]


def reference_name(name: str, record: Mapping[str, Any]) -> str:
    """Return what errors were measured against, from a truth's name and its record, if any."""
    if record.get("command") != "tof truth":
        return name
    take = record["inputs"]["take"]
    return f"{name} (the mean of {record['frames']} frames{f' of {take}' if take else ''})"


def describe(
    series: DepthSeries, source: Path, chosen: Sequence[int], frame: DepthFrame
) -> dict[str, Any]:
    """Return the part of ``run.json`` that says what was read, judging by one frame of it."""
    stated = series.reader.given.unit_m
    return {
        "inputs": {
            "path": source.absolute(),
            "take": series.take,
            "frames": [series.frames[index].name for index in chosen],
            "given": series.reader.given,
        },
        "depth_kind": series.reader.kind,
        "assumed_unit_m": None if stated else series.frames[chosen[0]].assumed_unit_m(),
        "typical_depth_m": float(np.nanmedian(frame.depth_m)),
        "backend": "cpu",
    }

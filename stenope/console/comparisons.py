"""A recorded picture, and the layers that the page's slider sets beside it."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stenope.console.pictures import developed
from stenope.formats.footage import result_name
from stenope.formats.images import read_image
from stenope.formats.pose_files import read_poses
from stenope.formats.session import Session, Take
from stenope.report.pictures import LONGEST_SIDE_PX, Display, colour_map, picture_uri

_REMOVED = Display(-3, 3)


def of_view(
    before: np.ndarray, bayer: str | None, after: np.ndarray, depth: np.ndarray, depth_unit: str
) -> dict[str, Any]:
    """Return a (row, column, channel) view and its result on one scale, and its depth."""
    display, depth_map = Display.fit(after), colour_map(depth)
    shown = developed(display.show(before), bayer)
    shown = cv2.resize(shown, after.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return {
        "before": picture_uri(shown, lossless=True),
        "after": picture_uri(display.show(after), lossless=True),
        "depth": depth_map,
        "depth_unit": depth_unit,
    }


def of_range(before_m: np.ndarray, after_m: np.ndarray) -> dict[str, Any]:
    """Return a (row, column) ToF frame and its result on one scale."""
    after = colour_map(after_m)
    before = colour_map(before_m, after.low, after.high)
    return {"before": before.uri, "after": after.uri, "depth": after, "depth_unit": "m"}


def of_removed(removed: np.ndarray, deviation: np.ndarray) -> str:
    """Return what was taken out, in deviations of the noise, so that shadows count as much."""
    scaled = np.divide(removed, deviation, out=np.zeros_like(removed), where=deviation > 0)
    return picture_uri(_REMOVED.show(np.nan_to_num(scaled)), lossless=True)


def of_run(session: Session, take: Take, output: Path) -> dict[str, Any]:
    """Return the middle view of a finished run's first instant."""
    instant, frames = next(iter(take.instants.items()))
    view = middle_view(take, list(frames))
    name, title = result_name(view, instant), {"title": f"{take.name}, {view}"}
    if take.kind == "tof":
        after_m = read_image(output / "depth" / name)[..., 0]
        return title | of_range(take.read_tof(frames[view]).range_m, after_m)
    before = take.read_view(frames[view])
    step = math.ceil(max(before.image.shape[:2]) / LONGEST_SIDE_PX)
    step |= bool(before.bayer)  # An odd step keeps a mosaic's pattern.
    sample = np.s_[::step, ::step]
    after, depth = (read_image(output / kind / name, sample) for kind in ("views", "depth"))
    unit = depth_unit(session)
    return title | of_view(before.image[sample], before.bayer, after, depth[..., 0], unit)


def depth_unit(session: Session) -> str:
    """Return the unit of the depth that goes with a session's pictures."""
    if (cameras := session.calibration("cameras")) is None:
        return "px"
    return "m" if read_poses(cameras).metric else "units"


def middle_view(take: Take, names: list[str]) -> str:
    """Return the one of some views that is nearest their middle."""
    places = np.array([take.views[name].grid_position or (0, i) for i, name in enumerate(names)])
    return names[int(np.square(places - places.mean(axis=0)).sum(axis=1).argmin())]

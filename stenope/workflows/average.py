"""``stenope average``: the mean of a still take, as a reference for real noise."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stenope.formats.footage import FLAT_INSTANT, Footage, Hints, StoredFrame, open_footage
from stenope.formats.outputs import output_folder
from stenope.formats.session import recorded_damage
from stenope.formats.view_names import spell_a_grid
from stenope.jit.threads import library_limits
from stenope.jobs.resources import check_space
from stenope.model.errors import InputError
from stenope.model.progress import Progress, reporting, silent
from stenope.workflows.selection import select

_BLOCK_PX = 8
# Averaging a block leaves 1/64 of the variance of noise, and nearly all of that of a change.
_CHANGED_ABOVE = 12 / _BLOCK_PX**2
_MOST_CHANGED_SHARE = 0.01

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Mean:
    image: np.ndarray
    noise_deviation: float
    changed_share: float


@library_limits()
def average_files(
    source: Path | str,
    output: Path | str,
    *,
    take: str | None = None,
    instants: str | None = None,
    raw: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write each view's mean over time as ``views/<view>.tiff``; return what ``run.json`` holds.

    A flat folder is one camera's frames, and the folder names the view. Frames are streamed.
    ``raw`` is the size and pixel format of headerless frames.
    """
    hints = Hints(raw=raw, usual_pages="instants")
    footage = open_footage(Path(source), take, ("still", "scene"), hints)
    series = _series(footage, instants)
    samples = sum(math.prod(_common_shape(frames)) for frames in series.values())
    with output_folder(
        Path(output), command="average", inputs=footage.inputs(), overwrite=overwrite
    ) as out:
        check_space(out, samples * np.float32().nbytes)
        views = []
        for name, frames in reporting(series.items(), progress, "Averaging"):
            mean = _mean(frames)
            out.write_tiff(f"views/{name}.tiff", mean.image)
            views.append(
                {
                    "name": name,
                    "frames": len(frames),
                    "noise_deviation": mean.noise_deviation,
                    "mean_deviation": mean.noise_deviation / len(frames) ** 0.5,
                    "changed_share": mean.changed_share,
                }
            )
            if mean.changed_share > _MOST_CHANGED_SHARE:
                logger.warning(
                    "%s is not still: %.0f%% of it moved or flickered. Record it again.",
                    name,
                    100 * mean.changed_share,
                )
        inputs = {"folder": footage.folder.absolute(), "take": footage.take and footage.take.name}
        return out.finish({"inputs": inputs | {"instants": instants}, "views": views})


def _series(footage: Footage, choice: str | None) -> dict[str, list[StoredFrame]]:
    if FLAT_INSTANT in footage.instants:
        if spell_a_grid(footage.views):
            raise InputError(
                f"{footage.folder} holds a grid of views at one instant, and only frames over time "
                "can be averaged. Give a session, or a folder for each camera."
            )
        frames, name = footage.instants[FLAT_INSTANT], footage.folder.resolve().name
        series = {name: [frames[stem] for stem in select(footage.views, choice, what="frame")]}
    else:
        chosen = [
            footage.instants[name]
            for name in select(list(footage.instants), choice, what="instant")
        ]
        series = {view: [one[view] for one in chosen if view in one] for view in footage.views}
    if max(map(len, series.values())) < 2:
        raise InputError(
            f"{footage.folder} has one frame of each view, so there is nothing to average. "
            "Record several, with 'stenope capture --frames 20'."
        )
    return {view: frames for view, frames in series.items() if frames}


def _common_shape(frames: Sequence[StoredFrame]) -> tuple[int, ...]:
    shapes = [frame.checked_shape() for frame in frames]
    usual = max(set(shapes), key=shapes.count)
    for frame, shape in zip(frames, shapes, strict=True):
        if shape != usual:
            raise recorded_damage(frame.path, "has changed since it was recorded") or InputError(
                f"{frame} differs in size or channels from "
                f"{frames[shapes.index(usual)]}. Move it out of the folder."
            )
    return usual


def _mean(frames: Sequence[StoredFrame]) -> _Mean:
    first = np.nan_to_num(frames[0].read().astype(np.float64), posinf=0, neginf=0)
    # Sums of differences from the first frame keep their precision under any black level.
    pixels, blocks = _Moments(), _Moments()
    for frame in frames:
        difference = frame.read() - first
        pixels.add(difference)
        blocks.add(_block_means(difference))
    variance = pixels.variance()
    changed = blocks.variance() > _CHANGED_ABOVE * _block_means(variance)
    known = variance[np.isfinite(variance)]
    deviation = float(np.sqrt(known.mean())) if known.size else np.nan
    return _Mean((first + pixels.mean()).astype(np.float32), deviation, float(changed.mean()))


class _Moments:
    """Of the samples that are not missing; NaN where there are too few."""

    def __init__(self) -> None:
        self._count: Any = 0
        self._sum: Any = 0.0
        self._squares: Any = 0.0

    def add(self, values: np.ndarray) -> None:
        if (known := np.isfinite(values)).all():
            self._count += 1
        else:
            self._count, values = self._count + known, np.where(known, values, 0)
        self._sum += values
        self._squares += values * values

    def mean(self) -> np.ndarray:
        return self._sum / np.where(self._count, self._count, np.nan)

    def variance(self) -> np.ndarray:
        freedom = np.where(self._count > 1, self._count - 1, np.nan)
        return np.maximum(self._squares - self._sum * self.mean(), 0) / freedom


def _block_means(image: np.ndarray) -> np.ndarray:
    size = [max(side // _BLOCK_PX, 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)

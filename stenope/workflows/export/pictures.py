"""The exports that are pictures alone: ``png8``, ``png16`` and ``video``."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.footage import result_name
from stenope.formats.images import write_png
from stenope.formats.outputs import OutputFolder
from stenope.formats.video import write_video
from stenope.model.progress import Progress, reporting, with_spans
from stenope.workflows.export.display import ToneMapping
from stenope.workflows.export.result import Result

_USUAL_RATE_HZ = 10.0
_PNG_PEAK = 65535
_LEAST_UNSCALED_PEAK = 16

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ExportInputs:
    """What every kind of export works from.

    Attributes:
        instants: the chosen ones, each with its chosen views.
    """

    result: Result
    instants: Mapping[str, Sequence[str]]
    rendering: ToneMapping
    out: OutputFolder
    progress: Progress

    def frames(self) -> Iterator[tuple[str, str]]:
        """Yield each chosen view and instant, and report the progress."""
        frames = [(view, instant) for instant, views in self.instants.items() for view in views]
        return reporting(frames, self.progress, "Writing pictures")

    def picture(self, view: str, instant: str) -> np.ndarray:
        """Return a frame as (row, column, channel) 8-bit samples."""
        return self.rendering.apply(view, self.result.image(view, instant))


def write_png8(export: ExportInputs) -> dict[str, Any]:
    """Write every frame for the eye."""
    for frame in export.frames():
        write_png(_png_path(export, *frame), export.picture(*frame))
    return {}


def write_png16(export: ExportInputs) -> dict[str, Any]:
    """Write every frame's counts, times a power of two if they would not survive rounding."""
    result, scale = export.result, 1.0
    if result.sample_type not in ("uint8", "uint16"):
        peak = max(float(np.nan_to_num(result.image(*frame)).max()) for frame in result.frames())
        # A filter may overshoot the top of a 16-bit range a little, which is no reason to halve it.
        if peak > 0 and not _LEAST_UNSCALED_PEAK <= peak <= 1.05 * _PNG_PEAK:
            scale = 2.0 ** math.floor(math.log2(_PNG_PEAK / peak))
    clipped = total = 0
    for frame in export.frames():
        values = np.rint(np.nan_to_num(result.image(*frame)).astype(np.float64) * scale)
        samples = values.clip(0, _PNG_PEAK).astype(np.uint16)
        clipped += int(np.count_nonzero(samples != values))
        total += samples.size
        write_png(_png_path(export, *frame), samples)
    if clipped > total / 1000:
        logger.warning("%.1f%% of the samples lay outside PNG's range.", 100 * clipped / total)
    return {"scale": scale, "clipped_share": clipped / total}


def write_videos(export: ExportInputs, frame_rate_hz: float | None) -> dict[str, Any]:
    """Write a video for each view, or of a single instant one that passes through its views."""
    if len(export.instants) == 1:
        ((instant, views),) = export.instants.items()
        videos = {"sweep": [(view, instant) for view in _sweep_order(export.result, views)]}
        frame_rate_hz = frame_rate_hz or _USUAL_RATE_HZ
    else:
        videos = {view: _held_over_gaps(export, view) for view in export.result.views}
        frame_rate_hz = frame_rate_hz or export.result.frame_rate_hz or _USUAL_RATE_HZ
    videos = {name: frames for name, frames in videos.items() if frames}

    def pictures(frames: Sequence[tuple[str, str]], progress: Progress) -> Iterator[np.ndarray]:
        width, height = np.max([export.result.views[view].size_px for view, _ in frames], axis=0)
        for frame in reporting(frames, progress, "Writing video"):
            picture = export.picture(*frame)
            spare = height - picture.shape[0], width - picture.shape[1], 0
            yield np.pad(picture, [(side // 2, side - side // 2) for side in spare])

    for (name, frames), share in with_spans(videos.items(), export.progress):
        write_video(export.out.path(f"{name}.mp4"), pictures(frames, share), frame_rate_hz)
    return {"frame_rate_hz": frame_rate_hz}


def _png_path(export: ExportInputs, view: str, instant: str) -> Path:
    return export.out.path(result_name(view, instant).removesuffix(".tiff") + ".png")


def _sweep_order(result: Result, views: Sequence[str]) -> list[str]:
    """Go along a grid's rows to and fro, so that each step is to a neighbour."""
    places = {view: result.views[view].grid_position or (0, 0) for view in views}
    rows = sorted({row for row, _ in places.values()})
    return sorted(
        views,
        key=lambda view: (places[view][0], places[view][1] * (-1) ** rows.index(places[view][0])),
    )


def _held_over_gaps(export: ExportInputs, view: str) -> list[tuple[str, str]]:
    """Repeat a view's last frame where it has none, so that all videos stay in step."""
    shown = next((instant for instant, views in export.instants.items() if view in views), None)
    if shown is None:
        return []
    return [
        (view, shown := instant if view in views else shown)
        for instant, views in export.instants.items()
    ]

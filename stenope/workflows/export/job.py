"""Choose what to export, and hand it to the writer of its kind."""

import logging
import math
from pathlib import Path
from typing import Any

from stenope.formats.outputs import output_folder
from stenope.model.errors import InputError, SettingError
from stenope.model.progress import Progress, silent
from stenope.workflows.export import pictures, scenes
from stenope.workflows.export.display import choose_rendering
from stenope.workflows.export.result import Result, open_result
from stenope.workflows.selection import select

_SCENE_WRITERS = {
    "colmap": scenes.write_colmap,
    "nerfstudio": scenes.write_nerfstudio,
    "ply": scenes.write_ply,
}
KINDS = ("png8", "png16", "video", *_SCENE_WRITERS)

logger = logging.getLogger(__name__)


def export_result(
    result: Path | str,
    output: Path | str,
    kind: str,
    *,
    views: str | None = None,
    instants: str | None = None,
    cameras: Path | str | None = None,
    curve: str | None = None,
    white_balance: str | None = None,
    black_level: float | None = None,
    white_level: float | None = None,
    frame_rate: float | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a result of ``denoise_files`` for another program; return what ``run.json`` holds.

    Args:
        kind: png8, png16, video, colmap, nerfstudio or ply.
        views, instants: which to export. The last three kinds take one instant, by default the
            first of those with the most views.
        cameras: a camera file, for a result that does not hold its own.
        curve: srgb or none. By default sRGB's, if the counts are linear.
        white_balance: auto, none, or gains as 'R,G,B'. By default auto for a sensor's counts.
        black_level, white_level: the counts to show as black and white, in place of those found.
        frame_rate: of videos, per second. By default that of the input's videos, or else 10.
    """
    if kind not in KINDS:
        raise InputError(f"There is no export '{kind}'. Choose from {', '.join(KINDS)}.")
    if frame_rate is not None and not 0 < frame_rate < math.inf:
        raise SettingError(f"The frame rate is {frame_rate}. Give one above 0.", "frame_rate")
    source, given = open_result(Path(result)), None if cameras is None else Path(cameras)
    chosen = _chosen(source, views, instants, single=kind in _SCENE_WRITERS)
    placed = source.cameras(next(iter(chosen.values())), given) if kind in _SCENE_WRITERS else {}
    rendering = choose_rendering(source, curve, white_balance, black_level, white_level)
    inputs = [source.folder, *filter(None, [given])]
    with output_folder(Path(output), command="export", inputs=inputs, overwrite=overwrite) as out:
        export = pictures.ExportInputs(source, chosen, rendering, out, progress)
        if kind in _SCENE_WRITERS:
            figures = _SCENE_WRITERS[kind](export, placed)
        elif kind == "video":
            figures = pictures.write_videos(export, frame_rate)
        else:
            figures = (pictures.write_png8 if kind == "png8" else pictures.write_png16)(export)
        return out.finish(
            {
                "kind": kind,
                "inputs": {
                    "folder": source.folder.absolute(),
                    "instants": list(filter(None, chosen)),
                },
                **({} if kind == "png16" else {"rendering": rendering.description()}),
                **figures,
            }
        )


def _chosen(
    result: Result, views: str | None, instants: str | None, single: bool
) -> dict[str, list[str]]:
    wanted = set(select(list(result.views), views, what="view"))
    chosen = {
        instant: present
        for instant in select(list(result.instants), instants, what="instant")
        if (present := [view for view in result.instants[instant] if view in wanted])
    }
    if not chosen:
        raise InputError(f"{result.folder} has none of those views at those instants.")
    if not single or len(chosen) == 1:
        return chosen
    if instants is not None:
        raise SettingError(f"This export shows one instant, not {len(chosen)}.", "instants")
    fullest = max(chosen, key=lambda instant: len(chosen[instant]))
    logger.info("Of the %d instants, %s is exported.", len(chosen), fullest)
    return {fullest: chosen[fullest]}

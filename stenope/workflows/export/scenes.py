"""The exports of one instant with its cameras: ``colmap``, ``nerfstudio`` and ``ply``."""

import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stenope.formats import nerfstudio
from stenope.formats.cameras.colmap import TEXT_FILES, export_colmap_text
from stenope.formats.files import write_json
from stenope.formats.images import write_png
from stenope.formats.ply import write_coloured_cloud
from stenope.imaging.point_cloud import FusedPoints, fuse_depths
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.wording import listed
from stenope.workflows.export.pictures import ExportInputs

_SPARSE_POINTS_PER_VIEW = 5000
# Black next to a bright outline matches wherever the outline does, and all views agree on that.
_BLACK = 40  # of 255, as displayed
_LEAST_CONFIDENCE, _LEAST_CONFIDENCE_OF_BLACK = 0.1, 0.7
_EXACT_PX = 0.01
_MISPLACED_PX = 1.0

logger = logging.getLogger(__name__)


def write_colmap(export: ExportInputs, cameras: Mapping[str, Camera]) -> dict[str, Any]:
    """Write ``images/`` and ``sparse/0/``, whose points are a sample of the fused cloud."""
    _warn_of_misfits(export, cameras)
    # A space would end the name in COLMAP's text files.
    names = {view: re.sub(r"\s", "_", view) + ".png" for view in cameras}
    if len(set(names.values())) < len(names):
        raise InputError("Two views' names differ only in spaces, which COLMAP cannot tell apart.")
    for view, instant in export.frames():
        write_png(export.out.path(f"images/{names[view]}"), export.picture(view, instant))
    points = [
        (
            position,
            colour,
            {view: at for view, at in zip(part.views, pixels, strict=True) if np.isfinite(at[0])},
        )
        for part, colours in _cloud(export, cameras, _SPARSE_POINTS_PER_VIEW)
        for position, colour, pixels in zip(part.points_world, colours, part.pixels, strict=True)
    ]
    folder = export.out.paths(f"sparse/0/{name}" for name in TEXT_FILES)[0].parent
    export_colmap_text(folder, {names[view]: cameras[view] for view in cameras}, points)
    return {"points": len(points)}


def write_nerfstudio(export: ExportInputs, cameras: Mapping[str, Camera]) -> dict[str, Any]:
    """Write ``images/``, ``depths/``, ``transforms.json`` and points to start splats from."""
    _warn_of_misfits(export, cameras)
    scene = nerfstudio.describe_cameras(
        {f"images/{view}.png": one for view, one in cameras.items()}
    )
    for entry, (view, instant) in zip(scene["frames"], export.frames(), strict=True):
        write_png(export.out.path(entry["file_path"]), export.picture(view, instant))
        if export.result.camera_file:
            depth = _trusted_depth(export, view, instant)
            entry["depth_file_path"] = f"depths/{view}{nerfstudio.depth_suffix(depth)}"
            nerfstudio.write_depth(export.out.path(entry["depth_file_path"]), depth)
    if count := _write_cloud(export, cameras, "sparse_pc.ply", _SPARSE_POINTS_PER_VIEW):
        scene["ply_file_path"] = "sparse_pc.ply"
    write_json(export.out.path("transforms.json"), scene)
    return {"points": count}


def write_ply(export: ExportInputs, cameras: Mapping[str, Camera]) -> dict[str, Any]:
    """Write ``cloud.ply``."""
    if not export.result.camera_file:
        raise InputError(
            f"{export.result.folder} was made without cameras, so its depth maps hold no "
            "distances. Denoise again with the camera file."
        )
    if not (count := _write_cloud(export, cameras, "cloud.ply", None)):
        raise InputError(
            f"The views of {export.result.folder} agree on no point. A cloud takes two or more "
            "views of one textured scene, and the cameras that they were denoised with."
        )
    return {"points": count}


def _write_cloud(
    export: ExportInputs, cameras: Mapping[str, Camera], name: str, most: int | None
) -> int:
    parts = [(part.points_world, colours) for part, colours in _cloud(export, cameras, most)]
    if count := sum(len(points) for points, _ in parts):
        write_coloured_cloud(export.out.path(name), *map(np.concatenate, zip(*parts, strict=True)))
    return count


def _cloud(
    export: ExportInputs, cameras: Mapping[str, Camera], most_per_view: int | None
) -> Iterator[tuple[FusedPoints, np.ndarray]]:
    """Yield each view's points with their (point, 3) colours."""
    if not export.result.camera_file:
        logger.warning("The result was made without cameras, so no depth or points are exported.")
        return
    (instant,), views = export.instants, list(cameras)
    parts = fuse_depths(
        list(cameras.values()), lambda view: _trusted_depth(export, views[view], instant)
    )
    for done, part in enumerate(parts):
        export.progress("Fusing the depth maps", done / len(views))
        chosen = np.random.default_rng(0).permutation(len(part.pixels))[:most_per_view]
        chosen.sort()
        part = FusedPoints(part.points_world[chosen], part.views, part.pixels[chosen])
        x, y = part.pixels[:, 0].astype(int).T
        colours = export.picture(views[part.views[0]], instant)[y, x]
        yield part, np.broadcast_to(colours, (len(colours), 3))


def _trusted_depth(export: ExportInputs, view: str, instant: str) -> np.ndarray:
    """Return (row, column) z, NaN where the picture gives little evidence for it."""
    doubtful = export.picture(view, instant).max(axis=2) < _BLACK
    if (confidence := export.result.confidence(view, instant)) is not None:
        doubtful = confidence < np.where(doubtful, _LEAST_CONFIDENCE_OF_BLACK, _LEAST_CONFIDENCE)
    return np.where(doubtful, np.float32(np.nan), export.result.depth(view, instant))


def _warn_of_misfits(export: ExportInputs, cameras: Mapping[str, Camera]) -> None:
    views = export.result.views
    if moved := [view for view in cameras if views[view].correction_px > _MISPLACED_PX]:
        logger.warning(
            "The pictures of %s are over a pixel away from their calibration, which is exported "
            "as it is. Calibrate poses again for a sharp model.",
            listed(moved),
        )
    skew_px = {
        view: abs(one.intrinsics[0, 1] / one.intrinsics[1, 1]) * views[view].size_px[1] / 2
        for view, one in cameras.items()
    }
    if (worst_px := max(skew_px.values())) > _EXACT_PX:
        logger.warning("The format has no skew, which moves pixels by up to %.2f.", worst_px)

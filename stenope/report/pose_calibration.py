"""The report of a pose calibration: the cameras in space, and each one's coverage and residuals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from markupsafe import Markup

from stenope.model.camera import Camera
from stenope.report.page import number, write_page
from stenope.report.pictures import picture_uri
from stenope.report.plots import PALETTE, PlotSeries, plot

_MOST_DOTS = 1500
_PICTURE_WIDTH_PX = 520
_COVERAGE_CELLS = (8, 6)


@dataclass(frozen=True, eq=False)
class LensEvidence:
    """What one device saw.

    Attributes:
        picture: (row, column) uint8, one of its pictures at any size.
        pixels: (point, 2) observed, as ``residuals`` are the fit's errors there.
    """

    name: str
    camera: Camera
    picture: np.ndarray | None
    pixels: np.ndarray
    residuals: np.ndarray
    picture_count: int
    focal_uncertainty_px: float | None

    @property
    def coverage(self) -> float:
        """The share of a coarse grid's cells that hold a point."""
        cells = (self.pixels + 0.5) / self.camera.size_px * _COVERAGE_CELLS // 1
        return len(np.unique(cells, axis=0)) / float(np.prod(_COVERAGE_CELLS))


def write_report(
    path: Path,
    source: str,
    *,
    facts: Sequence[tuple[str, object]],
    warnings: Sequence[str],
    cameras: Mapping[str, Camera],
    points_world: np.ndarray,
    metric: bool,
    baselines: Sequence[tuple[str, str, float]],
    lenses: Sequence[LensEvidence],
) -> None:
    """Write the page. Lengths are shown in millimetres where they are metric."""
    scale, unit = (1000.0, "mm") if metric else (1.0, "arbitrary units")
    write_page(
        path,
        "pose_calibration.html",
        title="Pose calibration",
        subtitle=source,
        facts=facts,
        warnings=warnings,
        above=_in_space(cameras, points_world, 2, scale, unit),
        behind=_in_space(cameras, points_world[:0], 1, scale, unit),
        lens_rows=[_lens_row(lens) for lens in lenses],
        unit=unit,
        baselines=[(view, nearest, number(scale * gap, 4)) for nearest, view, gap in baselines],
        lenses=[(lens.name, _coverage(lens), _residuals(lens)) for lens in lenses],
    )


def _thin(points: np.ndarray) -> np.ndarray:
    return points[:: 1 + len(points) // _MOST_DOTS]


def _lens_row(lens: LensEvidence) -> list[object]:
    (fx, _, cx), (_, fy, cy) = lens.camera.intrinsics[:2].tolist()
    doubt = f" ± {number(lens.focal_uncertainty_px, 2)} (95%)" if lens.focal_uncertainty_px else ""
    doubt = " (a guess)" if lens.focal_uncertainty_px == np.inf else doubt
    rms_px = float(np.sqrt(2 * np.mean(lens.residuals**2)))
    return [
        *(lens.name, lens.picture_count, len(lens.pixels), f"{lens.coverage:.0%}", rms_px),
        *(f"{fx:.1f}, {fy:.1f}{doubt}", f"{cx:.1f}, {cy:.1f}", lens.camera.distortion.round(4)),
    ]


def _in_space(
    cameras: Mapping[str, Camera], points: np.ndarray, axis: int, scale: float, unit: str
) -> Markup:
    """The world's x across, and up the page its z or, for ``axis`` 1, its -y."""
    right, up = scale * np.eye(3)[0], scale * np.eye(3)[axis] * (1 if axis == 2 else -1)
    centres = np.array([camera.centre_world for camera in cameras.values()])
    if len(points):
        distances = np.linalg.norm(points - centres.mean(axis=0), axis=1)
        points = _thin(points[distances < 3 * np.median(distances)])
    length = 0.06 * (float(np.ptp(np.vstack([centres, points]), axis=0).max()) or 1.0)
    outlines = np.concatenate([_frustum(camera, length) for camera in cameras.values()])
    series = [
        PlotSeries(
            "points" if len(points) else "", points @ right, points @ up, "dots", PALETTE[-1]
        ),
        PlotSeries("", outlines @ right, outlines @ up, "line", PALETTE[0]),
        PlotSeries("cameras", centres[1:] @ right, centres[1:] @ up, "dots", PALETTE[0]),
        PlotSeries(next(iter(cameras)), centres[:1] @ right, centres[:1] @ up, "dots", PALETTE[1]),
    ]
    upwards = "z" if axis == 2 else "−y"
    return plot(series, f"x, {unit}", f"{upwards}, {unit}", equal_scales=True)


def _frustum(camera: Camera, length: float) -> np.ndarray:
    """(point, 3) path round a camera's field of view, ending in a gap."""
    width, height = camera.size_px or (1, 1)
    corners = np.array([[0, 0, 1], [width, 0, 1], [width, height, 1], [0, height, 1]])
    rays = np.vstack([corners @ np.linalg.inv(camera.intrinsics).T * length, np.zeros(3)])
    path = rays[[4, 0, 1, 4, 2, 3, 4, 1, 2, 3, 0]] @ camera.cam_from_world[:3, :3]
    return np.vstack([path + camera.centre_world, np.full(3, np.nan)])


def _coverage(lens: LensEvidence) -> str:
    width, height = lens.camera.size_px or (1, 1)
    zoom = _PICTURE_WIDTH_PX / max(width, height)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    picture = np.full(size[::-1], 60, np.uint8) if lens.picture is None else lens.picture
    canvas = cv2.cvtColor(cv2.resize(picture, size) // 2, cv2.COLOR_GRAY2RGB)
    errors = np.linalg.norm(lens.residuals, axis=1)
    for x, y, error in _thin(np.column_stack([(lens.pixels + 0.5) * zoom, errors])):
        colour = (90, 230, 150) if error < 0.5 else (255, 200, 60) if error < 1 else (255, 80, 80)
        cv2.circle(canvas, (int(x), int(y)), 2, colour, -1, cv2.LINE_AA)
    return picture_uri(canvas)


def _residuals(lens: LensEvidence) -> Markup:
    x, y = _thin(lens.residuals).T
    return plot([PlotSeries("", x, y, "dots")], "x, px", "y, px", equal_scales=True)

"""What the pictures told of a rig's geometry."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from stenope.model.geometry import Geometry
from stenope.model.wording import listed

Verdict = Literal["agrees", "corrected", "disagrees", "unverified", "unknown"]

_TOO_FEW_FOR_SCALE = (
    "The scale of the depth could not be verified, since that takes three cameras whose pictures "
    "match clearly. It is as right as the camera file's baselines."
)
_HEADINGS = (
    *("left", "up and left", "up", "up and right"),
    *("right", "down and right", "down", "down and left"),
)


@dataclass(frozen=True)
class ViewFinding:
    """How one view fits the rest.

    Attributes:
        name: the view's.
        verdict: "corrected" is a calibrated camera that was found elsewhere than its file says.
            "disagrees" is a view that matches nothing: covered, of another scene, or far from its
            stated pose. "unverified" matches the others, but their stated places contradict each
            other and any of them may be the wrong one. "unknown" has too little texture or overlap
            to judge.
        agreement: the share of tie points in its field that it matches; None if "unknown".
        correction_px: how far refinement moved the tie points in this view, as an RMS.
        shift_px: (x, y) move at the middle of the tie points and of the disparity range.
        rotation_deg: clockwise on the screen.
        scale: against the regular grid or the calibration.
    """

    name: str
    verdict: Verdict
    agreement: float | None
    correction_px: float
    shift_px: tuple[float, float]
    rotation_deg: float
    scale: float


@dataclass(frozen=True)
class GridFinding:
    """The regular grid that fits best.

    Both steps are None for views that fit no grid. Disparity's unit is then the usual distance
    between a view and its nearest neighbour.

    Attributes:
        column_step: (x, y) pixels that a point of disparity 1 moves per step to the next column;
            (-1, 0) in an upright grid. None in a single column.
        row_step: the same for the next row; (0, -1) in an upright, square grid. None in one row.
        parallax: whether anything moves from view to view. If not, the steps are assumed.
    """

    column_step: tuple[float, float] | None
    row_step: tuple[float, float] | None
    parallax: bool

    @property
    def swapped(self) -> bool:
        """Whether what the names call a row runs up and down the picture, or a column across."""
        if self.column_step:
            return abs(self.column_step[1]) > abs(self.column_step[0])
        return self.row_step is not None and abs(self.row_step[0]) > abs(self.row_step[1])

    @property
    def row_flipped(self) -> bool:
        """Whether one axis is numbered backwards. The pictures cannot tell which."""
        if not (self.column_step and self.row_step):
            return False
        return self.row_step[0 if self.swapped else 1] > 0

    @property
    def spacing_ratio(self) -> float | None:
        """The distance between rows over that between columns."""
        return math.hypot(*self.row_step) if self.column_step and self.row_step else None

    def describe(self) -> str:
        """A sentence or two for a report."""
        if not self.parallax:
            return "The views show no parallax."
        if not (self.column_step or self.row_step):
            return "The views form no grid in this order, so each was placed from the pictures."
        steps = {"column": self.column_step, "row": self.row_step}
        moves = [f"{_heading(step)} in the next {axis}" for axis, step in steps.items() if step]
        text = f"A point of positive disparity moves {', and '.join(moves)}."
        if self.spacing_ratio is not None:
            text += f" Rows are {self.spacing_ratio:.2f} times as far apart as columns."
        if self.swapped:
            text += " Rows and columns are swapped."
        return text + (" The row axis is flipped." if self.row_flipped else "")


def _heading(step: tuple[float, float]) -> str:
    return _HEADINGS[round(math.atan2(-step[1], -step[0]) / (math.pi / 4)) % 8]


@dataclass(frozen=True)
class ScaleFinding:
    """Whether calibrated cameras' spacings, on which the scale of depth rests, were borne out.

    Attributes:
        verified: three or more cameras agree on it, so no single wrong entry has set it.
        depth_factors: if the cameras contradict each other, the least and the greatest factor
            that would put the depth right, by the word of any two of them.
    """

    verified: bool
    depth_factors: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class GeometrySurvey:
    """A geometry, with the evidence for it.

    Attributes:
        geometry: refined on the pictures.
        views: one finding for each view, in order.
        grid: None for calibrated cameras and for one view alone.
        ties_px: (point, view, 2) float32 (x, y) at which the geometry puts textured points of the
            scene; NaN outside a view, and in views too far from the point's own to compare.
        scale: None without cameras.
    """

    geometry: Geometry
    views: tuple[ViewFinding, ...]
    grid: GridFinding | None
    ties_px: np.ndarray
    scale: ScaleFinding | None = None

    def named(self, verdict: Verdict) -> list[str]:
        """The names of the views with this verdict."""
        return [view.name for view in self.views if view.verdict == verdict]

    def warnings(self) -> list[str]:
        """Sentences on what the pictures say against the camera file."""
        lines = []
        if corrected := self.named("corrected"):
            lines.append(
                f"The pictures contradict the pose of {listed(corrected)}, which was corrected for "
                "this run. A camera may have been bumped: calibrate the poses again."
            )
        if self.scale and self.scale.depth_factors:
            least, most = self.scale.depth_factors
            how = f", so true depth may be {least:.2g} to {most:.2g} times the result"
            lines.append(
                "The scale of the depth could not be verified. The pictures contradict the places "
                f"of {listed(self.named('unverified'))} in the camera file, and do not show which "
                f"entry is wrong{how if most > least else ''}. The denoised views do not suffer. "
                "Denoise more views together, or calibrate the poses again."
            )
        elif self.scale and not self.scale.verified and (corrected or self.named("disagrees")):
            lines.append(_TOO_FEW_FOR_SCALE)
        return lines

    def notes(self) -> list[str]:
        """Sentences on what was found, and on what the pictures could not check."""
        if self.grid:
            return [self.grid.describe()]
        unchecked = self.scale and not self.scale.verified and len(self.views) > 1
        return [_TOO_FEW_FOR_SCALE] if unchecked and not self.warnings() else []

    def summary(self) -> dict[str, Any]:
        """The findings as JSON's types. With cameras, disparity is 1/z."""
        ranges = self.geometry.disparity_range
        grid = self.grid and asdict(self.grid) | {
            "row_flipped": self.grid.row_flipped,
            "swapped": self.grid.swapped,
            "spacing_ratio": self.grid.spacing_ratio,
            "description": self.grid.describe(),
        }
        return {
            "calibrated": self.geometry.calibrated,
            "grid": grid,
            "scale_verified": self.scale and self.scale.verified,
            "disparity_range": [float(ranges.min()), float(ranges.max())],
            "tie_points": len(self.ties_px),
            "views": [
                asdict(view) | {"disparity_range": span.tolist()}
                for view, span in zip(self.views, ranges, strict=True)
            ],
        }

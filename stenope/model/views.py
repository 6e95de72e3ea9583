"""Views of one instant, as they enter and leave the denoiser."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.model.camera import Camera
from stenope.model.noise import NoiseModel

BAYER_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")


def shifted_pattern(bayer: str | None, x: int, y: int) -> str | None:
    """The pattern of a mosaic's crop that starts at pixel (x, y); None stays None."""
    if bayer is None:
        return None
    return "".join(bayer[(y + row) % 2 * 2 + (x + col) % 2] for row in (0, 1) for col in (0, 1))


@dataclass(frozen=True, eq=False)
class View:
    """One picture, with what is known of the camera that took it.

    Attributes:
        name: the file's stem, or the device and stop.
        image: (row, column, channel) in the file's own counts and number type; RGB, or one channel
            for grey and for a mosaic.
        noise: None to have it measured from the pictures.
        camera: None for a view in a row or grid.
        grid_position: (row, column) in steps, for a view without a camera. Which way each axis
            runs, and how long its step is, are measured from the pictures.
        weights: (row, column) trust in each sample, from 0 (missing) to 1.
        bayer: colours of the top-left 2×2 samples, row by row, if this is known to be a mosaic.
    """

    name: str
    image: np.ndarray
    noise: NoiseModel | None = None
    camera: Camera | None = None
    grid_position: tuple[float, float] | None = None
    weights: np.ndarray | None = None
    bayer: str | None = None

    def cropped(self, x: int, y: int, width: int, height: int) -> "View":
        """The part whose first pixel is (x, y), sharing this view's memory.

        The camera stays the whole view's: a crop's geometry comes from ``Geometry.cropped``.
        """
        window = np.s_[y : y + height, x : x + width]
        return replace(
            self,
            image=self.image[window],
            weights=None if self.weights is None else self.weights[window],
            bayer=shifted_pattern(self.bayer, x, y),
        )


ViewSet = Sequence[View]
"""Every view of one instant. Sizes may differ."""


@dataclass(frozen=True, eq=False)
class DenoisedView:
    """A view's result, on its own pixel grid.

    Attributes:
        name: the view's.
        image: (row, column, channel) float32 in the input's own counts; RGB for a mosaic.
        depth: (row, column) float32, NaN where unknown. With cameras it is z in their length unit;
            in a grid, the pixels that a point moves left per step to the next column.
        helping_views: (row, column) float32, how many views' worth of samples each pixel got,
            its own included. None for methods that do not weigh views.
        confidence: (row, column) float32 trust in the depth, from 0 to 1. None where the depth
            was not refined.
        helping_instants: (row, column) float32, how many instants' worth of samples each pixel
            got, which multiplies ``helping_views``. None where no other instant was used.
    """

    name: str
    image: np.ndarray
    depth: np.ndarray
    helping_views: np.ndarray | None = None
    confidence: np.ndarray | None = None
    helping_instants: np.ndarray | None = None

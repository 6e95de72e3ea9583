"""Time-of-flight frames, and what is made of them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from stenope.model.errors import InputError

# Whatever lies outside is some camera's mark for no measurement, such as the largest float.
_DEPTHS_M = np.float32(1e-9), np.float32(1e6)
_AMPLITUDES = np.float32(0), np.float32(1e15)


@dataclass(frozen=True, eq=False)
class DepthFrame:
    """One exposure of a time-of-flight camera.

    Attributes:
        depth_m: (row, column) radial range or z. Zero, negative and infinite values become NaN.
        amplitude: (row, column) strength of the return, in any unit. NaN where it is unknown.
        wrap_m: the radial range at which the phase starts again, where known.
        rays: (row, column, 3) point of each pixel at a depth of one, where known: of unit length
            for radial range, with a last component of one for z.
    """

    depth_m: np.ndarray
    amplitude: np.ndarray | None = None
    wrap_m: float | None = None
    rays: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.depth_m.ndim != 2:
            raise InputError(f"A depth frame has rows and columns, not {self.depth_m.shape}.")
        object.__setattr__(self, "depth_m", _or_nan(self.depth_m, *_DEPTHS_M))
        if self.rays is not None and np.shape(self.rays) != (*self.depth_m.shape, 3):
            raise InputError(
                f"The rays have the shape {np.shape(self.rays)}, and the depth "
                f"{self.depth_m.shape}. Give a ray of three components for each pixel."
            )
        if self.amplitude is None:
            return
        if self.amplitude.shape != self.depth_m.shape:
            raise InputError(
                f"The amplitude's shape {self.amplitude.shape} differs from the depth's "
                f"{self.depth_m.shape}. Give the amplitude that was recorded with this depth."
            )
        object.__setattr__(self, "amplitude", _or_nan(self.amplitude, *_AMPLITUDES))

    @property
    def range_per_depth(self) -> np.ndarray | float:
        """What turns this frame's depth into radial range. Without rays, the two are the same."""
        if self.rays is None:
            return 1.0
        return np.sqrt(np.einsum("ijk,ijk->ij", self.rays, self.rays)).astype(np.float32)


def _or_nan(values: np.ndarray, least: np.float32, most: np.float32) -> np.ndarray:
    allowed = (values >= least) & (values <= most)
    return np.where(allowed, values, np.float32(np.nan)).astype(np.float32)


class Pixel(IntEnum):
    """The values of a result's mask."""

    HOLE = 0
    VALID = 1
    FLYING = 2
    FILLED = 3
    WRAPPED = 4
    """On a surface that continues past the wrap distance, and is that much farther."""


@dataclass(frozen=True, eq=False)
class DenoisedDepth:
    """A filtered frame. Every array is (row, column).

    Attributes:
        frame: the result, radial or z as the input was, with the wrap distance that was used.
        mask: uint8 ``Pixel`` values.
        noise_m: the deviation of the input's noise.
        contexts: the class that each pixel was filtered in.
    """

    frame: DepthFrame
    mask: np.ndarray
    noise_m: np.ndarray
    contexts: np.ndarray


@dataclass(frozen=True, eq=False)
class Motion:
    """How a series of frames departs from a still scene.

    Attributes:
        shifts_px: (frame, 2) x and y of each frame against the first.
        offsets_m: (frame,) change of the typical range against the first.
        drift_px: the greatest distance between two frames' shifts.
        drift_m: the greatest difference between two frames' offsets.
        moved_share: of the measured pixels, those where something passed or changed.
        faults: in words, each reason why the scene as a whole is not still.
    """

    shifts_px: np.ndarray
    offsets_m: np.ndarray
    drift_px: float
    drift_m: float
    moved_share: float
    faults: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class DepthTruth:
    """The mean of still frames. Every array is (row, column).

    Attributes:
        frame: the mean depth and amplitude, with the wrap distance that was used.
        deviation_m: of one frame about the mean.
        uncertainty_m: the standard error of the mean.
        count: how many frames the mean holds.
        two_surfaces: where frames that saw another surface were left out.
        wrapped: where a surface continues past the wrap distance, and only seems to be near.
    """

    frame: DepthFrame
    deviation_m: np.ndarray
    uncertainty_m: np.ndarray
    count: np.ndarray
    two_surfaces: np.ndarray
    motion: Motion
    wrapped: np.ndarray

"""All views in one padded array, a plane for each opponent colour, as the kernels read them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stenope.jit.compiled import aligned_zeros

MARGIN = 16
"""Mirrored pixels round each view, so that no kernel checks a bound."""


@dataclass(frozen=True, eq=False)
class Planes:
    """Pictures of unequal size. A view's pixel (0, 0) is at ``[MARGIN, MARGIN]``.

    Attributes:
        data: (view, channel, row, column) float32.
        sizes: (view, 2) int64 width and height, without margins.
    """

    data: np.ndarray
    sizes: np.ndarray

    @classmethod
    def zeros(cls, sizes: Sequence[Sequence[int]] | np.ndarray, channels: int) -> "Planes":
        """Black views of the given (width, height)."""
        sizes = np.array(sizes, np.int64)
        width, height = sizes.max(axis=0) + 2 * MARGIN
        # An odd count of cache lines in a row keeps a patch's rows out of each other's cache set.
        stride = (-(-width // 16) | 1) * 16
        return cls(aligned_zeros((len(sizes), channels, height, stride)), sizes)

    @classmethod
    def of(cls, picture: np.ndarray) -> "Planes":
        """One (channel, row, column) picture."""
        planes = cls.zeros([picture.shape[:0:-1]], len(picture))
        planes.put(0, picture)
        return planes

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def channels(self) -> int:
        return self.data.shape[1]

    def inner(self, view: int) -> np.ndarray:
        """(channel, row, column) window on one view, without its margin."""
        width, height = self.sizes[view]
        return self.data[view, :, MARGIN : MARGIN + height, MARGIN : MARGIN + width]

    def put(self, view: int, planes: Sequence[np.ndarray] | np.ndarray) -> None:
        """Store (channel, row, column) values and mirror them into the margin."""
        width, height = self.sizes[view] + 2 * MARGIN
        for plane, padded in zip(planes, self.data[view, :, :height, :width], strict=True):
            cv2.copyMakeBorder(plane, MARGIN, MARGIN, MARGIN, MARGIN, cv2.BORDER_REFLECT, padded)


def reduced(picture: np.ndarray, factor: int) -> np.ndarray:
    """The means of a (channel, row, column) picture over squares, the last ones filled out."""
    if factor == 1:
        return picture
    if any(length % factor for length in picture.shape[1:]):
        picture = np.pad(picture, [(0, 0), *((0, -n % factor) for n in picture.shape[1:])], "edge")
    size = (picture.shape[2] // factor, picture.shape[1] // factor)
    return np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in picture])


def enlarged(plane: np.ndarray, factor: int, shape: Sequence[int], how: int) -> np.ndarray:
    """Undo ``reduced`` on one plane, by one of OpenCV's interpolations."""
    full = cv2.resize(plane, None, fx=factor, fy=factor, interpolation=how)
    return np.ascontiguousarray(full[: shape[0], : shape[1]])

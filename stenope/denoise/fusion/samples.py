"""The noisy views as the method works on them: opponent colours of about equal noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from stenope.denoise.fusion.demosaic import demosaic, demosaic_spectrum
from stenope.denoise.fusion.mosaic import SPREAD_VARIANCE, spread
from stenope.denoise.fusion.stack_plan import BLOCK_PX
from stenope.denoise.planes import Planes, reduced
from stenope.denoise.stabilised import StabilisedView
from stenope.jit.compiled import thread_map
from stenope.model.noise import OPPONENT, NoiseSpectrum

_LEAST_PRECISION = 1e-3
_MOST_FURTHER_WIDENING = 5.0
_ALIASING_KEPT = 0.2


@dataclass(frozen=True, eq=False)
class Samples:
    """Views whose noise has a variance of about ``1 / precision`` in every channel.

    Attributes:
        planes: the pictures.
        precision: one plane a view, zero in the margins.
        block_precision: (view, block row, block column) its means, above zero.
        spectrum: of the noise at precision 1. Its colour axes are the map that gave the planes.
        disagreement: the variance by which matched views may differ, over the noise's.
        aliasing: one plane a view, if any is a mosaic: the variance that guessing its colours adds.
            It differs from view to view as noise does, so ``precision`` allows for it.
    """

    planes: Planes
    precision: Planes
    block_precision: np.ndarray
    spectrum: NoiseSpectrum
    disagreement: float = 1.0
    aliasing: Planes | None = None

    @property
    def pilot_spread(self) -> float:
        """How much pilots that agree differ, squared, over those of white noise in three colours.

        Noise that is stronger in places gets into the pilots there, and parts them more.
        """
        widening = self.disagreement * min(self.disagreement, _MOST_FURTHER_WIDENING)
        return widening * (self.planes.channels / 3) ** 0.5

    def unmerged_precision(self, view: int, of_noise: float | np.ndarray) -> float | np.ndarray:
        """A view's own precision, as one value or (row, column), from that of its noise alone."""
        if self.aliasing is None:
            return of_noise
        return of_noise / (1 + of_noise * self.aliasing.inner(view)[0])

    def with_less_aliasing(self) -> "Samples":
        """The samples, once a merge and a pass of ridge regression have improved their pilot."""
        assert self.aliasing is not None
        return replace(
            self, aliasing=replace(self.aliasing, data=self.aliasing.data * _ALIASING_KEPT)
        )

    def to_rgb(self, picture: np.ndarray) -> np.ndarray:
        """(row, column, channel) in the views' own colours, from (channel, row, column)."""
        image = cv2.transform(cv2.merge(list(picture)), np.linalg.inv(self.spectrum.colour_axes))
        return image.reshape(*picture.shape[1:], -1)


def gather_samples(views: Sequence[StabilisedView], disagreement: float) -> Samples:
    """Pack the views. Mosaics are interpolated, with the noise spectrum that this gives them."""
    channels = 3 if views[0].bayer else views[0].image.shape[2]
    spectrum = views[0].noise_spectrum or NoiseSpectrum.white(channels)
    spectrum = (demosaic_spectrum() if views[0].bayer else spectrum).levelled()
    from_rgb = spectrum.colour_axes
    sizes = np.array([view.image.shape[1::-1] for view in views])
    planes, precision = Planes.zeros(sizes, channels), Planes.zeros(sizes, 1)
    blocks = np.ones((len(views), *(sizes.max(axis=0)[::-1] // BLOCK_PX + 1)), np.float32)
    aliasing = Planes.zeros(sizes, 1) if any(view.bayer for view in views) else None
    samples = Samples(planes, precision, blocks, spectrum, disagreement, aliasing)

    def pack(index: int) -> None:
        view, image = views[index], views[index].image
        if view.bayer and aliasing is not None:
            image, aliasing.inner(index)[0] = demosaic(image[..., 0], view.bayer, view.precision)
        planes.put(index, cv2.split(cv2.transform(image, from_rgb)))
        precision.inner(index)[0] = samples.unmerged_precision(index, view.precision)
        blocks[index] = block_precision(precision.inner(index)[0], sizes.max(axis=0))

    thread_map(pack, range(len(views)))
    return samples


def block_precision(precision: np.ndarray, size_px: np.ndarray) -> np.ndarray:
    """How far to trust a patch centred in each block of a frame with this (width, height).

    A few missing samples matter little, having been filled in; many make the patch plain wrong.
    """
    both = np.stack([precision, precision > 0], dtype=np.float32)
    mean, present = (cv2.blur(plane, (3, 3)) for plane in reduced(both, BLOCK_PX))
    blocks = np.ones(size_px[::-1] // BLOCK_PX + 1, np.float32)
    blocks[: mean.shape[0], : mean.shape[1]] = np.maximum(mean * present**16, _LEAST_PRECISION)
    return blocks


def raw_samples(
    samples: Samples, pilot: Planes, views: Sequence[StabilisedView]
) -> tuple[Samples, Planes]:
    """Return each mosaic's own samples in place of interpolated ones, and the pilot on their scale.

    The noise is then white, and the colours that a pixel lacks come from the other views.
    """
    from_rgb = OPPONENT / np.sqrt(OPPONENT**2 @ SPREAD_VARIANCE)[:, None]
    planes, rescaled, precision = (Planes.zeros(pilot.sizes, count) for count in (3, 3, 1))

    def pack(index: int) -> None:
        view, guess = views[index], samples.to_rgb(pilot.inner(index))
        image = spread(view.image[..., 0], view.bayer, guess) if view.bayer else view.image
        planes.put(index, cv2.split(cv2.transform(image, from_rgb)))
        precision.inner(index)[0] = samples.unmerged_precision(index, view.precision)
        rescaled.put(index, cv2.split(cv2.transform(guess, from_rgb)))

    thread_map(pack, range(len(views)))
    spectrum = replace(NoiseSpectrum.white(3), colour_axes=from_rgb)
    return replace(samples, planes=planes, precision=precision, spectrum=spectrum), rescaled

"""The noisy views as the method works on them: opponent colours of about equal noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from stenope.denoise.fusion.demosaic import demosaic, demosaic_spectrum
from stenope.denoise.fusion.mosaic import SPREAD_VARIANCE, spread
from stenope.denoise.fusion.placing import PATCH
from stenope.denoise.fusion.stack_plan import BLOCK_PX
from stenope.denoise.planes import Planes, reduced
from stenope.denoise.stabilised import OPPONENT, StabilisedView
from stenope.imaging.compiled import thread_map

_LEAST_PRECISION = 1e-3


@dataclass(frozen=True, eq=False)
class Samples:
    """Views whose noise has a variance of about ``1 / precision`` in every channel.

    Attributes:
        planes: the pictures.
        precision: one plane a view, zero in the margins.
        block_precision: (view, block row, block column) its means, above zero.
        spectrum: (channel, 8, 8) variance of the noise's DCT coefficients at precision 1.
        from_rgb: (channel, channel) the map that gave the planes.
        aliasing: one plane a view, if any is a mosaic: the variance that guessing its colours adds.
            It differs from view to view as noise does, so ``precision`` allows for it.
    """

    planes: Planes
    precision: Planes
    block_precision: np.ndarray
    spectrum: np.ndarray
    from_rgb: np.ndarray
    aliasing: Planes | None = None

    def band_variance(self, halvings: int) -> float:
        """The noise's spectral level in what a picture keeps when it is halved so often."""
        kept = max(PATCH >> halvings, 1)
        return float(_level(self.spectrum[:, :kept, :kept]).mean())

    def unmerged_precision(self, view: int, of_noise: float | np.ndarray) -> float | np.ndarray:
        """A view's own precision, as one value or (row, column), from that of its noise alone."""
        if self.aliasing is None:
            return of_noise
        return of_noise / (1 + of_noise * self.aliasing.inner(view)[0])

    def to_rgb(self, picture: np.ndarray) -> np.ndarray:
        """(row, column, channel) in the views' own colours, from (channel, row, column)."""
        image = cv2.transform(cv2.merge(list(picture)), np.linalg.inv(self.from_rgb))
        return image.reshape(*picture.shape[1:], -1)


def _level(spectrum: np.ndarray) -> np.ndarray:
    """(channel,) the variance of white noise that does as much harm; 1 for a flat spectrum of 1."""
    return (spectrum**2).sum(axis=(1, 2)) / spectrum.sum(axis=(1, 2))


def gather_samples(views: Sequence[StabilisedView]) -> Samples:
    """Pack the views. Mosaics are interpolated, with the noise spectrum that this gives them."""
    channels = 3 if views[0].bayer else views[0].image.shape[2]
    spectrum = np.mean([_spectrum_of(view, channels) for view in views], axis=0)
    level = _level(spectrum)
    from_rgb = (OPPONENT if channels == 3 else np.eye(1)) / np.sqrt(level)[:, None]
    sizes = np.array([view.image.shape[1::-1] for view in views])
    planes, precision = Planes.zeros(sizes, channels), Planes.zeros(sizes, 1)
    blocks = np.ones((len(views), *(sizes.max(axis=0)[::-1] // BLOCK_PX + 1)), np.float32)
    spectrum = np.maximum(spectrum / level[:, None, None], 1e-4).astype(np.float32)
    aliasing = Planes.zeros(sizes, 1) if any(view.bayer for view in views) else None
    samples = Samples(planes, precision, blocks, spectrum, from_rgb, aliasing)

    def pack(index: int) -> None:
        view, image = views[index], views[index].image
        if view.bayer and aliasing is not None:
            image, aliasing.inner(index)[0] = demosaic(image[..., 0], view.bayer, view.precision)
        planes.put(index, cv2.split(cv2.transform(image, from_rgb)))
        precision.inner(index)[0] = samples.unmerged_precision(index, view.precision)
        means = _patch_precision(precision.inner(index)[0])
        blocks[index, : means.shape[0], : means.shape[1]] = np.maximum(means, _LEAST_PRECISION)

    thread_map(pack, range(len(views)))
    return samples


def _patch_precision(precision: np.ndarray) -> np.ndarray:
    """How far to trust a patch centred in each block.

    A few missing samples matter little, having been filled in; many make the patch plain wrong.
    """
    both = np.stack([precision, precision > 0], dtype=np.float32)
    mean, present = (cv2.blur(plane, (3, 3)) for plane in reduced(both, BLOCK_PX))
    return mean * present**16


def _spectrum_of(view: StabilisedView, channels: int) -> np.ndarray:
    if view.bayer:
        return demosaic_spectrum()
    return np.ones((channels, PATCH, PATCH)) if view.noise_spectrum is None else view.noise_spectrum


def with_raw_samples(samples: Samples, pilot: Planes, views: Sequence[StabilisedView]) -> Samples:
    """Put each mosaic's own samples in place of its interpolated ones, in the same arrays.

    The noise is then white, and the colours that a pixel lacks come from the other views. The
    pilot is rescaled to match.
    """
    from_rgb = OPPONENT / np.sqrt(OPPONENT**2 @ SPREAD_VARIANCE)[:, None]

    def repack(index: int) -> None:
        view, guess = views[index], samples.to_rgb(pilot.inner(index))
        image = spread(view.image[..., 0], view.bayer, guess) if view.bayer else view.image
        samples.planes.put(index, cv2.split(cv2.transform(image, from_rgb)))
        samples.precision.inner(index)[0] = samples.unmerged_precision(index, view.precision)
        pilot.put(index, cv2.split(cv2.transform(guess, from_rgb)))

    thread_map(repack, range(len(views)))
    return replace(samples, spectrum=np.ones_like(samples.spectrum), from_rgb=from_rgb)

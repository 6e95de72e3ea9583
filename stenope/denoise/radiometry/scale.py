"""The one scale on which a rig's views meet: equal brightness, and noise of variance 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.stabilised import StabilisedView
from stenope.imaging.bayer import colour_planes
from stenope.imaging.stabilise import Stabiliser
from stenope.model.noise import NoiseModel, NoiseSpectrum, per_channel
from stenope.model.views import View

_FEW_PHOTONS = 1.25
_LOCAL_PX = (33, 33)  # Twice over, this reaches as far as a tile's margin.

_stabiliser = lru_cache(maxsize=64)(Stabiliser)  # Keeps the inverse's table from tile to tile.


@dataclass(frozen=True, eq=False)
class SharedScale:
    """The rig's typical camera, whose transform serves every view so that their values agree.

    Attributes:
        noise: of its light.
        typical_light: where views' noise is compared.
        spectrum: as in ``StabilisedView``.
    """

    noise: NoiseModel
    typical_light: float
    spectrum: NoiseSpectrum | None = None

    def stabilise(self, light: View, sensor: SensorModel) -> StabilisedView:
        """Return a view, as ``sensor.light`` gave it, for the default method."""
        image = self._by_colour(Stabiliser.forward, light.image, light.bayer)
        precision = self.precision(sensor, image.shape)
        if light.weights is not None:
            precision = precision * light.weights
        return StabilisedView(image, precision, light.bayer, self.spectrum)

    def light(self, estimate: np.ndarray, view: View, sensor: SensorModel) -> np.ndarray:
        """Return the light that a view's (row, column, channel) stabilised estimate stands for."""
        light = self._by_colour(Stabiliser.inverse, estimate, None)
        noise = self.noise.averaged()
        photon = float(np.mean(noise.kappa))
        if self.typical_light < _FEW_PHOTONS * photon and np.mean(noise.tau2) < photon**2:
            light *= _lost_brightness(light, sensor.light(view), 0.05 * photon)[..., None]
        return light

    def precision(self, sensor: SensorModel, shape: tuple[int, ...]) -> float | np.ndarray:
        """The typical camera's variance over this one's; (row, column) if it has shading."""
        typical, own = self.noise.averaged(), sensor.shared_noise().averaged()
        light = np.array(self.typical_light)
        read, shot = np.array([own.tau2, own.kappa * light]) / typical.variance(light)
        if (shading := sensor.shading_map(shape)) is None:
            return round(float(1 / (read + shot)), 6)
        return shading**2 / (float(read) + float(shot) * shading)

    def _by_colour(
        self,
        step: Callable[[Stabiliser, np.ndarray], np.ndarray],
        image: np.ndarray,
        bayer: str | None,
    ) -> np.ndarray:
        if self.noise == self.noise.channel(0):  # The channels are alike.
            return step(_stabiliser(self.noise), image)
        result = np.empty(image.shape, np.float32)
        planes = zip(colour_planes(image, bayer), colour_planes(result, bayer), strict=True)
        for (colour, plane), (_, target) in planes:
            target[:] = step(_stabiliser(self.noise.channel(colour)), plane)
        return result


def _lost_brightness(light: np.ndarray, noisy: View, least: float) -> np.ndarray:
    """The (row, column) factor that brings an estimate most of the way to the samples' local mean.

    Detail that is too faint to keep is averaged under a square root, which darkens it. Going all
    the way would bring back more of the noise than that is worth.
    """
    counts = np.array([1, 2, 1] if noisy.bayer else [1] * light.shape[2], np.float32)
    seen, kept = (
        np.maximum(cv2.blur(cv2.blur(grey, _LOCAL_PX), _LOCAL_PX), 0) + least
        for grey in (noisy.image.mean(axis=2), light @ (counts / counts.sum()))
    )
    return 1 + 0.7 * (seen / kept - 1)


def shared_scale(
    sensors: Sequence[SensorModel], thumbnails: Sequence[np.ndarray], spectrum: NoiseSpectrum | None
) -> SharedScale:
    """Return the scale of the median sound view. Thumbnails are in light, gains not taken out."""
    sound = [view for view, sensor in enumerate(sensors) if not sensor.fault]
    sound = sound or list(range(len(sensors)))
    means = [
        (thumbnails[v].mean(dtype=float) - sensors[v].offset) / np.mean(sensors[v].gain)
        for v in sound
    ]
    light = np.median(means)
    noises = [sensors[view].shared_noise() for view in sound]

    def limit(levels: list[float | None]) -> float | None:
        known = [level for level in levels if level is not None]
        return float(np.median(known)) if 2 * len(known) > len(levels) else None

    # One camera's model, not the median of each term, which might be no noise at all.
    middle = sorted(noises, key=lambda noise: np.mean(noise.variance(light)))[len(noises) // 2]
    noise = NoiseModel(
        per_channel(np.array(middle.tau2)),
        per_channel(np.array(middle.kappa)),
        floor_level=limit([noise.floor_level for noise in noises]),
        white_level=limit([noise.white_level for noise in noises]),
    )
    return SharedScale(noise, max(float(light), 0.1 * float(np.mean(noise.kappa))), spectrum)

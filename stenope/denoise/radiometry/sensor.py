"""One camera as the survey found it, and the way from its files to the rig's shared scale."""

from dataclasses import dataclass, field, replace

import numpy as np

from stenope.denoise.checks import filled
from stenope.denoise.radiometry.tone import ToneCurve
from stenope.imaging.bayer import colour_planes
from stenope.imaging.stabilise import unclip
from stenope.model.noise import NoiseModel, PerChannel, per_channel
from stenope.model.views import View, shifted_pattern

SHADING_POWERS = ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (4, 0), (2, 2), (0, 4))
"""Powers of (x, y) in the logarithm of a view's shading; the frame's corners are at radius 1."""


def shading_terms(pixels: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """Return the (point, term) values of ``SHADING_POWERS`` at (point, 2) pixels (x, y)."""
    x, y = (np.clip(_centred(pixels[:, axis], axis, size_px), -1, 1) for axis in (0, 1))
    x_powers, y_powers = (np.vander(each, 5, increasing=True) for each in (x, y))
    x_used, y_used = np.transpose(SHADING_POWERS)
    return x_powers[:, x_used] * y_powers[:, y_used]


def _centred(pixels: np.ndarray, axis: int, size_px: tuple[int, int]) -> np.ndarray:
    """Return x (axis 0) or y (axis 1) from the middle of a frame, in half diagonals."""
    return (pixels - (size_px[axis] - 1) / 2) / (np.hypot(*size_px) / 2)


def without_pattern(
    image: np.ndarray, pattern: np.ndarray, floor_level: float | None, white_level: float | None
) -> np.ndarray:
    """Return an image less a pattern of its shape. Clipped samples stay at their limit."""
    low = -np.inf if floor_level is None else floor_level
    high = np.inf if white_level is None else white_level
    return np.where((image <= low) | (image >= high), image, image - pattern)


@dataclass(frozen=True, eq=False)
class SensorModel:
    """What turns a scene's light into one view's samples.

    ``linear counts = black level + offset + gain × shading × light``, where light is on the scale
    of the rig's typical camera.

    Attributes:
        noise: in linear counts, which are the file's own unless there is a tone curve.
        size_px: (width, height) of the whole view.
        tone: the curve that the file went through, if any.
        noiseless: whether the view has no noise to remove; ``noise`` is then a token amount.
        bayer: the mosaic's pattern, if it is one.
        colours_known: False for a recognised mosaic, whose red and blue may be the other way round.
        gain: against the typical camera.
        offset: error of the black level, in linear counts.
        shading: coefficients of ``SHADING_POWERS``, or None where it is like the other views'.
        pattern: (row, column, channel) float32 counts that the sensor adds to every whole view.
        hot_pixels: (pixel, 2) as (x, y).
        row_noise: deviation of the offset that each row gets anew in every frame.
        row_offsets: (row,) in linear counts, for the instant that was last measured.
        fault: why the view is denoised alone, if it is.
        origin_px: where a crop's first pixel lies in the whole view.
    """

    noise: NoiseModel
    size_px: tuple[int, int]
    tone: ToneCurve | None = None
    noiseless: bool = False
    bayer: str | None = None
    colours_known: bool = True
    gain: PerChannel = 1.0
    offset: float = 0.0
    shading: np.ndarray | None = None
    pattern: np.ndarray | None = None
    hot_pixels: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int32))
    row_noise: float = 0.0
    row_offsets: np.ndarray | None = None
    fault: str | None = None
    origin_px: tuple[int, int] = (0, 0)

    def cropped(self, x: int, y: int) -> "SensorModel":
        """The sensor of the crop whose first pixel is (x, y)."""
        origin_px = (self.origin_px[0] + x, self.origin_px[1] + y)
        return replace(self, origin_px=origin_px, bayer=shifted_pattern(self.bayer, x, y))

    @property
    def stored_limits(self) -> tuple[float | None, float | None]:
        """The floor and white levels in the file's own counts."""
        floor, white = (
            level
            if level is None or self.tone is None
            else float(self.tone.encode(np.array(level)))
            for level in (self.noise.floor_level, self.noise.white_level)
        )
        return floor, white

    def variance(self, image: np.ndarray) -> np.ndarray:
        """Return the noise's variance, before clipping, at a (..., channel) result; file counts."""
        noise = self.noise if image.shape[-1] == 3 else self.noise.averaged()
        if self.tone is None:
            return noise.variance(image)
        linear = self.tone.decode(image)
        deviation = np.sqrt(noise.variance(linear))
        spread = self.tone.encode(linear + deviation) - self.tone.encode(linear - deviation)
        return np.square(spread / 2).astype(np.float32)

    def shared_noise(self) -> NoiseModel:
        """The noise of this view's light, where its shading is 1."""
        gain, zero = np.asarray(self.gain), np.add(self.noise.black_level, self.offset)
        floor, white = self.noise.floor_level, self.noise.white_level
        tau2 = np.maximum(self.noise.tau2 + np.multiply(self.noise.kappa, self.offset), 0)
        return NoiseModel(
            per_channel(tau2 / gain**2),
            per_channel(np.asarray(self.noise.kappa) / gain),
            floor_level=None if floor is None else float(np.mean((floor - zero) / gain)),
            white_level=None if white is None else float(np.mean((white - zero) / gain)),
        )

    def gains_at(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (point, 3) gain times shading at (point, 2) pixels of the whole view."""
        gains = np.ones((len(pixels), 3)) * self.gain
        if self.shading is None:
            return gains
        return gains * np.exp(shading_terms(pixels, self.size_px) @ self.shading)[:, None]

    def shading_map(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the (row, column) float32 shading of a view or crop of this shape."""
        if self.shading is None:
            return None
        x = _centred(np.arange(shape[1]) + self.origin_px[0], 0, self.size_px)
        y = _centred(np.arange(shape[0]) + self.origin_px[1], 1, self.size_px)
        logarithm = np.zeros(shape[:2], np.float32)
        for weight, (x_power, y_power) in zip(self.shading, SHADING_POWERS, strict=True):
            logarithm += np.outer(np.float32(weight * y**y_power), np.float32(x**x_power))
        return np.exp(logarithm)

    def light(self, view: View) -> View:
        """Return a checked view as float32 light, with its faults taken out.

        The image may be the view's own: do not write to it.
        """
        image, weights = self._without_hot_pixels(self.without_pattern(view))
        light = self.linear(image)
        if self.row_offsets is not None:
            top = self.origin_px[1]
            light = light - self.row_offsets[top : top + len(light), None, None]
        zero = per_channel(np.add(self.noise.black_level, self.offset))
        if zero != 0:
            light = light - self._spread(zero, light.shape)
        if self.gain != 1:
            light = light / self._spread(self.gain, light.shape)
        if (shading := self.shading_map(light.shape)) is not None:
            light = light / shading[..., None]
        return replace(
            view, image=light, weights=weights, noise=self.shared_noise(), bayer=self.bayer
        )

    def without_pattern(self, view: View) -> View:
        """Return a checked view, or the crop of one, with no fixed pattern."""
        if self.pattern is None:
            return view
        (x, y), (height, width) = self.origin_px, view.image.shape[:2]
        pattern = self.pattern[y : y + height, x : x + width]
        return replace(view, image=without_pattern(view.image, pattern, *self.stored_limits))

    def linear(self, image: np.ndarray) -> np.ndarray:
        """Return float32 linear counts, clipped samples at their stand-ins. May share memory."""
        linear = image if self.tone is None else self.tone.decode(image)
        if self.noise.floor_level is None and self.noise.white_level is None:
            return linear.astype(np.float32, copy=False)
        linear = linear.astype(np.float32)
        if self.noise == self.noise.channel(0):  # The channels are alike.
            unclip(linear, self.noise)
        else:
            for colour, plane in colour_planes(linear, self.bayer):
                unclip(plane, self.noise.channel(colour))
        return linear

    def counts(self, light: np.ndarray) -> np.ndarray:
        """Return (row, column, channel) noise-free light as linear counts, with no limits."""
        if (shading := self.shading_map(light.shape)) is not None:
            light = light * shading[..., None]
        if self.gain != 1:
            light = light * self._spread(self.gain, light.shape)
        zero = per_channel(np.add(self.noise.black_level, self.offset))
        return light if zero == 0 else light + self._spread(zero, light.shape)

    def stored(self, counts: np.ndarray) -> np.ndarray:
        """Return linear counts as float32 in the file's own encoding."""
        return (counts if self.tone is None else self.tone.encode_mean(counts)).astype(
            np.float32, copy=False
        )

    def _spread(self, values: PerChannel, shape: tuple[int, ...]) -> np.ndarray:
        """Return each sample's own one of the values, in a shape that broadcasts quickly."""
        each = np.asarray(values, np.float32)
        if each.ndim == 0:
            return each
        if shape[2] == 3:
            return np.tile(each, (shape[1], 1))
        spread = np.empty(shape, np.float32)
        for colour, plane in colour_planes(spread, self.bayer):
            plane[:] = each[colour]
        return spread

    def _without_hot_pixels(self, view: View) -> tuple[np.ndarray, np.ndarray | None]:
        height, width = view.image.shape[:2]
        places = self.hot_pixels - self.origin_px
        x, y = places[((places >= 0) & (places < (width, height))).all(axis=1)].T
        if len(x) == 0:
            return view.image, view.weights
        weights = np.ones((height, width), np.float32)
        weights[y, x] = 0
        image = filled(view.image, weights == 0, self.bayer)
        return image, weights if view.weights is None else weights * view.weights

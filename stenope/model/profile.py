"""What a noise calibration knows of a sensor, and the settings that it holds for."""

from dataclasses import dataclass, field

import numpy as np

from stenope.model.noise import NoiseModel, NoiseSpectrum

COLOUR_CHANNELS = ("R", "G", "B")
MONO_CHANNEL = "mono"

Interval = tuple[float, float]


@dataclass(frozen=True)
class Readout:
    """A camera and the settings that decide its noise. None is unknown.

    Attributes:
        camera: the device's or the folder's name.
        region: (x, y, width, height) on the sensor.
    """

    camera: str | None = None
    serial: str | None = None
    gain_db: float | None = None
    pixel_format: str | None = None
    region: tuple[int, ...] | None = None

    def describe_settings(self) -> str:
        """The known settings in a few words, such as ``12 dB, Mono12``."""
        gain = None if self.gain_db is None else f"{self.gain_db:g} dB"
        region = "region {2}×{3} at ({0}, {1})".format(*self.region) if self.region else None
        return ", ".join(filter(None, [gain, self.pixel_format, region])) or "unknown settings"


@dataclass(frozen=True)
class ChannelNoise:
    """One colour's ``variance = tau2 + kappa * (value - black_level)``.

    Attributes:
        black_level: None without dark frames; ``tau2`` is then the line's intercept, which a
            large black level makes negative.
        tau2_interval: 95% confidence interval, as is ``kappa_interval``.
        linear_range: least and greatest value that the line was fitted over.
        bend: how far the variance lies off the line at the greatest unsaturated value, as a share.
    """

    channel: str
    tau2: float
    kappa: float
    black_level: float | None = None
    tau2_interval: Interval | None = None
    kappa_interval: Interval | None = None
    linear_range: Interval | None = None
    bend: float | None = None

    def dark_point(self) -> tuple[float, float]:
        """A black level and the variance there, also where only the line is known."""
        if self.black_level is not None or self.tau2 >= 0 or not self.kappa:
            return self.black_level or 0.0, self.tau2
        # Few sensors have a read noise under one electron, whose variance is kappa squared.
        darkest = self.tau2 + self.kappa * self.linear_range[0] if self.linear_range else 0.0
        variance = min(self.kappa**2, max(darkest, 0.0))
        return (variance - self.tau2) / self.kappa, variance


@dataclass(frozen=True)
class NoiseProfile:
    """A camera's temporal noise at one readout.

    Attributes:
        channels: one, or red, green and blue (a mosaic's too).
        floor_level: where values are cut off below, if that was seen; ``white_level`` above.
        spectrum: None for a mosaic, and where it was not measured.
    """

    readout: Readout
    channels: tuple[ChannelNoise, ...]
    floor_level: float | None = None
    white_level: float | None = None
    spectrum: NoiseSpectrum | None = field(default=None, compare=False, repr=False)

    def noise_model(self) -> NoiseModel:
        """The profile as the denoiser takes it."""
        rows = [(*channel.dark_point(), channel.kappa) for channel in self.channels]
        black, tau2, kappa = rows[0] if len(rows) == 1 else zip(*rows, strict=True)
        return NoiseModel(tau2, kappa, black, self.floor_level, self.white_level, self.spectrum)


@dataclass(frozen=True, eq=False)
class FixedPattern:
    """What is the same in every frame. Maps are (row, column, channel), as the frames are.

    Attributes:
        darks: for each exposure in µs (None: unknown), float32 counts above the black level.
        response: float32 sensitivity against the neighbours'. Vignetting is no part of it.
        defects: (row, column) bool: hot, blinking, dead or stuck pixels.
    """

    darks: dict[float | None, np.ndarray]
    response: np.ndarray | None
    defects: np.ndarray

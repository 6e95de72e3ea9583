"""The simulated image camera, and the simulated time-of-flight camera."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stenope.capture.devices import AMPLITUDE, IMAGE, RANGE, CameraState, RangeEncoding
from stenope.capture.settings import CameraSettings, Region
from stenope.capture.simulated.camera import SimulatedCamera
from stenope.capture.simulated.stage import Shot
from stenope.imaging.pixel_formats import KNOWN_FORMATS, pixel_format
from stenope.model.errors import DeviceError
from stenope.model.noise import NoiseModel
from stenope.simulation.sensor import Sensor
from stenope.simulation.tof import TofSensor

_SENSOR_BITS = 12
_EXPOSURE_US = 1000.0
# For these the operator turns the lamps up, until white fills this share of the range.
_LIT_SHARE = {"board": 0.75, "flat": 0.5}
_RANGE_FORMAT = "Coord3D_C16"
_INVALID_RANGE = 65535
_RANGE_SCALE_M = 0.00025


def _sensor_seed(camera: SimulatedCamera) -> int:
    return int(
        np.random.SeedSequence([camera.stage.settings.seed, camera.index]).generate_state(1)[0]
    )


class SimulatedImageCamera(SimulatedCamera):
    """A 12-bit sensor. Formats of fewer bits drop the lowest; those of more are left-aligned."""

    sensor: Sensor

    def expected(self, shot: Shot) -> np.ndarray:
        """Return the (row, column, channel) float32 counts with no noise; RGB for a mosaic."""
        electrons = self._electrons(self._light(shot), shot)
        return self.sensor.expected(electrons, self._gain_db) * 2**self._shift

    def noise_model(self) -> NoiseModel:
        """Return the true noise, in the stored counts."""
        noise, step = self.sensor.noise_model(self._gain_db), 2**self._shift
        return NoiseModel(
            float(np.multiply(noise.tau2, step**2)),
            self.sensor.kappa(self._gain_db) * step,
            self.sensor.black_level * step,
            0.0,
            float(self.sensor.white_level * step),
        )

    @property
    def _gain_db(self) -> float:
        return self.state.gain_db or 0.0

    @property
    def _shift(self) -> int:
        return self.state.bit_depth - self.sensor.bit_depth

    def _describe(self, settings: CameraSettings, region: Region) -> CameraState:
        stored = pixel_format(settings.pixel_format or "Mono12")
        if stored is None:
            raise DeviceError(f"{self} has no format {settings.pixel_format}. Use {KNOWN_FORMATS}.")
        bits, asked = min(stored.bit_depth, _SENSOR_BITS), self.stage.settings.sensor
        scale, seed = 2.0 ** (bits - _SENSOR_BITS), _sensor_seed(self)
        response = np.exp(np.random.default_rng(seed).normal(0, asked.response_spread, 3))
        sensor = Sensor(**asked.model_dump(exclude={"response_spread"}))
        self.sensor = replace(
            sensor,
            bit_depth=bits,
            layout=stored.bayer or ("mono" if stored.channels == "Y" else "rgb"),
            counts_per_electron=sensor.counts_per_electron * scale,
            black_level=sensor.black_level * scale,
            response=tuple(response.tolist()),
            seed=seed,
        )
        return CameraState(
            self.serial,
            "Simulated camera",
            stored.name,
            stored.bit_depth,
            region,
            exposure_us=_EXPOSURE_US,
            gain_db=0.0,
            bayer=stored.bayer,
            black_level=sensor.black_level * 2.0 ** (stored.bit_depth - _SENSOR_BITS),
            white_level=self.sensor.white_level * 2.0 ** (stored.bit_depth - bits),
            frame_bytes=region.width * region.height * stored.bits_per_pixel // 8,
        )

    def _light(self, shot: Shot) -> np.ndarray:
        return self.stage.picture(self.index, self.size_px, shot)

    def _expose(self, light: np.ndarray, shot: Shot, number: int) -> Mapping[str, np.ndarray]:
        counts = self.sensor.expose(self._electrons(light, shot), self._gain_db, number)
        counts <<= self._shift
        return {IMAGE: counts if counts.shape[2] == 3 else counts[..., 0]}

    def _electrons(self, light: np.ndarray, shot: Shot) -> np.ndarray:
        white_e = self.stage.settings.electrons_per_ms * (self.state.exposure_us or 0) / 1000
        if shot.purpose in _LIT_SHARE:
            span = self.sensor.white_level - self.sensor.black_level
            white_e = _LIT_SHARE[shot.purpose] * span / self.sensor.kappa(self._gain_db)
        return light * np.float32(white_e)


class SimulatedTofCamera(SimulatedCamera):
    """Gives radial range and amplitude as 16-bit counts. Its signal grows with the exposure."""

    gain_range_db = (0.0, 0.0)
    sensor: TofSensor

    def expected(self, shot: Shot) -> tuple[np.ndarray, np.ndarray]:
        """Return the (row, column) range in metres and the amplitude, with no noise."""
        return self.sensor.expected(self._light(shot) * self._strength)

    @property
    def _strength(self) -> np.float32:
        return np.float32((self.state.exposure_us or 0) / _EXPOSURE_US)

    def _describe(self, settings: CameraSettings, region: Region) -> CameraState:
        if settings.pixel_format not in (None, _RANGE_FORMAT):
            raise DeviceError(f"{self} has no format {settings.pixel_format}. Use {_RANGE_FORMAT}.")
        if self.stage.settings.views is not None:
            raise DeviceError(f"{self} needs depth, which pictures lack. Remove simulation.views.")
        self.sensor = TofSensor(**self.stage.settings.tof.model_dump(), seed=_sensor_seed(self))
        matrix = self.stage.camera(self.index, (region.width, region.height), Shot()).intrinsics
        fx, fy, cx, cy = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
        encoding = RangeEncoding(
            max(_RANGE_SCALE_M, self.sensor.wrap_m / (_INVALID_RANGE - 1)),
            invalid=_INVALID_RANGE,
            radial=True,
            wrap_m=self.sensor.wrap_m,
            intrinsics_px=(fx, fy, cx, cy),
        )
        return CameraState(
            self.serial,
            "Simulated ToF camera",
            _RANGE_FORMAT,
            16,
            region,
            exposure_us=_EXPOSURE_US,
            gain_db=0.0,
            range_encoding=encoding,
            frame_bytes=4 * region.width * region.height,
        )

    def _light(self, shot: Shot) -> np.ndarray:
        camera = self.stage.camera(self.index, self.size_px, shot)
        return self.sensor.signal(self.stage.scene(shot), camera)

    def _expose(self, light: np.ndarray, shot: Shot, number: int) -> Mapping[str, np.ndarray]:
        assert self.state.range_encoding is not None
        range_m, amplitude = self.sensor.expose(light * self._strength, number)
        counts = np.nan_to_num(range_m / self.state.range_encoding.scale_m, nan=_INVALID_RANGE)
        return {
            RANGE: np.rint(counts).astype(np.uint16),
            AMPLITUDE: np.rint(amplitude).astype(np.uint16),
        }

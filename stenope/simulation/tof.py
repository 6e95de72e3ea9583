"""A continuous-wave time-of-flight sensor.

A pixel adds up the returning light as a complex number, whose phase is the distance. All the
faults of real frames follow from that and from noise on the two parts: the error in range grows as
one over the amplitude, ranges wrap, a pixel on an edge flies between two surfaces, and a weak or
saturated return is a hole.
"""

from dataclasses import dataclass

import numpy as np

from stenope.model.camera import Camera
from stenope.simulation.render import camera_rays, gather_rays, trace
from stenope.simulation.scene import FULL_SCALE, Scene


@dataclass(frozen=True)
class TofSensor:
    """One ToF camera. Amplitudes are in counts.

    Attributes:
        wrap_m: the range at which the phase starts again.
        white_amplitude: of a white surface one metre away.
        read_noise: deviation of each part of the signal in the dark.
        shot_variance: variance that each count of amplitude adds.
        least_amplitude: weaker returns are holes.
        saturation: stronger returns are holes.
        seed: chooses, with the frame's number, the noise.
    """

    wrap_m: float = 5.0
    white_amplitude: float = 12000.0
    read_noise: float = 12.0
    shot_variance: float = 0.15
    least_amplitude: float = 90.0
    saturation: float = 30000.0
    seed: int = 0

    def signal(self, scene: Scene, camera: Camera) -> np.ndarray:
        """Return the (row, column) complex64 noise-free return at each pixel."""
        rays = camera_rays(camera)
        colours, nearness = trace(scene, camera, rays)
        per_metre = nearness / np.sqrt(1 + rays[..., 0] ** 2 + rays[..., 1] ** 2)
        # Most paints are paler in the near infrared than to the eye.
        reflectance = (colours[..., :3].mean(axis=2, dtype=np.float32) / FULL_SCALE) ** 0.75
        amplitude = self.white_amplitude * reflectance * per_metre**2
        phase = (2 * np.pi / self.wrap_m) / np.maximum(per_metre, 1e-6)
        parts = gather_rays(np.dstack([amplitude * np.cos(phase), amplitude * np.sin(phase)]))
        return parts.view(np.complex64)[..., 0]

    def expected(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a signal's float32 radial range in metres, wrapped, and its amplitude."""
        range_m = np.angle(signal) * np.float32(self.wrap_m / (2 * np.pi))
        return range_m % np.float32(self.wrap_m), np.abs(signal)

    def expose(self, signal: np.ndarray, frame: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return one noisy frame's range, NaN in the holes, and its amplitude."""
        rng = np.random.default_rng([self.seed, frame])
        noise = rng.standard_normal((*signal.shape, 2), np.float32).view(np.complex64)[..., 0]
        deviation = np.sqrt(self.read_noise**2 + self.shot_variance * np.abs(signal))
        range_m, amplitude = self.expected(signal + deviation * noise)
        range_m[(amplitude < self.least_amplitude) | (amplitude > self.saturation)] = np.nan
        return range_m, np.minimum(amplitude, np.float32(self.saturation))

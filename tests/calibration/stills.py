"""Frames of still scenes with a planted noise."""

import numpy as np

from stenope.calibration.noise.series import Series
from stenope.formats.images import write_tiff

SHAPE = (96, 128)


def ramp(top_e, bottom_e=0.0):
    y, x = np.indices(SHAPE) / np.array(SHAPE)[:, None, None]
    share = np.clip(x + 0.1 * np.sin(9 * y), 0, 1) ** 1.5
    return (bottom_e + (top_e - bottom_e) * share)[..., None].astype(np.float32)


def record(sensor, light, count, first=0, gain_db=0.0):
    return [sensor.expose(light, gain_db, first + frame) for frame in range(count)]


def series(frames, subject="still", exposure_us=None):
    names = {f"frame{index}": frame for index, frame in enumerate(frames)}
    return Series(subject, list(names), names.__getitem__, exposure_us)


def darks(sensor, count=10):
    return series(record(sensor, ramp(0), count, first=1000), "dark")


def saved(folder, frames):
    for index, frame in enumerate(frames):
        write_tiff(folder / f"{index:03d}.tiff", frame)
    return folder

"""Calibrating from a script, on files or on arrays."""

import logging
from collections.abc import Sequence

import numpy as np

from stenope.calibration.noise.sensor import calibrate_sensor
from stenope.calibration.noise.series import Series, Subject
from stenope.imaging.bayer import checked_pattern
from stenope.model.errors import InputError
from stenope.model.noise import NoiseModel
from stenope.model.profile import Readout
from stenope.model.progress import Progress, silent
from stenope.workflows.api.calls import like_its_command
from stenope.workflows.calibrating import noise, poses

Frames = np.ndarray | Sequence[np.ndarray]

logger = logging.getLogger(__name__)

calibrate_noise = like_its_command(noise.calibrate_noise)
calibrate_poses = like_its_command(poses.calibrate_poses)


def fit_noise(
    frames: Frames,
    dark: Frames | None = None,
    *,
    bayer: str | None = None,
    black_level: float | None = None,
    white_level: float | None = None,
    progress: Progress = silent,
) -> NoiseModel:
    """Return one camera's noise at one gain, by the fit of ``stenope calibrate noise``.

    Args:
        frames: (N, H, W) or (N, H, W, 3) counts of a scene that stands still, or a list of such
            frames. Twenty or more are best, of a scene with both dark and bright parts.
        dark: frames with the lens capped, which give the black level and the noise in the dark.
        bayer: a mosaic's pattern, such as ``RGGB``. Each colour then has values of its own.
        black_level: in counts, where there are no dark frames.
        white_level: the count at which the sensor clips, where no pixel shows it.
    """
    bayer = checked_pattern(bayer)
    if not np.isfinite([black_level or 0, white_level or 0]).all():
        raise InputError("The black and white levels must be numbers of counts.")
    series = [_series("still", frames, like=None)]
    if dark is not None:
        series.append(_series("dark", dark, like=np.shape(frames[0])))
    try:
        found = calibrate_sensor(
            series,
            bayer=bayer,
            black_level=black_level,
            white_level=white_level,
            progress=progress,
        )
    except InputError as error:
        raise InputError(f"The noise cannot be fitted: {error}") from error
    for warning in found.warnings:
        logger.warning("%s", warning)
    return found.profile(Readout()).noise_model()


def _series(subject: Subject, frames: Frames, like: tuple[int, ...] | None) -> Series:
    if not isinstance(frames, np.ndarray | list | tuple) or not np.shape(frames[:1])[0]:
        raise InputError(
            f"The {subject} frames must be an array, or a list of arrays, and not empty."
        )
    shape = like or np.shape(frames[0])
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise InputError(f"A frame is (H, W) or (H, W, 3), not {shape}. Give a stack of frames.")
    by_name = {f"{subject} frame {index}": np.asarray(one) for index, one in enumerate(frames)}
    for name, frame in by_name.items():
        if frame.shape != shape:
            raise InputError(f"The {name} is {frame.shape}, and the first is {shape}.")
        if frame.dtype.kind not in "uif" or not np.isfinite(frame).all():
            raise InputError(f"The {name} holds values that are no finite numbers.")
    return Series(subject, list(by_name), lambda name: np.atleast_3d(by_name[name]))

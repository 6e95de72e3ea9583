"""Say what the survey found, in plain words and as figures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.survey.bad_views import FOREIGN
from stenope.denoise.survey.geometry import GeometrySurvey
from stenope.denoise.survey.noise.sensors import NoiseSurvey
from stenope.model.noise import NoiseModel, PerChannel

_MOST_NAMES = 6
_NOTABLE_GAIN = 1.02
_FAR_OFF = 1.7


def write_warnings(
    names: Sequence[str],
    sensors: Sequence[SensorModel],
    noise: NoiseSurvey,
    geometry: GeometrySurvey,
    moved: Mapping[int, tuple[int, int]],
) -> list[str]:
    """Return what a user may want to act on."""
    lines = [
        f"View {name} {sensor.fault}. It was denoised alone, and kept out of the others."
        for name, sensor in zip(names, sensors, strict=True)
        if sensor.fault
    ]
    lines += [
        f"View {names[view]} differs from its neighbours around pixel ({x}, {y}): something moved "
        "or came in the way. That part is not shared with the other views."
        for view, (x, y) in moved.items()
    ]
    lines += geometry.warnings()
    lost = _which(names, sensors, lambda sensor: sensor.fault == FOREIGN)
    if lost and geometry.geometry.calibrated:
        lines.append(
            f"If nothing is wrong with the picture of {lost}, the camera file is: "
            "calibrate the poses again."
        )
    if which := _which(names, sensors, lambda sensor: not sensor.colours_known):
        lines.append(
            f"A colour mosaic was recognised in {which}, but the pictures cannot tell red from "
            "blue. It was denoised colour by colour and is returned as a mosaic. "
            "Give its pattern with `bayer` to get RGB."
        )
    if not 1 / _FAR_OFF < noise.found_over_told < _FAR_OFF:
        lines.append(
            f"The pictures' noise variance is {noise.found_over_told:.2g} times the stated one, "
            "which was used. Check its units and gain, or leave it out to have it measured."
        )
    return lines


def write_notes(
    names: Sequence[str],
    sensors: Sequence[SensorModel],
    noise: NoiseSurvey,
    geometry: GeometrySurvey,
) -> list[str]:
    """Return what was found and dealt with."""
    lines = _on_noise(names, sensors, noise) + _on_files(names, sensors, noise)
    lines += _on_cameras(names, sensors)
    return lines + geometry.notes()


def noise_figures(sensor: SensorModel) -> dict[str, Any]:
    """A sensor's noise and limits as JSON's types."""
    floor_level, white_level = sensor.stored_limits
    return {
        "tau2": 0.0 if sensor.noiseless else _plain(sensor.noise.tau2),
        "kappa": 0.0 if sensor.noiseless else _plain(sensor.noise.kappa),
        "black_level": _plain(sensor.noise.black_level),
        "floor_level": floor_level,
        "white_level": white_level,
        "tone_curve": sensor.tone and sensor.tone.name,
    }


def sensor_figures(sensor: SensorModel) -> dict[str, Any]:
    """All that was found of a sensor, as JSON's types."""
    return noise_figures(sensor) | {
        "bayer": sensor.bayer if sensor.colours_known else "unknown",
        "gain": _plain(sensor.gain),
        "offset": sensor.offset,
        "vignetting": _vignetting(sensor),
        "hot_pixels": len(sensor.hot_pixels),
        "row_noise": sensor.row_noise,
        "fault": sensor.fault,
    }


def commonest_noise(sensors: Sequence[SensorModel]) -> SensorModel:
    """The first sensor with the tau2 and kappa that most of the sound, noisy ones have."""
    sensors = [each for each in sensors if not (each.fault or each.noiseless)] or sensors
    keys = [(sensor.noise.tau2, sensor.noise.kappa) for sensor in sensors]
    return sensors[keys.index(max(keys, key=keys.count))]


def _on_noise(
    names: Sequence[str], sensors: Sequence[SensorModel], noise: NoiseSurvey
) -> list[str]:
    if all(sensor.noiseless for sensor in sensors):
        return ["The views have no noise to remove, so their samples are returned as they are."]
    if not any(noise.measured):
        return []
    usual = commonest_noise(sensors).noise
    lines = [
        f"The noise was measured from the pictures: tau2 {_figure(usual.tau2)}, kappa "
        f"{_figure(usual.kappa)}, counted from a level of {_figure(usual.black_level)}."
    ]
    if which := _which(
        names, sensors, lambda s: (s.noise.tau2, s.noise.kappa) != (usual.tau2, usual.kappa)
    ):
        lines.append(f"The noise of {which} differs, and has its own model.")
    return lines


def _on_files(
    names: Sequence[str], sensors: Sequence[SensorModel], noise: NoiseSurvey
) -> list[str]:
    lines = []
    if tone := next((sensor.tone for sensor in sensors if sensor.tone), None):
        lines.append(
            f"The noise follows a bent curve, which {tone.name} explains. The views were decoded "
            "for denoising and encoded again; tau2 and kappa are in the decoded counts."
        )
    if noise.spectrum is not None and not all(sensor.noiseless for sensor in sensors):
        lines.append(
            "The noise is correlated, as after demosaicing or compression. Its spectrum was "
            "measured and used. Raw files would give a better result."
        )
    floors, whites = (
        sorted(
            {
                round(level, 6)
                for sensor in sensors
                if (level := sensor.stored_limits[end]) is not None
            }
        )
        for end in (0, 1)
    )
    if whites:
        depth = f" ({noise.bits}-bit data)" if noise.bits else ""
        lines.append(
            f"White is at {_figure(tuple(whites[-3:]))}{depth}; clipping there was allowed for."
        )
    if floors and any(_reaches_floor(sensor.noise) for sensor in sensors):
        lines.append(
            f"Noise is cut off at {_figure(tuple(floors[:3]))}; shadows were corrected for it."
        )
    if which := _which(names, sensors, lambda sensor: bool(sensor.bayer) and sensor.colours_known):
        lines.append(f"The mosaics of {which} were denoised and demosaiced together.")
    return lines


def _reaches_floor(noise: NoiseModel) -> bool:
    darkest = np.min(noise.black_level - 3 * np.sqrt(noise.tau2))
    return noise.floor_level is not None and bool(darkest < noise.floor_level)


def _on_cameras(names: Sequence[str], sensors: Sequence[SensorModel]) -> list[str]:
    lines = []
    gains = np.array([np.ones(3) * sensor.gain for sensor in sensors])
    if gains.max() > _NOTABLE_GAIN * gains.min():
        dimmest, brightest = gains.min(axis=1).argmin(), gains.max(axis=1).argmax()
        lines.append(
            f"Gains run from {gains.min():.2f} ({names[dimmest]}) to {gains.max():.2f} "
            f"({names[brightest]}). Each result keeps its own camera's brightness."
        )
    if (greatest := max(_vignetting(sensor) for sensor in sensors)) > 0:
        lines.append(f"Vignetting differs, by up to {greatest:.0%} over a frame.")
    if which := _which(names, sensors, lambda s: len(s.hot_pixels) > 0 and not s.noiseless):
        count = sum(len(sensor.hot_pixels) for sensor in sensors if not sensor.noiseless)
        lines.append(f"{count} hot pixels in {which} were left out and filled in.")
    if which := _which(names, sensors, lambda sensor: sensor.row_noise > 0):
        lines.append(f"Row noise was taken out of {which}.")
    return lines


def _vignetting(sensor: SensorModel) -> float:
    """How far a view's darkest part lies under its brightest, against the other views."""
    x, y = np.meshgrid(*(np.linspace(0, side - 1, 5) for side in sensor.size_px))
    gains = sensor.gains_at(np.stack([x.ravel(), y.ravel()], axis=1))[:, 0]
    return float(1 - gains.min() / gains.max())


def _which(
    names: Sequence[str], sensors: Sequence[SensorModel], test: Callable[[SensorModel], bool]
) -> str:
    chosen = [name for name, sensor in zip(names, sensors, strict=True) if test(sensor)]
    return "all views" if 1 < len(chosen) == len(names) else _listed(chosen)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= _MOST_NAMES else f"{len(names)} views"


def _figure(value: PerChannel) -> str:
    return " / ".join(f"{each:.5g}" for each in np.ravel(value))


def _plain(value: PerChannel) -> float | list[float]:
    return np.asarray(value, float).tolist()

"""Compare a rig's views with each other, once their geometry is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.geometry import GeometrySurvey
from stenope.denoise.sensors import bad_views
from stenope.denoise.sensors.brightness import fit_brightness
from stenope.denoise.sensors.glance import Glance, every_spike, thumbnail_factor
from stenope.denoise.sensors.hot_pixels import Witnesses
from stenope.denoise.sensors.neighbours import view_distances
from stenope.denoise.sensors.noise import NoiseSurvey
from stenope.denoise.sensors.patches import Patches, match_patches
from stenope.denoise.sensors.rows import row_deviations
from stenope.denoise.sensors.sensor import Sensor
from stenope.model.views import ViewSet


@dataclass(frozen=True, eq=False)
class Comparison:
    """The sensors with their gains and faults, and where, as (x, y), something moved in a view."""

    sensors: list[Sensor]
    moved: dict[int, tuple[int, int]]


def compare_views(
    views: ViewSet, noise: NoiseSurvey, glances: Sequence[Glance], found: GeometrySurvey
) -> Comparison:
    """Find bad views, then among the others unequal brightness, hot pixels and row noise."""
    distances = view_distances(views)
    sensors = _with_row_noise(noise.sensors, glances, distances)
    faults = _plain_faults(glances, found)
    while len(sound := [view for view in range(len(views)) if view not in faults]) > 1:
        patches = _patches(views, sensors, glances, found, sound)
        if not (foreign := bad_views.foreign_views(patches)):
            break
        faults |= {sound[index]: bad_views.FOREIGN for index in foreign}
    sensors = [replace(sensor, fault=faults.get(view)) for view, sensor in enumerate(sensors)]
    if len(sound) < 2:
        return Comparison(sensors, {})

    among = distances[np.ix_(sound, sound)]
    matched = any(found.views[view].verdict != "unknown" for view in sound)
    fitted = fit_brightness(patches, [sensors[view] for view in sound], matched=matched)
    moved = bad_views.moved_places(patches, fitted, among) if matched else {}
    for view, sensor in zip(sound, fitted, strict=True):
        sensors[view] = sensor
    scene_moves = found.grid is None or found.grid.parallax
    greys = [glances[view].grey for view in sound]
    witnesses = Witnesses(greys, found.geometry.select(sound), among, scene_moves)
    real = [glances[view].real_spikes for view in sound]
    if faulty := witnesses.faulty_views([glances[view].spikes for view in sound], real):
        for view, hot in _hot_pixels(views, noise, witnesses, sound, faulty).items():
            sensors[view] = replace(sensors[view], hot_pixels=hot.astype(np.int32))
    return Comparison(sensors, {sound[index]: place for index, place in moved.items()})


def _with_row_noise(
    sensors: Sequence[Sensor], glances: Sequence[Glance], distances: np.ndarray
) -> list[Sensor]:
    noise = [
        np.sqrt(np.mean(sensor.shared_noise().variance(glance.thumbnail.mean(dtype=float))))
        for sensor, glance in zip(sensors, glances, strict=True)
    ]
    deviations = row_deviations([glance.strips for glance in glances], np.array(noise), distances)
    return [
        replace(sensor, row_noise=0.0 if sensor.noiseless else float(deviation))
        for sensor, deviation in zip(sensors, deviations, strict=True)
    ]


def _plain_faults(glances: Sequence[Glance], found: GeometrySurvey) -> dict[int, str]:
    """Why each bad view is bad. Of two reasons the later one stands."""
    disagreeing = [index for index, view in enumerate(found.views) if view.verdict == "disagrees"]
    covered = bad_views.covered_views(glances)
    if len(glances) - len(covered) < 2:
        disagreeing = []  # The one view with a picture had nothing to agree with.
    return {
        **dict.fromkeys(bad_views.defocused_views(glances, found.ties_px), bad_views.DEFOCUSED),
        **dict.fromkeys(disagreeing, bad_views.FOREIGN),
        **dict.fromkeys(covered, bad_views.COVERED),
    }


def _patches(
    views: ViewSet,
    sensors: Sequence[Sensor],
    glances: Sequence[Glance],
    found: GeometrySurvey,
    sound: Sequence[int],
) -> Patches:
    return match_patches(
        [glances[view] for view in sound],
        [sensors[view].shared_noise() for view in sound],
        found.geometry.select(sound),
        view_distances([views[view] for view in sound]),
        thumbnail_factor(sensors),
    )


def _hot_pixels(
    views: ViewSet,
    noise: NoiseSurvey,
    witnesses: Witnesses,
    sound: Sequence[int],
    faulty: Sequence[int],
) -> dict[int, np.ndarray]:
    """Each faulty view's (pixel, 2) hot pixels; ``faulty`` counts among the sound views."""
    spikes = [
        every_spike(view, sensor, noise.coarse_deviation)
        for view, sensor in zip(views, noise.sensors, strict=True)
    ]
    among = [spikes[view] for view in sound]
    hot = {sound[index]: among[index][witnesses.unseen(index, among)] for index in faulty}
    # A bad view has no witnesses. If all the other cameras have hot pixels, its spikes are too.
    return dict(enumerate(spikes)) | hot if len(faulty) == len(sound) else hot

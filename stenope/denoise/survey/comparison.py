"""Compare a rig's views with each other, once their geometry is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.survey import bad_views
from stenope.denoise.survey.brightness import fit_brightness
from stenope.denoise.survey.distances import view_distances
from stenope.denoise.survey.geometry import GeometrySurvey
from stenope.denoise.survey.hot_pixels import HotPixelCheck
from stenope.denoise.survey.noise.sensors import NoiseSurvey
from stenope.denoise.survey.rows import row_deviations
from stenope.denoise.survey.shared_points import SharedPoints, find_shared_points, tie_points
from stenope.denoise.survey.view_summary import ViewSummary, every_spike, thumbnail_factor
from stenope.model.views import ViewSet

_MOST_TIES = 800


@dataclass(frozen=True, eq=False)
class Comparison:
    """The sensors with their gains and faults, and where, as (x, y), something moved in a view."""

    sensors: list[SensorModel]
    moved: dict[int, tuple[int, int]]


def compare_views(
    views: ViewSet, noise: NoiseSurvey, summaries: Sequence[ViewSummary], found: GeometrySurvey
) -> Comparison:
    """Find bad views, then among the others unequal brightness, hot pixels and row noise."""
    distances = view_distances(views)
    sensors = _with_row_noise(noise.sensors, summaries, distances)
    copies = dict.fromkeys(bad_views.copied_views(summaries, sensors), bad_views.COPIED)
    faults = copies | _plain_faults(summaries, found)
    while len(sound := [view for view in range(len(views)) if view not in faults]) > 1:
        patches = _patches(views, sensors, summaries, found, sound)
        if not (foreign := bad_views.foreign_views(patches)):
            break
        faults |= {sound[index]: bad_views.FOREIGN for index in foreign}
    sensors = [replace(sensor, fault=faults.get(view)) for view, sensor in enumerate(sensors)]
    if len(sound) < 2:
        return Comparison(sensors, {})

    among = distances[np.ix_(sound, sound)]
    matched = any(found.views[view].verdict != "unknown" for view in sound)
    ties = None
    if matched and len(found.ties_px):
        chosen, noises = [summaries[v] for v in sound], [sensors[v].shared_noise() for v in sound]
        ties_px = found.ties_px[:: len(found.ties_px) // _MOST_TIES + 1, sound]
        ties = tie_points(chosen, noises, ties_px, thumbnail_factor(sensors))
    fitted = fit_brightness(patches, ties, [sensors[view] for view in sound])
    moved = bad_views.moved_places(patches, fitted, among) if matched else {}
    for view, sensor in zip(sound, fitted, strict=True):
        sensors[view] = sensor
    scene_moves = found.grid is None or found.grid.parallax
    greys = [summaries[view].grey for view in sound]
    witnesses = HotPixelCheck(greys, found.geometry.select(sound), among, scene_moves)
    real = [summaries[view].real_spikes for view in sound]
    if faulty := witnesses.faulty_views([summaries[view].spikes for view in sound], real):
        for view, hot in _hot_pixels(views, noise, witnesses, sound, faulty).items():
            sensors[view] = replace(sensors[view], hot_pixels=hot.astype(np.int32))
    return Comparison(sensors, {sound[index]: place for index, place in moved.items()})


def _with_row_noise(
    sensors: Sequence[SensorModel], summaries: Sequence[ViewSummary], distances: np.ndarray
) -> list[SensorModel]:
    noise = [
        np.sqrt(np.mean(sensor.shared_noise().variance(summary.thumbnail.mean(dtype=float))))
        for sensor, summary in zip(sensors, summaries, strict=True)
    ]
    deviations = row_deviations(
        [summary.strips for summary in summaries], np.array(noise), distances
    )
    return [
        replace(sensor, row_noise=0.0 if sensor.noiseless else float(deviation))
        for sensor, deviation in zip(sensors, deviations, strict=True)
    ]


def _plain_faults(summaries: Sequence[ViewSummary], found: GeometrySurvey) -> dict[int, str]:
    """Why each bad view is bad. Of two reasons the later one stands."""
    disagreeing = [index for index, view in enumerate(found.views) if view.verdict == "disagrees"]
    covered = bad_views.covered_views(summaries)
    if len(summaries) - len(covered) < 2:
        disagreeing = []  # The one view with a picture had nothing to agree with.
    return {
        **dict.fromkeys(bad_views.defocused_views(summaries, found.ties_px), bad_views.DEFOCUSED),
        **dict.fromkeys(disagreeing, bad_views.FOREIGN),
        **dict.fromkeys(covered, bad_views.COVERED),
    }


def _patches(
    views: ViewSet,
    sensors: Sequence[SensorModel],
    summaries: Sequence[ViewSummary],
    found: GeometrySurvey,
    sound: Sequence[int],
) -> SharedPoints:
    return find_shared_points(
        [summaries[view] for view in sound],
        [sensors[view].shared_noise() for view in sound],
        found.geometry.select(sound),
        view_distances([views[view] for view in sound]),
        thumbnail_factor(sensors),
    )


def _hot_pixels(
    views: ViewSet,
    noise: NoiseSurvey,
    witnesses: HotPixelCheck,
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

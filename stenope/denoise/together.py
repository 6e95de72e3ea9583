"""Run a method on views that can help each other, between their sensors' two directions."""

from dataclasses import replace

import numpy as np

from stenope.denoise.checks import colour_planes
from stenope.denoise.pipeline import DenoiseOptions
from stenope.denoise.radiometry.highlights import restored_counts
from stenope.denoise.radiometry.scale import SharedScale
from stenope.denoise.radiometry.sensor import Sensor
from stenope.denoise.survey import Survey
from stenope.denoise.thesis.options import SubspaceOptions
from stenope.jit.compiled import thread_map
from stenope.model.errors import InputError
from stenope.model.progress import Progress
from stenope.model.views import DenoisedView, View, ViewSet


def denoise_together(
    views: ViewSet, survey: Survey, options: DenoiseOptions, progress: Progress
) -> list[DenoisedView]:
    """Denoise checked views, none of them bad unless it is the only one."""
    if options.method == "refined":
        lights = _by_default_method(views, survey, options.fast, progress)
    else:
        subspace = replace(options.subspace or SubspaceOptions(), method=options.method)
        lights = _by_subspace(views, survey, subspace, progress)
    images = [light.image for light in lights]

    def finish(index: int) -> DenoisedView:
        view, sensor, light = views[index], survey.sensors[index], lights[index]
        disparity = survey.geometry.depth(light.depth)  # 1/z is its own inverse.
        counts = restored_counts(index, images, disparity, survey.sensors, survey.geometry)
        return replace(light, image=_as_given(sensor.stored(counts), view, sensor))

    return thread_map(finish, range(len(views)))


def _by_default_method(
    views: ViewSet, survey: Survey, fast: bool, progress: Progress
) -> list[DenoisedView]:
    from stenope.denoise.refined import refine_views

    scale, first = survey.scale, survey.sensors[0]
    if first.fault:
        scale = SharedScale(first.shared_noise(), scale.typical_light or 1.0, scale.spectrum)
    stabilised = thread_map(
        lambda pair: scale.stabilise(pair[1].light(pair[0]), pair[1]),
        zip(views, survey.sensors, strict=True),
    )
    estimates = dict(
        enumerate(
            refine_views(
                stabilised,
                survey.geometry,
                disagreement=survey.disagreement,
                fast=fast,
                progress=progress,
            )
        )
    )
    del stabilised

    def in_light(index: int) -> DenoisedView:
        estimate = estimates.pop(index)  # So that only one copy of all the views is held.
        image = scale.light(estimate.image, views[index], survey.sensors[index])
        depth = survey.geometry.depth(estimate.disparity)
        name = views[index].name
        return DenoisedView(name, image, depth, estimate.helping_views, estimate.confidence)

    return thread_map(in_light, range(len(views)))


def _by_subspace(
    views: ViewSet, survey: Survey, options: SubspaceOptions, progress: Progress
) -> list[DenoisedView]:
    from stenope.denoise.thesis import denoise_by_subspace

    for view, sensor in zip(views, survey.sensors, strict=True):
        if sensor.bayer:
            raise InputError(
                f"View {view.name} is a colour mosaic, which the {options.method} method would "
                "smooth as grey. Use the default method, which also demosaics."
            )
    lights = [sensor.light(view) for view, sensor in zip(views, survey.sensors, strict=True)]
    return denoise_by_subspace(lights, survey.geometry, options, progress)


def _as_given(result: np.ndarray, view: View, sensor: Sensor) -> np.ndarray:
    """Put back the samples that had no noise, and a mosaic whose colours have no names."""
    if sensor.bayer and (sensor.noiseless or not sensor.colours_known):
        mosaic = view.image.astype(np.float32)
        for place, (colour, samples) in enumerate(colour_planes(mosaic, sensor.bayer)):
            estimates = result[place // 2 :: 2, place % 2 :: 2, colour]
            if sensor.noiseless:
                estimates[:] = samples
            else:
                samples[:] = estimates
        return result if sensor.colours_known else mosaic
    if not sensor.noiseless:
        return result
    if view.weights is None:
        return view.image.astype(np.float32)
    return np.where(view.weights[..., None] > 0, view.image, result).astype(np.float32)

"""Run a method on views that can help each other, between their sensors' two directions."""

from dataclasses import replace

import numpy as np

from stenope.denoise.pipeline import DenoiseOptions
from stenope.denoise.sensors.highlights import restored_counts
from stenope.denoise.sensors.samples import colour_planes
from stenope.denoise.sensors.scale import SharedScale
from stenope.denoise.sensors.sensor import Sensor
from stenope.denoise.survey import Survey
from stenope.denoise.thesis.options import SubspaceOptions
from stenope.imaging.compiled import thread_map
from stenope.model.errors import InputError
from stenope.model.noise import NoiseModel, per_channel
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
        enumerate(refine_views(stabilised, survey.geometry, fast=fast, progress=progress))
    )
    del stabilised

    def in_light(index: int) -> DenoisedView:
        estimate = estimates.pop(index)  # So that only one copy of all the views is held.
        image, depth = scale.light(estimate.image), survey.geometry.depth(estimate.disparity)
        return DenoisedView(views[index].name, image, depth, estimate.helping_views)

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
    # The method squares float32 samples, so very small or large ones are scaled first.
    deviation = (
        float(np.mean(survey.scale.noise.variance(np.array(survey.scale.typical_light)))) ** 0.5
    )
    unit = 1.0 if 1e-4 < deviation < 1e4 else deviation
    if options.fixed_variance is not None:
        options = replace(options, fixed_variance=options.fixed_variance / unit**2)
    lights = [
        _in_units(sensor, view, unit) for view, sensor in zip(views, survey.sensors, strict=True)
    ]
    results = denoise_by_subspace(lights, survey.geometry, options, progress)
    return results if unit == 1 else [replace(each, image=each.image * unit) for each in results]


def _in_units(sensor: Sensor, view: View, unit: float) -> View:
    light, noise = sensor.light(view), sensor.shared_noise()
    return replace(
        light,
        image=light.image if unit == 1 else light.image / unit,
        noise=NoiseModel(
            per_channel(np.divide(noise.tau2, unit**2)), per_channel(np.divide(noise.kappa, unit))
        ),
    )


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

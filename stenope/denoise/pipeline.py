"""Denoise surveyed views: bring them to one scale, run a method, and give each its counts back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.checks import checked_views
from stenope.denoise.options import DenoiseOptions
from stenope.denoise.radiometry.highlights import highlight_donors, restored_counts
from stenope.denoise.radiometry.scale import SharedScale
from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.refined import refine_views
from stenope.denoise.stabilised import Estimate, StabilisedView
from stenope.denoise.survey import Survey, survey_views
from stenope.denoise.temporal.frames import MergedFrame, noise_left
from stenope.denoise.thesis.options import SubspaceOptions
from stenope.imaging.bayer import colour_planes
from stenope.jit.compiled import thread_map
from stenope.jit.threads import library_limits
from stenope.model.errors import InputError
from stenope.model.progress import Progress, silent, span
from stenope.model.views import DenoisedView, View, ViewSet

_SURVEY_SHARE = 0.15


def denoise_views(
    views: ViewSet,
    survey: Survey | None = None,
    options: DenoiseOptions | None = None,
    progress: Progress = silent,
    *,
    targets: Sequence[int] | None = None,
) -> list[DenoisedView]:
    """Return the views of one instant, or of a tile of it, denoised in their own counts.

    Args:
        survey: of these views or crops, in this order; with None they are surveyed here.
        targets: the indices of the views to return, if not all. The others only help.

    Raises:
        InputError: for views that cannot be denoised together, or not by this method.
    """
    views, options = checked_views(views), options or DenoiseOptions()
    targets = range(len(views)) if targets is None else targets
    if not set(targets) <= set(range(len(views))):
        raise InputError(f"The targets must be indices of the {len(views)} views, counted from 0.")
    if survey is None:
        survey = survey_views(views, span(progress, 0, _SURVEY_SHARE))
        progress = span(progress, _SURVEY_SHARE, 1)
    if len(views) != len(survey.sensors):
        raise InputError(
            f"There are {len(views)} views, but the survey is of {len(survey.sensors)}. "
            "Survey these views, or select them from the survey."
        )
    return denoise_instant(views, survey, targets, options, progress, {})


@library_limits()
def denoise_instant(
    views: ViewSet,
    survey: Survey,
    targets: Sequence[int],
    options: DenoiseOptions,
    progress: Progress,
    merged: Mapping[str, MergedFrame],
) -> list[DenoisedView]:
    """Denoise checked views. Those that ``merged`` names have had the help of other instants."""
    results: dict[int, DenoisedView] = {}
    for group in survey.groups():
        if wanted := [place for place, view in enumerate(group) if view in targets]:
            done = len(results) + np.array([0, len(wanted)])
            part, chosen = span(progress, *done / len(targets)), [views[v] for v in group]
            denoised = _denoise_group(chosen, survey.select(group), wanted, options, part, merged)
            results.update(zip((group[place] for place in wanted), denoised, strict=True))
    return [results[view] for view in targets]


def stabilised(view: View, survey: Survey, place: int) -> StabilisedView:
    """Return a checked view on the scale that the default method takes it on."""
    sensor = survey.sensors[place]
    return _scale(survey, sensor).stabilise(sensor.light(view), sensor)


def _scale(survey: Survey, sensor: SensorModel) -> SharedScale:
    """The rig's scale. A bad view has its own."""
    scale = survey.scale
    if not sensor.fault:
        return scale
    return SharedScale(sensor.shared_noise(), scale.typical_light or 1.0, scale.spectrum)


def _denoise_group(
    views: ViewSet,
    survey: Survey,
    targets: Sequence[int],
    options: DenoiseOptions,
    progress: Progress,
    merged: Mapping[str, MergedFrame],
) -> list[DenoisedView]:
    """Denoise checked views, none of them bad unless it is the only one."""
    sensors, geometry = survey.sensors, survey.geometry
    donors = highlight_donors(sensors)
    if options.method == "refined":
        needed = sorted({*targets}.union(*(donors[view] for view in targets)))
        estimates = _by_default_method(views, survey, needed, options.fast, progress, merged)
    else:
        subspace = replace(options.subspace or SubspaceOptions(), method=options.method)
        estimates = dict(enumerate(_by_subspace(views, survey, subspace, progress)))
    lights = {view: estimate.image for view, estimate in estimates.items()}

    def restore(index: int) -> DenoisedView:
        view, sensor, estimate = views[index], sensors[index], estimates[index]
        counts = restored_counts(
            index, donors[index], lights, estimate.disparity, sensors, geometry
        )
        image = _as_given(sensor.stored(counts), view, sensor)
        depth = geometry.depth(estimate.disparity)
        instants = merged[view.name].helping_instants if view.name in merged else None
        helping = estimate.helping_views
        if helping is not None and instants is not None:
            # The views were counted against the frame's mean precision, which time made uneven.
            helping = helping * (instants.mean() / np.maximum(instants, 1))
        return DenoisedView(view.name, image, depth, helping, estimate.confidence, instants)

    return thread_map(restore, targets)


def _by_default_method(
    views: ViewSet,
    survey: Survey,
    targets: Sequence[int],
    fast: bool,
    progress: Progress,
    merged: Mapping[str, MergedFrame],
) -> dict[int, Estimate]:
    """Each target's light, by its index."""
    frames = thread_map(
        lambda i: merged.get(views[i].name) or MergedFrame(stabilised(views[i], survey, i)),
        range(len(views)),
    )
    deviation = noise_left(frames)
    refined = refine_views(
        [frame.in_units_of(deviation) for frame in frames],
        survey.geometry,
        targets=targets,
        disagreement=survey.disagreement,
        fast=fast,
        progress=progress,
    )
    estimates = dict(zip(targets, refined, strict=True))
    del frames, refined

    def in_light(index: int) -> Estimate:
        estimate = estimates.pop(index)  # So that only one copy of all the views is held.
        view, sensor, image = views[index], survey.sensors[index], estimate.image
        if view.name in merged:
            image = merged[view.name].finished(image * deviation, len(views))
        return replace(estimate, image=_scale(survey, sensor).light(image, view, sensor))

    return dict(zip(targets, thread_map(in_light, targets), strict=True))


def _by_subspace(
    views: ViewSet, survey: Survey, options: SubspaceOptions, progress: Progress
) -> list[Estimate]:
    """Every view's light. The kernels of these methods load only when one is chosen."""
    from stenope.denoise.thesis import denoise_by_subspace

    for view, sensor in zip(views, survey.sensors, strict=True):
        if sensor.bayer:
            raise InputError(
                f"View {view.name} is a colour mosaic, which the {options.method} method would "
                "smooth as grey. Use the default method, which also demosaics."
            )
    lights = [sensor.light(view) for view, sensor in zip(views, survey.sensors, strict=True)]
    return denoise_by_subspace(lights, survey.geometry, options, progress)


def _as_given(result: np.ndarray, view: View, sensor: SensorModel) -> np.ndarray:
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

"""A test shot: one crop of one view, denoised within seconds."""

import time
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.options import DenoiseOptions
from stenope.denoise.pipeline import denoise_views
from stenope.denoise.survey import Survey, survey_views
from stenope.denoise.tiles import Box
from stenope.jit.compiled import thread_count
from stenope.model.errors import InputError
from stenope.model.progress import Progress, silent, span
from stenope.model.views import DenoisedView, View, ViewSet
from stenope.workflows.denoising.costs import Rates
from stenope.workflows.denoising.parts import cropped_survey, tiler

_FAST = DenoiseOptions(fast=True)
_SURVEY_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class CropResult:
    """A test shot.

    Attributes:
        before: the crop as it was given.
        after: the same pixels, denoised.
        survey: of the whole views. Pass it on to try another crop of the same instant.
        seconds: what the shot took.
        full_run_s: about what the default method will take for one whole instant.
    """

    before: View
    after: DenoisedView
    survey: Survey
    seconds: float
    full_run_s: float


def denoise_crop(
    views: ViewSet,
    view: str,
    crop_px: tuple[int, int, int, int],
    *,
    options: DenoiseOptions = _FAST,
    survey: Survey | None = None,
    progress: Progress = silent,
) -> CropResult:
    """Denoise the part (x, y, width, height) of the view named ``view``, with the others' help."""
    started = time.perf_counter()
    names = [one.name for one in views]
    if view not in names:
        raise InputError(f"There is no view called '{view}'. Choose one of {', '.join(names)}.")
    index = names.index(view)
    core = _inside(crop_px, views[index])
    survey = survey or survey_views(views, progress=span(progress, 0, _SURVEY_SHARE))
    tile = tiler(survey).around(index, core)
    parts = [_cropped(views[other], window) for other, window in tile.windows.items()]
    local = cropped_survey(survey.select(list(tile.windows)), tile.windows.values())
    target, progress = list(tile.windows).index(index), span(progress, _SURVEY_SHARE, 1)
    (result,) = denoise_views(parts, local, options, progress, targets=[target])
    kept = core.within(tile.windows[index]).slices
    helping_views = None if result.helping_views is None else result.helping_views[kept]
    after = DenoisedView(view, result.image[kept], result.depth[kept], helping_views)
    if result.confidence is not None:
        after = replace(after, confidence=result.confidence[kept])
    pixels = sum(int(np.prod(one.image.shape[:2])) for one in views)
    full_run_s = pixels * Rates.of(DenoiseOptions(), after.image.shape[2]).cpu_s / thread_count()
    seconds = time.perf_counter() - started
    return CropResult(_cropped(views[index], core), after, survey, seconds, full_run_s + seconds)


def _inside(crop_px: tuple[int, int, int, int], view: View) -> Box:
    x, y, width, height = crop_px
    rows, columns = view.image.shape[:2]
    box = Box(max(x, 0), max(y, 0), min(x + width, columns), min(y + height, rows))
    if not box.pixels:
        raise InputError(f"The crop lies outside {view.name}, which is {columns}×{rows}. Move it.")
    return box


def _cropped(view: View, box: Box) -> View:
    """Return a part of a view that does not keep the whole of it in memory."""
    part = view.cropped(box.left, box.top, box.right - box.left, box.bottom - box.top)
    weights = None if part.weights is None else np.ascontiguousarray(part.weights)
    return replace(part, image=np.ascontiguousarray(part.image), weights=weights)

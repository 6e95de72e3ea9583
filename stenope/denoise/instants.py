"""Denoise a take: merge each camera's neighbouring instants, then denoise each instant's views."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from stenope.denoise.checks import checked_views
from stenope.denoise.options import DenoiseOptions
from stenope.denoise.pipeline import denoise_instant, stabilised
from stenope.denoise.stabilised import StabilisedView
from stenope.denoise.survey import Survey, survey_views
from stenope.denoise.temporal.frames import PILOT_CAMERAS, MergedFrame
from stenope.denoise.temporal.runs import LATER_FRAMES, choose_surveyed, cut_runs
from stenope.denoise.temporal.sequence import merge_through_time
from stenope.jit.compiled import thread_map
from stenope.jit.threads import library_limits
from stenope.model.errors import InputError
from stenope.model.progress import Progress, silent, span, with_spans
from stenope.model.views import DenoisedView, View, ViewSet

_TIME_SHARE = 0.4

Instant = tuple[ViewSet, Survey]
"""The views of one instant, or crops of them, and the survey of just those."""


def denoise_instants(
    instants: Iterable[ViewSet], survey: Survey | None = None, options: DenoiseOptions | None = None
) -> Iterator[list[DenoisedView]]:
    """Yield the denoised views of each instant in turn, helped by the instants round it.

    The instants are read a few ahead, so they may come from a generator of any length. A view's
    name says which camera took it, and an instant may lack some cameras.

    Args:
        survey: of the whole views; with None, an early instant with the most views is surveyed.

    Raises:
        InputError: for a view that the survey does not know, or knows at another size.
    """
    options = options or DenoiseOptions()
    for run, owned in cut_runs(instants, options.reach):
        survey = survey or _survey_run(run)
        surveyed = [
            (views, survey.select(_places(checked_views(views), survey)).at_instant(views))
            for views in run
        ]
        yield from denoise_run(surveyed, owned, owned, options)


def _survey_run(run: Sequence[ViewSet]) -> Survey:
    fullest = [at for at, views in enumerate(run) if len(views) == max(map(len, run))]
    at = choose_surveyed(fullest, lambda at: (view.image for view in run[at]))

    def later(index: int) -> list[View]:
        first = run[at][index]
        frames = (view for views in run[at + 1 :] for view in views if view.name == first.name)
        return [view for view in frames if view.image.shape == first.image.shape][:LATER_FRAMES]

    return survey_views(run[at], later=later if run[1:] else None)


def denoise_run(
    run: Sequence[Instant],
    owned: range,
    wanted: Sequence[int],
    options: DenoiseOptions,
    progress: Progress = silent,
    targets: Collection[str] | None = None,
) -> Iterator[list[DenoisedView]]:
    """Yield the results of the ``wanted`` instants of a run, as ``cut_runs`` gives it.

    ``targets`` names the views to return, if not all.
    """
    merged: defaultdict[int, dict[str, MergedFrame]] = defaultdict(dict)
    names = dict.fromkeys(view.name for at in wanted for view in run[at][0]) if run[1:] else {}
    with library_limits():
        for done, name in enumerate(names):
            progress("Merging instants", _TIME_SHARE * done / len(names))
            for at, frame in _merged(run, name, owned, wanted, options.reach):
                merged[at][name] = frame
    progress = span(progress, _TIME_SHARE * bool(names), 1)
    for at, part in with_spans(wanted, progress):
        views, survey = run[at]
        chosen = [i for i, view in enumerate(views) if targets is None or view.name in targets]
        yield denoise_instant(
            checked_views(views), survey, chosen, options, part, merged.pop(at, {})
        )


def _merged(
    run: Sequence[Instant], name: str, owned: range, wanted: Sequence[int], reach: int
) -> Iterable[tuple[int, MergedFrame]]:
    """One camera's wanted frames, by their instant. It passes over the instants that it lacks."""
    having = [at for at, (_, survey) in enumerate(run) if name in survey.names]
    survey = run[having[0]][1]
    sensor = survey.sensors[survey.names.index(name)]
    if sensor.noiseless:
        return []

    def frame(at: int) -> StabilisedView:
        views, survey = run[at]
        place = survey.names.index(name)
        return stabilised(checked_views([views[place]])[0], survey, place)

    chosen = [at for at in wanted if at in having]
    frames = merge_through_time(
        thread_map(frame, having),
        range(bisect_left(having, owned.start), bisect_left(having, owned.stop)),
        [having.index(at) for at in chosen],
        reach=reach,
        disagreement=survey.disagreement,
        found_variance=survey.found_variance,
        with_pilot=len(survey.sensors) <= PILOT_CAMERAS or bool(sensor.fault),
    )
    return zip(chosen, frames, strict=True)


def _places(views: Sequence[View], survey: Survey) -> list[int]:
    """Where each view stands in the survey."""
    sizes = {
        name: sensor.size_px for name, sensor in zip(survey.names, survey.sensors, strict=True)
    }
    for view in views:
        if sizes.pop(view.name, None) != view.image.shape[1::-1]:
            raise InputError(
                f"View {view.name} stands twice in an instant, or is not in the survey at this "
                "size. Give each camera one name and one size, and survey an instant with them all."
            )
    return [survey.names.index(view.name) for view in views]

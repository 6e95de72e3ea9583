"""Denoise surveyed views: even the cameras out, run a method, and give each view its own back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from stenope.denoise.thesis.options import SubspaceOptions
from stenope.model.errors import InputError
from stenope.model.progress import Progress, silent, span
from stenope.model.views import DenoisedView, ViewSet

if TYPE_CHECKING:
    from stenope.denoise.survey import Survey

Method = Literal["refined", "pca", "tensor"]
METHODS: tuple[str, ...] = get_args(Method)

_SURVEY_SHARE = 0.15


@dataclass(frozen=True)
class DenoiseOptions:
    """Which method to run.

    Attributes:
        method: the default, or one of the thesis's two.
        fast: the default method with less effort, for a test shot.
        subspace: settings of the thesis's methods; None for its defaults.
    """

    method: Method = "refined"
    fast: bool = False
    subspace: SubspaceOptions | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"There is no method '{self.method}'. Use {', '.join(METHODS)}.")


def denoise_views(
    views: ViewSet,
    survey: "Survey | None" = None,
    options: DenoiseOptions | None = None,
    progress: Progress = silent,
) -> list[DenoisedView]:
    """Return every view of one instant, or of a tile of it, denoised in its own counts.

    ``survey`` must be of these views or crops, in this order; with None they are surveyed here.

    Raises:
        InputError: for views that cannot be denoised together, or not by this method.
    """
    # Imported here so that reading the options loads neither OpenCV nor Numba.
    from stenope.denoise.checks import checked_views
    from stenope.denoise.survey import survey_views
    from stenope.denoise.together import denoise_together

    views = checked_views(views)
    if survey is None:
        survey = survey_views(views, span(progress, 0, _SURVEY_SHARE))
        progress = span(progress, _SURVEY_SHARE, 1)
    if len(views) != len(survey.sensors):
        raise InputError(
            f"There are {len(views)} views, but the survey is of {len(survey.sensors)}. "
            "Survey these views, or select them from the survey."
        )
    results: dict[int, DenoisedView] = {}
    for group in survey.groups():
        part = span(progress, len(results) / len(views), (len(results) + len(group)) / len(views))
        chosen = [views[index] for index in group]
        denoised = denoise_together(chosen, survey.select(group), options or DenoiseOptions(), part)
        results.update(zip(group, denoised, strict=True))
    return [results[index] for index in range(len(views))]

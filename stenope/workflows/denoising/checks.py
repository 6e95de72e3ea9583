"""Say when a result is not what its views and their noise should have given, and why."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stenope.denoise.matching.neighbours import find_neighbours
from stenope.denoise.survey import Survey
from stenope.model.wording import listed

_LEAST_HELPING_VIEWS = 1.1
_LEAST_REMOVED, _MOST_REMOVED = 0.2, 2.5  # Of the noise's variance.


def result_warnings(survey: Survey, figures: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return sentences on a job, given each view's ``helping_views`` and ``residual_ratio``."""
    sound = [view for view in survey.groups()[0] if not survey.sensors[view].noiseless]
    lines = []

    def which(key: str, least: float, most: float) -> list[int]:
        return [v for v in sound if (x := figures[v][key]) is not None and least <= x < most]

    def names(views: Sequence[int]) -> str:
        return (
            "any view"
            if len(views) == len(figures) > 1
            else listed([survey.names[v] for v in views])
        )

    if len(sound) > 1 and (alone := which("helping_views", 0, _LEAST_HELPING_VIEWS)):
        lines.append(f"The other views hardly helped {names(alone)}. {_why_no_help(survey, alone)}")
    if too_little := which("residual_ratio", 0, _LEAST_REMOVED):
        cause = "Its detail is probably as fine as the noise and much stronger, and was kept."
        lines.append(f"Little of the noise was removed from {names(too_little)}. {cause}")
    if too_much := which("residual_ratio", _MOST_REMOVED, np.inf):
        cause = (
            "Detail may have been lost: see what was removed, in the report."
            if survey.noise_measured
            else "The stated noise is probably too low: leave it out to have it measured."
        )
        lines.append(f"Much more than the noise was removed from {names(too_much)}. {cause}")
    return lines


def _why_no_help(survey: Survey, alone: Sequence[int]) -> str:
    sizes_px = np.array([sensor.size_px for sensor in survey.sensors])
    members = find_neighbours(survey.geometry, sizes_px).members
    if all(len(members[view]) == 1 for view in alone):
        return "They overlap too little, or look from too far apart. Move the cameras closer."
    if all(survey.geometry_survey.views[view].verdict == "unknown" for view in alone):
        return "No geometry was found in the pictures. Give a camera file."
    return (
        "Even when aligned they differ by much more than their noise, as they do if the scene "
        "moved, if its detail is finer than a pixel, or if there is little noise to remove."
    )

"""Find the views' geometry before their noise is known, whatever passes for noise or for scene."""

from dataclasses import replace

import cv2
import numpy as np

from stenope.denoise.survey.fixed_pattern import shared_pattern
from stenope.denoise.survey.geometry import GeometrySurvey, find_geometry
from stenope.denoise.survey.noise.sensors import NoiseEvidence
from stenope.denoise.survey.view_summary import matching_greys

_TEXTURE_OVER_NOISE = 8.0
# Smooth shading matches at any shift. A narrower cut would empty the coarse levels of the search.
_SHADING_PX = (63, 63)
_BLUR_PX = 0.8  # Grain aliases when it is halved, and then matches only at whole pixels.
_LEAST_MOVE_PX = 1.5


def align_views(evidence: NoiseEvidence) -> tuple[GeometrySurvey, NoiseEvidence]:
    """Return the geometry, and the evidence with its fixed pattern if the views are of one sensor.

    Detail that stays on its pixels is a still scene, unless another scene moves behind it.
    """
    views = evidence.views
    if len(views) == 1:
        return find_geometry(views, [np.zeros(views[0].image.shape[:2], np.float32)]), evidence
    if (pattern := shared_pattern(views)) is not None:
        patterned = replace(evidence, pattern=pattern)
        behind = _geometry(patterned)
        if _is_confirmed(behind) and _typical_move_px(behind) > _LEAST_MOVE_PX:
            return behind, patterned
    return _geometry(evidence), evidence


def _geometry(evidence: NoiseEvidence) -> GeometrySurvey:
    greys = matching_greys(evidence.views, evidence.rough())
    found = find_geometry(evidence.views, greys)
    if _is_confirmed(found) or all(view.noise for view in evidence.views):
        return found
    # What looks like noise in one picture is fine texture if the views agree on it.
    fine = (cv2.GaussianBlur(one, (0, 0), _BLUR_PX) - cv2.blur(one, _SHADING_PX) for one in greys)
    again = find_geometry(evidence.views, [grey * _TEXTURE_OVER_NOISE for grey in fine])
    return again if _is_confirmed(again) else found


def _is_confirmed(found: GeometrySurvey) -> bool:
    return 2 * len(found.named("unknown") + found.named("disagrees")) < len(found.views)


def _typical_move_px(found: GeometrySurvey) -> float:
    """How far the median tie point travels over all the views."""
    spans_px = np.fmax.reduce(found.ties_px, axis=1) - np.fmin.reduce(found.ties_px, axis=1)
    return float(np.median(np.nan_to_num(np.hypot(*spans_px.T)))) if len(spans_px) else 0.0

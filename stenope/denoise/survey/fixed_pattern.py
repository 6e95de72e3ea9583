"""The fixed pattern of one camera at many stops: fine detail that stays while the scene moves."""

import numpy as np

from stenope.denoise.refined import refine_alone
from stenope.denoise.survey.distances import view_distances
from stenope.imaging.bayer import colour_image, colour_planes
from stenope.imaging.blocks import Blocks, cut_blocks, energy, spread_corners
from stenope.imaging.noise_spectrum import HIGH, TEXTURED
from stenope.model.views import ViewSet

_LEAST_VIEWS = 3
_BLOCKS, _LEAST_BLOCKS = 2000, 100
_JUDGED_SHARE = 0.15
_LEAST_SHARE = 0.2  # Of the temporal noise's variance. A weaker pattern does no harm.


def shared_pattern(views: ViewSet) -> np.ndarray | None:
    """Return the (row, column, channel) float32 fine detail that all views have on the same pixels.

    It is None unless such detail lies both on the plainest parts and where the views differ most.
    The views' mean holds all of the pattern and only a smear of a moving scene, so the pattern is
    what denoising takes out of that mean.
    """
    if len(views) < _LEAST_VIEWS or len({(v.image.shape, v.bayer) for v in views}) > 1:
        return None
    pair = (views[i] for i in divmod(int(view_distances(views).argmax()), len(views)))
    images = [colour_image(view.image, view.bayer) for view in pair]
    corners = spread_corners(images[0].shape, _BLOCKS)
    blocks = Blocks(cut_blocks(images[0], corners), cut_blocks(images[1], corners))
    difference, total = (each[~blocks.constant.any(axis=1)] for each in blocks.spectra)
    if len(total) < _LEAST_BLOCKS:
        return None
    temporal = energy(difference, HIGH).mean(axis=1)
    shared = (energy(total, HIGH).mean(axis=1) - temporal) / 2
    count = int(_JUDGED_SHARE * len(total))
    change, detail = (energy(each, TEXTURED).mean(axis=1) for each in (difference, total))
    plain, moved = np.argsort(change + detail)[:count], np.argsort(-change)[:count]
    fixed, varying = np.median(shared[plain]), np.median(temporal[plain])
    if not (fixed > _LEAST_SHARE * varying > 0 and np.median(shared[moved]) > fixed / 2):
        return None

    mean = sum(view.image.astype(np.float32) for view in views) / np.float32(len(views))
    assert isinstance(mean, np.ndarray)
    variance = fixed + varying / len(views)
    for _, plane in colour_planes(mean, views[0].bayer):
        scaled = (plane - plane.mean()) / np.float32(variance**0.5)
        plane[:] = (scaled - refine_alone(scaled)) * (fixed / variance**0.5)
    return mean

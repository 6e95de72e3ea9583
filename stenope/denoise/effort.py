"""How much work each step of the method is given."""

from dataclasses import dataclass

from stenope.denoise.spatial.groups import LARGE_SIDE, SMALL_SIDE
from stenope.denoise.spatial.ridge import RidgePass

_FEW_VIEWS = 10


@dataclass(frozen=True)
class Effort:
    """A schedule. It depends on the rig's layout, never on the scene.

    Attributes:
        coverages: for the thresholding of stacks and any Wiener round after it, how many patches
            cover each pixel.
        most_warps: how many views are warped onto each in one round of merging.
        passes: of ridge regression, each the pilot of the next.
        coarse_levels: how many halvings of the picture are filtered too.
    """

    coverages: tuple[float, ...]
    most_warps: int
    passes: tuple[RidgePass, ...]
    coarse_levels: int


def label_step_px(fast: bool) -> float:
    """The parallax between the sweep's labels, in the farthest view."""
    return 1.0 if fast else 0.7


def choose_effort(member_count: int, fast: bool) -> Effort:
    """Few views leave much noise after merging, and time to spare: spend it within each view."""
    if member_count >= _FEW_VIEWS:
        if fast:
            return Effort((4,), 5, (RidgePass(SMALL_SIDE, 6, 16, 7, 0.5),), 0)
        passes = RidgePass(SMALL_SIDE, 6, 16, 7, 0.5), RidgePass(SMALL_SIDE, 5, 32, 11, 0.5)
        return Effort((8, 12), 24, passes, 1)
    if fast:
        return Effort((8,), 8, (RidgePass(SMALL_SIDE, 5, 24, 7, 0.7),), 2)
    passes = RidgePass(LARGE_SIDE, 5, 32, 15, 0.7), RidgePass(SMALL_SIDE, 3, 32, 11, 0.7)
    return Effort((16, 24), 8, passes, 2)

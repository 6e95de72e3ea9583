"""How much work each step of the method is given."""

from dataclasses import dataclass, replace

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
        coarse: a pass for each halving of the picture that is filtered too.
    """

    coverages: tuple[float, ...]
    most_warps: int
    passes: tuple[RidgePass, ...]
    coarse: tuple[RidgePass, ...]

    def for_mosaics(self) -> "Effort":
        """Their pilot holds aliasing, so groups lean on it less, and more of them are formed."""
        passes = (one._replace(pilot_share=0.35, enough=4 * one.enough) for one in self.passes)
        return replace(self, passes=tuple(passes))


# A pass's columns are side, step, radius, strength, ignored, pilot_share, pilot_weight and enough.
_MANY = Effort(
    coverages=(4, 8),
    most_warps=24,
    passes=(
        RidgePass(4, 5, 7, 1.15, 0.6, 0.45, 0.004, 0.15),
        RidgePass(4, 4, 11, 0.85, 0.8, 0.55, 0.004, 0.4),
    ),
    coarse=(RidgePass(4, 5, 7, 1.05, 1.4, 0.9, 0.001, 0.5),),
)
_FEW = Effort(
    coverages=(6, 12),
    most_warps=8,
    passes=(
        RidgePass(8, 7, 15, 0.73, 0.5, 0.6, 0.002),
        RidgePass(4, 3, 11, 1.2, 0.3, 0.8, 0.08, 4.0),
    ),
    coarse=(RidgePass(8, 6, 15, 0.68, 0.35, 0.5, 0.001),) * 2,
)
_MANY_FAST = Effort((2, 3), 5, (RidgePass(4, 8, 5, 0.9, 1.0, 0.5, 0.01, 0.05),), ())
_FEW_FAST = Effort(
    coverages=(6,),
    most_warps=8,
    passes=(RidgePass(8, 7, 7, 0.73, 0.7, 0.6, 0.002),),
    coarse=(RidgePass(8, 8, 7, 0.68, 0.5, 0.5, 0.001),) * 2,
)


def label_step_px(fast: bool) -> float:
    """The parallax between the sweep's labels, in the farthest view."""
    return 1.0 if fast else 0.7


def choose_effort(member_count: int, fast: bool) -> Effort:
    """Few views leave much noise after merging, and time to spare: spend it within each view."""
    many, few = (_MANY_FAST, _FEW_FAST) if fast else (_MANY, _FEW)
    return many if member_count >= _FEW_VIEWS else few

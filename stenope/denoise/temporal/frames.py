"""What merging through time hands on to the stages that work within one instant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.stabilised import StabilisedView

PILOT_CAMERAS = 2
"""In a larger rig, a frame's pilot adds too little to its result to be kept."""


@dataclass(frozen=True, eq=False)
class MergedFrame:
    """A camera's picture with its neighbouring instants averaged in, if it has any.

    Attributes:
        view: on the scale that it was given, with the greater precision of the mean.
        helping_instants: (row, column) as in ``DenoisedView``.
        pilot: (row, column, channel) its estimate from groups across frames, if it is kept.
        pilot_share: (row, column, 1) how much of a result is better taken from that.
    """

    view: StabilisedView
    helping_instants: np.ndarray | None = None
    pilot: np.ndarray | None = None
    pilot_share: np.ndarray | None = None

    @classmethod
    def alone(cls, view: StabilisedView) -> "MergedFrame":
        """A frame that no other could help."""
        return cls(view, np.ones(view.image.shape[:2], np.float32))

    def plus(self, change: np.ndarray) -> "MergedFrame":
        """The same for a frame that differs from this one by a known amount."""
        view = replace(self.view, image=self.view.image + change)
        return replace(self, view=view, pilot=None if self.pilot is None else self.pilot + change)

    def in_units_of(self, deviation: float) -> StabilisedView:
        """The view on the scale where noise of this deviation has a variance of 1."""
        if deviation == 1:
            return self.view
        image, precision = self.view.image / deviation, self.view.precision * deviation**2
        return replace(self.view, image=image, precision=precision)

    def finished(self, estimate: np.ndarray, cameras: int) -> np.ndarray:
        """Give an estimate of the view back what only groups across frames can keep.

        The pilot knows one camera, so it counts for less the more ``cameras`` the estimate knows.
        """
        if self.pilot is None or self.pilot_share is None:
            return estimate
        return estimate + (self.pilot - estimate) * (self.pilot_share / cameras)


def noise_left(frames: Sequence[MergedFrame]) -> float:
    """The typical deviation of the frames' noise, over what it was before they were merged."""
    counts = [1 if one.helping_instants is None else one.helping_instants.mean() for one in frames]
    return max(float(np.mean(counts)), 1.0) ** -0.5

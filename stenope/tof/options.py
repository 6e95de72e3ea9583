"""What a user can choose about filtering depth. Light enough for ``--help``."""

from dataclasses import dataclass

from stenope.model.errors import InputError

METHODS = ("nonlocal", "kmeans", "kmeans-luminance", "activity")
WAVELETS = ("db4", "db8")
TRUTH_FRAMES = 20
MOST_NEIGHBOURS = 10


@dataclass(frozen=True)
class TofOptions:
    """How to filter a depth frame.

    Attributes:
        method: one of ``METHODS``.
        wavelet: one of ``WAVELETS``, for every method but the default.
        fill_holes_px: fill the holes whose every pixel is this near to a measurement.
    """

    method: str = METHODS[0]
    wavelet: str = WAVELETS[0]
    fill_holes_px: int = 0

    def __post_init__(self) -> None:
        for kind, name, known in (
            ("method", self.method, METHODS),
            ("wavelet", self.wavelet, WAVELETS),
        ):
            if name not in known:
                raise InputError(f"There is no {kind} '{name}'. Choose from: {', '.join(known)}.")
        if self.fill_holes_px < 0:
            raise InputError("Holes cannot be filled to a negative distance. Give 0 or more.")

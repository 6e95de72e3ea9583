"""Everything that a user can say of a denoising job and that bears on its result."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from stenope.denoise.options import DenoiseOptions
from stenope.model.errors import InputError
from stenope.model.views import BAYER_PATTERNS

LEAST_TILE_PX = 32

# The kernels work in float32, and sum many variances or their inverses.
_NOISE_RANGE = (1e-30, 1e30)


@dataclass(frozen=True)
class DenoiseSettings:
    """The options of ``stenope denoise``. What is left as None is found from the input.

    Attributes:
        noise: a noise profile. By default a session's own, or else noise is measured.
        tau2, kappa: the noise model, in the files' counts. One given alone makes the other 0.
        cameras: a camera file. By default a session's own, or else the views are a row or grid.
        grid: the rows and columns that the views fill, in the order of their names.
        bayer: the pattern, for mosaics in files that do not state it.
        take: of a session.
        views, instants: which to use, as ``selection.select`` reads it.
        tile_px: the side of a tile. By default only large jobs are tiled.
        pages: what a stack's pages are, where it does not say: views, instants or channels.
        raw: the size and pixel format of headerless frames, such as ``640x480:Mono12p``.
        ignored_calibrations: those of a session's own, ``noise`` or ``cameras``, to do without.
    """

    options: DenoiseOptions = field(default_factory=DenoiseOptions)
    noise: Path | None = None
    tau2: float | None = None
    kappa: float | None = None
    black_level: float | None = None
    white_level: float | None = None
    cameras: Path | None = None
    grid: tuple[int, int] | None = None
    bayer: str | None = None
    take: str | None = None
    views: str | None = None
    instants: str | None = None
    tile_px: int | None = None
    pages: str | None = None
    raw: str | None = None
    ignored_calibrations: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("noise", "cameras"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path))
        self._check_noise()
        if self.cameras is not None and self.grid is not None:
            raise InputError("`cameras` and `grid` both place the views. Give only one.")
        if self.bayer is not None and self.bayer not in BAYER_PATTERNS:
            raise InputError(f"`bayer` is '{self.bayer}'. Give {', '.join(BAYER_PATTERNS)}.")
        if self.tile_px is not None and self.tile_px < LEAST_TILE_PX:
            raise InputError(f"`tile_px` is {self.tile_px}. Give {LEAST_TILE_PX} or more.")

    @property
    def states_noise(self) -> bool:
        """Whether the noise model is given as numbers."""
        return self.tau2 is not None or self.kappa is not None

    def _check_noise(self) -> None:
        for name in ("tau2", "kappa", "black_level", "white_level"):
            value, option = getattr(self, name), f"`{name}`"
            if value is not None and not math.isfinite(value):
                raise InputError(f"{option} is {value}. Give a finite number.")
            if name in ("tau2", "kappa") and value is not None and value < 0:
                raise InputError(
                    f"{option} is {value:g}, and a variance cannot be negative. Give 0 or more; "
                    "if a fit gave a negative intercept, state the `black_level` and tau2 there."
                )
        strongest = max(self.tau2 or 0, self.kappa or 0)
        if strongest and not _NOISE_RANGE[0] <= strongest <= _NOISE_RANGE[1]:
            raise InputError(
                "The larger of `tau2` and `kappa` is {:g}, outside the range of {:g} to {:g}. "
                "Check it, or rescale the views.".format(strongest, *_NOISE_RANGE)
            )
        if self.states_noise and self.noise is not None:
            raise InputError("`noise` and `tau2` or `kappa` both state the noise. Give only one.")
        if self.states_noise and not (self.tau2 or self.kappa):
            raise InputError(
                "`tau2` and `kappa` are both 0, which is no noise at all. "
                "Give the noise, or leave both out to have it measured."
            )
        if self.white_level is not None and self.white_level <= (self.black_level or 0):
            raise InputError("`white_level` is not above the black level. Mend one of them.")

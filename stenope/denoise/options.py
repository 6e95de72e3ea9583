"""Which method to run. Reading these options loads neither OpenCV nor Numba."""

from dataclasses import dataclass
from typing import Literal, get_args

from stenope.denoise.thesis.options import SubspaceOptions
from stenope.model.errors import InputError

Method = Literal["refined", "pca", "tensor"]
METHODS: tuple[str, ...] = get_args(Method)
USUAL_NEIGHBOURS, MOST_NEIGHBOURS = 3, 15


@dataclass(frozen=True)
class DenoiseOptions:
    """Which method to run.

    Attributes:
        method: the default, or one of the thesis's two.
        fast: the default method with less effort, for a test shot.
        subspace: settings of the thesis's methods; None for its defaults.
        neighbours: how many instants on either side help each one. None is 3 for the default
            method; the thesis's use none.
    """

    method: Method = "refined"
    fast: bool = False
    subspace: SubspaceOptions | None = None
    neighbours: int | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"There is no method '{self.method}'. Use {', '.join(METHODS)}.")
        if self.method == "refined" and self.subspace is not None:
            raise InputError(
                "Patch, stride, group, search and depth options are for `method` pca or tensor. "
                "Choose one of those, or leave the options out."
            )
        if self.method != "refined" and self.fast:
            raise InputError(
                f"`fast` is for the default method, not {self.method}. Leave one of them out."
            )
        if not 0 <= self.reach <= MOST_NEIGHBOURS:
            raise InputError(f"`neighbours` is {self.neighbours}. Give 0 to {MOST_NEIGHBOURS}.")
        if self.method != "refined" and self.neighbours:
            raise InputError(
                f"`neighbours` is for the default method, not {self.method}. Leave one of them out."
            )

    @property
    def reach(self) -> int:
        """How many instants on either side help each one."""
        usual = USUAL_NEIGHBOURS if self.method == "refined" else 0
        return usual if self.neighbours is None else self.neighbours

"""Which method to run. Reading these options loads neither OpenCV nor Numba."""

from dataclasses import dataclass
from typing import Literal, get_args

from stenope.denoise.thesis.options import SubspaceOptions
from stenope.model.errors import InputError

Method = Literal["refined", "pca", "tensor"]
METHODS: tuple[str, ...] = get_args(Method)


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
        if self.method == "refined" and self.subspace is not None:
            raise InputError(
                "Patch, stride, group, search and depth options are for `method` pca or tensor. "
                "Choose one of those, or leave the options out."
            )
        if self.method != "refined" and self.fast:
            raise InputError(
                f"`fast` is for the default method, not {self.method}. Leave one of them out."
            )

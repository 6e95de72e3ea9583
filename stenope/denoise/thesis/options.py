"""Settings of the thesis's method. The defaults are the thesis's own."""

import math
from dataclasses import dataclass
from typing import Literal

from stenope.model.errors import InputError


@dataclass(frozen=True)
class SubspaceOptions:
    """How patches are grouped and denoised.

    Attributes:
        method: principal components of all of a group's patches, or the higher-order SVD of its
            pixel × location × view array.
        patch_px: a patch's side.
        stride_px: the step between reference patches.
        group_size: K, the locations in a group. Each gives a patch in every view.
        search_radius_px: how far from the reference patch locations are looked for.
        depth_samples: how many depth maps to draw and average the results of; 0 takes the best
            depth at each pixel.
        seed: of those draws.
        grouping: whose patches the distance between two locations is summed over.
        fixed_variance: one variance for every sample, in place of the views' noise models.
        fixed_rank: one rank for every group, in place of the rule that matches the noise.
        weighting: a denoised patch counts by its group's 1/rank, or by its nearness to the noisy.
    """

    method: Literal["pca", "tensor"] = "pca"
    patch_px: int = 8
    stride_px: int = 4
    group_size: int = 28
    search_radius_px: int = 10
    depth_samples: int = 0
    seed: int = 0
    grouping: Literal["all views", "one view"] = "all views"
    fixed_variance: float | None = None
    fixed_rank: int | None = None
    weighting: Literal["rank", "residual"] = "rank"

    def __post_init__(self) -> None:
        _check_choice("method", self.method, ("pca", "tensor"))
        _check_choice("grouping", self.grouping, ("all views", "one view"))
        _check_choice("weighting", self.weighting, ("rank", "residual"))
        _check_range("patch size", self.patch_px, 2, 16)
        _check_range("stride", self.stride_px, 1, self.patch_px, ", the patch size")
        _check_range("group size", self.group_size, 1, 128)
        _check_range("search radius", self.search_radius_px, 0, 32)
        _check_range("number of depth samples", self.depth_samples, 0, 64)
        _check_range("seed", self.seed, 0, 2**63 - 1)
        if self.fixed_rank is not None:
            _check_range("fixed rank", self.fixed_rank, 0, 64)
        if self.fixed_variance is not None and not 0 < self.fixed_variance < math.inf:
            raise InputError(f"The fixed variance is {self.fixed_variance}. Give one above 0.")


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"The {name} is '{value}'. Give '" + "' or '".join(choices) + "'.")


def _check_range(name: str, value: int, least: int, most: int, remark: str = "") -> None:
    if not least <= value <= most:
        raise InputError(f"The {name} is {value}. Give one from {least} to {most}{remark}.")

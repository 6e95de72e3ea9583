"""Find a patch's counterparts in the other views, which together make a stack."""

import numpy as np

from stenope.denoise.matching.neighbours import ViewMaps
from stenope.imaging.transfer import distort, ideal_pixel
from stenope.jit.compiled import inlined, subroutine
from stenope.model.geometry import NO_LENS

PATCH = 8
HALF = (PATCH - 1) / 2
STACK_FIELDS = 4
"""A stack is its view, its centre's x and y there, and the disparity."""
PLACE_FIELDS = 7
"""A place is a slot among the members, the centre's x and y, and a 2×2 map of the patch's axes."""
WARPED_REACH_PX = 6
"""How far from its centre a warped patch is written back."""

_OVERHANG_PX = 2.0  # how far a counterpart may reach into the mirrored margin
_LEAST_WARP = 0.15
_MOST_STRETCH = 1.8
_LEAST_AREA = 0.3


@subroutine
def place(maps: ViewMaps, stack: np.ndarray, places: np.ndarray) -> int:
    """Fill ``places`` with the stack's patches, and return how many there are.

    A place's map is exactly the identity unless rotation or scale make a warp worth its cost.
    """
    view, own_lens = int(stack[0]), maps.lenses[int(stack[0])]
    x, y = ideal_pixel(own_lens, stack[1], stack[2])
    right_x, right_y = ideal_pixel(own_lens, stack[1] + 1.0, stack[2])
    below_x, below_y = ideal_pixel(own_lens, stack[1], stack[2] + 1.0)
    count = 0
    for slot, member in enumerate(maps.members[view]):
        if member < 0:
            break
        matrix, lens = maps.matrices[view, member], maps.lenses[member]
        u, v, w = _times(matrix, x, y, 1.0, np.float64(stack[3]))
        if not w > 1e-9:
            continue
        scale = 1 / w
        u, v = u * scale, v * scale
        du, dv, dw = _times(matrix, right_x - x, right_y - y, 0.0, 0.0)
        ux, vx = (du - u * dw) * scale, (dv - v * dw) * scale
        du, dv, dw = _times(matrix, below_x - x, below_y - y, 0.0, 0.0)
        uy, vy = (du - u * dw) * scale, (dv - v * dw) * scale
        if lens[0] != NO_LENS:
            (ux, vx), (uy, vy) = distort(lens, u + ux, v + vx), distort(lens, u + uy, v + vy)
            u, v = distort(lens, u, v)
            ux, vx, uy, vy = ux - u, vx - v, uy - u, vy - v

        if member == view:
            u, v = stack[1], stack[2]
        elif not _is_usable(u, v, (ux, uy, vx, vy), maps.sizes[member]):
            continue
        if member == view or max(abs(ux - 1), abs(uy), abs(vx), abs(vy - 1)) < _LEAST_WARP:
            ux, uy, vx, vy = 1.0, 0.0, 0.0, 1.0
        out = places[count]
        out[0], out[1], out[2], out[3], out[4], out[5], out[6] = slot, u, v, ux, uy, vx, vy
        count += 1
    return count


@inlined
def _times(m: np.ndarray, x: float, y: float, one: float, d: float) -> tuple[float, float, float]:
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * one + m[0, 3] * d,
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * one + m[1, 3] * d,
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * one + m[2, 3] * d,
    )


@inlined
def _is_usable(x: float, y: float, axes: tuple[float, ...], size: np.ndarray) -> bool:
    inset = HALF - _OVERHANG_PX
    inside = inset <= x <= size[0] - 1 - inset and inset <= y <= size[1] - 1 - inset
    stretch = max(abs(axes[0]), abs(axes[1]), abs(axes[2]), abs(axes[3]))
    area = axes[0] * axes[3] - axes[1] * axes[2]
    return inside and stretch < _MOST_STRETCH and area > _LEAST_AREA


@inlined
def is_warped(where: np.ndarray) -> bool:
    """Whether a place's map is other than the identity."""
    return not (where[3] == 1 and where[4] == 0 and where[5] == 0 and where[6] == 1)

"""Turn a few patches' colours to their own principal axes.

In a small region colour usually varies along one line, so the detail gathers in one channel. The
axes are orthonormal, which leaves white noise white.
"""

import math

from stenope.jit.compiled import inlined, subroutine
from stenope.jit.simd import Floats, load32, scratch, splat32, store, total


@subroutine
def find_axes(
    patches: Floats, stride: int, length: int, axes: Floats, knee: float, prior: float
) -> None:
    """Write the (3, 3) axes, as rows, of three channels of ``length`` values, ``stride`` apart.

    No value counts for more energy than ``knee``, since faint detail has most to gain. ``prior``
    is energy added along the present axes, which noise alone should not turn.
    """
    aa = ab = ac = bb = bc = cc = splat32(0)
    for at in range(0, length, 32):
        a, b = load32(patches, at), load32(patches, stride + at)
        c = load32(patches, 2 * stride + at)
        w = knee / (a * a + b * b + c * c + knee)
        aa, ab, ac = aa + a * w * a, ab + a * w * b, ac + a * w * c
        bb, bc, cc = bb + b * w * b, bc + b * w * c, cc + c * w * c
    moments = scratch(9)
    moments[0], moments[4], moments[8] = total(aa) + prior, total(bb) + prior / 4, total(cc)
    moments[1] = moments[3] = total(ab)
    moments[2] = moments[6] = total(ac)
    moments[5] = moments[7] = total(bc)
    diagonalise(moments, axes)


@subroutine
def diagonalise(moments: Floats, axes: Floats) -> None:
    """Turn symmetric (3, 3) moments to their principal axes, and write those as rows."""
    for i in range(9):
        axes[i] = i % 4 == 0
    # One sweep of Jacobi's method is near enough, from axes that are nearly right already.
    for first, second in ((0, 1), (0, 2), (1, 2)):
        gap, cross = moments[4 * first] - moments[4 * second], 2 * moments[3 * first + second]
        double_cosine = (gap + 1e-20) / (math.sqrt(gap * gap + cross * cross) + 1e-20)
        cosine = math.sqrt(max(1 + double_cosine, 0) / 2)
        sine = math.copysign(math.sqrt(max(1 - double_cosine, 0) / 2), cross)
        for k in range(3):
            _rotate(axes, 3 * first + k, 3 * second + k, cosine, sine)
            _rotate(moments, 3 * first + k, 3 * second + k, cosine, sine)
        for k in range(3):
            _rotate(moments, 3 * k + first, 3 * k + second, cosine, sine)


@inlined
def _rotate(values: Floats, first: int, second: int, cosine: float, sine: float) -> None:
    a, b = values[first], values[second]
    values[first], values[second] = cosine * a + sine * b, cosine * b - sine * a


@inlined
def turn(patches: Floats, stride: int, length: int, axes: Floats, back: bool) -> None:
    """Express three channels, laid out as for ``find_axes``, in the axes, or undo that."""
    row, column = (1, 3) if back else (3, 1)
    for at in range(0, length, 32):
        a, b = load32(patches, at), load32(patches, stride + at)
        c = load32(patches, 2 * stride + at)
        for k in range(3):
            mixed = a * axes[k * row] + b * axes[k * row + column] + c * axes[k * row + 2 * column]
            store(patches, k * stride + at, mixed)

"""Shrink one stack's DCT coefficients, as a mean over views and as the ways they differ from it."""

from typing import NamedTuple

import numpy as np

from stenope.denoise.colour_axes import find_axes, turn
from stenope.denoise.fusion.patches import AREA
from stenope.denoise.matching.neighbours import MOST_MEMBERS, Neighbours
from stenope.jit.compiled import inlined, subroutine
from stenope.jit.simd import (
    Floats,
    Lanes,
    least,
    load8,
    load32,
    minimum,
    pointer,
    scratch,
    splat8,
    splat32,
    store,
    total,
    where_less,
)

_MOST = MOST_MEMBERS - 1
_LEAST_ROOT = 0.3  # a view with next to no weight takes the others' mean, not magnified noise


class Shrinkage(NamedTuple):
    """How coefficients are shrunk. Energies are in units of the noise's variance.

    Attributes:
        wiener: scale by a pilot's power, in place of thresholding.
        mean_energy: the threshold or the Wiener filter's noise, for the mean over views.
        difference_energy: the same for differences between views.
        least_power: over that energy. A way of differing is dropped unless a coefficient has it.
        colour_knee: see ``find_axes``.
        colour_prior: see ``find_axes``.
    """

    wiener: bool
    mean_energy: float
    difference_energy: float
    least_power: float
    colour_knee: float
    colour_prior: float


THRESHOLD = Shrinkage(False, 2.7**2, 3.15**2, 1.0, 40.0, 50.0)
WIENER = Shrinkage(True, 0.48, 0.52, 0.2, 5.0, 3.0)


class Stack(NamedTuple):
    """Room for one stack, all float32.

    Attributes:
        noisy: (patch, channel, AREA) coefficients.
        guide: the pilot's, or the same array as ``noisy``.
        filtered: the result's.
        roots: (patch,) square root of each one's precision.
        kept: (patch,) how much noise each one's result keeps.
    """

    noisy: np.ndarray
    guide: np.ndarray
    filtered: np.ndarray
    roots: np.ndarray
    kept: np.ndarray


def view_bases(neighbours: Neighbours) -> np.ndarray:
    """(view, member, function) orthonormal ways in which each view's members can differ.

    They are the principal components of a field that decorrelates with the baseline: close to the
    DCT on a row or a grid, and defined for any other layout. The constant one is left out.
    Zeros fill the functions up to a whole number of vectors.
    """
    most, distances = max(map(len, neighbours.members)), neighbours.distance
    bases = np.zeros((len(neighbours.members), most, (most + 6) // 8 * 8), np.float32)
    known: dict[bytes, np.ndarray] = {}
    for basis, members in zip(bases, neighbours.members, strict=True):
        count, key = len(members), members.tobytes()
        if key not in known:
            distance = distances[np.ix_(members, members)]
            covariance = np.exp(-distance / max(distance.max(), 1e-30)) + np.eye(count)
            centring = np.eye(count) - 1 / count
            known[key] = np.linalg.eigh(centring @ covariance @ centring)[1][:, :0:-1]
        basis[:count, : count - 1] = known[key]
    return bases


@subroutine
def shrink_stack(
    stack: Stack, places: np.ndarray, basis: np.ndarray, spectrum: np.ndarray, rule: Shrinkage
) -> None:
    """Fill ``stack.filtered`` and ``stack.kept`` for the patches at ``places``."""
    count, channels = len(places), stack.noisy.shape[1]
    forward, back, variances = scratch(2352), scratch(2352), scratch(48)
    shares, mean, noise, axes = scratch(64), scratch(192), scratch(192), scratch(9)
    pooled, length = 0.0, np.int64(AREA)
    for root in stack.roots[:count]:
        pooled += root * root
    for i in range(count):
        shares[i], stack.kept[i] = stack.roots[i] ** 2 / pooled, 0
    functions, roots = basis.shape[1], pointer(stack.roots, 0)
    # Applied to whitened differences from the mean, so views may be unequal or absent.
    for first in range(0, functions, 8):
        bias = variance = splat8(0)
        for i in range(count):
            share = load8(basis, int(places[i, 0]) * functions + first)
            bias, variance = bias + share * roots[i], variance + share * share
            store(forward, i * _MOST + first, share * roots[i])
            store(back, i * _MOST + first, share * (1 / max(roots[i], _LEAST_ROOT)))
        store(variances, first, variance - bias * bias / pooled)
        for i in range(count):
            store(forward, i * _MOST + first, load8(forward, i * _MOST + first) - bias * shares[i])
    for at in range(0, channels * AREA, 32):
        store(noise, at, load32(spectrum, at))
    if channels == 3:
        for at in range(0, 3 * AREA, AREA):
            low, high = _combine(pointer(stack.guide, at), 3 * length, shares, np.int64(1), count)
            store(mean, at, low)
            store(mean, at + 32, high)
            mean[at] = 0
        find_axes(mean, length, length, axes, rule.colour_knee / pooled, rule.colour_prior / pooled)
        for i in range(count):
            turn(pointer(stack.noisy[i], 0), length, length, axes, False)
            if rule.wiener:
                turn(pointer(stack.guide[i], 0), length, length, axes, False)
        for k in range(9):
            mean[k] = axes[k] * axes[k]
        turn(noise, length, length, mean, False)
    for at in range(0, channels * AREA, AREA):
        across = shares, forward, back, variances
        _shrink_channel(stack, at, count, functions, across, pooled, pointer(noise, at), rule)
    if channels == 3:
        for i in range(count):
            turn(pointer(stack.filtered[i], 0), length, length, axes, True)


@inlined
def _combine(
    patches: Floats, stride: int, weights: Floats, step: int, count: int
) -> tuple[Lanes, Lanes]:
    """The weighted sum of ``count`` patches, as its two halves."""
    low = high = splat32(0)
    for i in range(count):
        low += load32(patches, i * stride) * weights[i * step]
        high += load32(patches, i * stride + 32) * weights[i * step]
    return low, high


@inlined
def _gain(guide: Lanes, noise: Lanes, wiener: bool) -> Lanes:
    power = guide * guide
    if wiener:
        return power / (power + noise)
    return where_less(noise, power, 1.0, 0.0)


@subroutine
def _shrink_channel(
    stack: Stack,
    at: int,
    count: int,
    functions: int,
    across: tuple[Floats, ...],
    pooled: float,
    spectrum: Floats,
    rule: Shrinkage,
) -> None:
    shares, forward, back, variances = across
    stride, wiener = stack.noisy.shape[1] * AREA, rule.wiener
    noisy, guide, out = (
        pointer(stack.noisy, at),
        pointer(stack.guide, at),
        pointer(stack.filtered, at),
    )
    kept, weights, one, most = pointer(stack.kept, 0), scratch(32), np.int64(1), np.int64(_MOST)
    noise_low, noise_high = load32(spectrum, 0), load32(spectrum, 32)

    low, high = _combine(noisy, stride, shares, one, count)
    guide_low, guide_high = _combine(guide, stride, shares, one, count) if wiener else (low, high)
    gain_low = _gain(guide_low, noise_low * (rule.mean_energy / pooled), wiener)
    gain_high = _gain(guide_high, noise_high * (rule.mean_energy / pooled), wiener)
    store(weights, 0, gain_low)
    weights[0] = 1  # brightness is never shrunk, or the dark would be biased
    gain_low = load32(weights, 0)
    left = total(gain_low * gain_low + gain_high * gain_high) / pooled
    for i in range(count):
        store(out, i * stride, low * gain_low)
        store(out, i * stride + 32, high * gain_high)
        kept[i] += left

    for function in range(functions):
        variance, column = variances[function], pointer(forward, function)
        if variance < 1e-4:
            continue
        low, high = _combine(guide, stride, column, most, count)
        energy = rule.difference_energy * variance
        gate = 1 / (rule.least_power * energy)
        # Most functions hold nothing, which this tells without a division.
        if least(minimum(noise_low - low * low * gate, noise_high - high * high * gate)) > 0:
            continue
        gain_low = _gain(low, noise_low * energy, wiener)
        gain_high = _gain(high, noise_high * energy, wiener)
        left = total(gain_low * gain_low + gain_high * gain_high) * variance
        if wiener:
            low, high = _combine(noisy, stride, column, most, count)
        low, high = low * gain_low, high * gain_high
        for i in range(count):
            share = back[i * _MOST + function]
            store(out, i * stride, load32(out, i * stride) + low * share)
            store(out, i * stride + 32, load32(out, i * stride + 32) + high * share)
            kept[i] += left * share * share

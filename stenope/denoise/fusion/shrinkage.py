"""Shrink one stack's DCT coefficients, as a mean over views and as the ways they differ from it."""

from typing import NamedTuple

import numpy as np

from stenope.denoise.colour_axes import find_axes, turn
from stenope.denoise.fusion.patches import AREA
from stenope.denoise.matching.neighbours import Neighbours
from stenope.jit.compiled import inlined, subroutine
from stenope.jit.simd import (
    Floats,
    Lanes,
    load32,
    pointer,
    scratch,
    splat32,
    store,
    total,
    where_less,
)

_LEAST_KEPT = 0.02  # of one coefficient's noise; a function that keeps less is dropped whole
_LEAST_ROOT = 0.3  # a view with next to no weight takes the others' mean, not magnified noise


class Shrinkage(NamedTuple):
    """How coefficients are shrunk. Energies are in units of the noise's variance.

    Attributes:
        wiener: scale by a pilot's power, in place of thresholding.
        mean_energy: the threshold or the Wiener filter's noise, for the mean over views.
        difference_energy: the same for differences between views.
        colour_knee: see ``find_axes``.
        colour_prior: see ``find_axes``.
    """

    wiener: bool
    mean_energy: float
    difference_energy: float
    colour_knee: float
    colour_prior: float


THRESHOLD = Shrinkage(False, 2.7**2, 3.2**2, 40.0, 50.0)
WIENER = Shrinkage(True, 0.5, 0.45, 5.0, 3.0)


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
    """(view, function, member) orthonormal ways in which each view's members can differ.

    They are the principal components of a field that decorrelates with the baseline: close to the
    DCT on a row or a grid, and defined for any other layout. The constant one is left out.
    """
    most, distances = max(map(len, neighbours.members)), neighbours.distance
    bases = np.zeros((len(neighbours.members), most - 1, most), np.float32)
    known: dict[bytes, np.ndarray] = {}
    for basis, members in zip(bases, neighbours.members, strict=True):
        count, key = len(members), members.tobytes()
        if key not in known:
            distance = distances[np.ix_(members, members)]
            covariance = np.exp(-distance / max(distance.max(), 1e-30)) + np.eye(count)
            centring = np.eye(count) - 1 / count
            known[key] = np.linalg.eigh(centring @ covariance @ centring)[1][:, :0:-1].T
        basis[: count - 1, :count] = known[key]
    return bases


@subroutine
def shrink_stack(
    stack: Stack, places: np.ndarray, basis: np.ndarray, spectrum: np.ndarray, rule: Shrinkage
) -> None:
    """Fill ``stack.filtered`` and ``stack.kept`` for the patches at ``places``."""
    count, channels = len(places), stack.noisy.shape[1]
    shares, mean, noise, axes = scratch(64), scratch(192), scratch(192), scratch(9)
    pooled, length = 0.0, np.int64(AREA)
    for root in stack.roots[:count]:
        pooled += root * root
    for i in range(count):
        shares[i], stack.kept[i] = stack.roots[i] ** 2 / pooled, 0
    for at in range(0, channels * AREA, 32):
        store(noise, at, load32(spectrum, at))
    if channels == 3:
        for at in range(0, 3 * AREA, AREA):
            low, high = _combine(pointer(stack.guide, at), 3 * AREA, shares, count)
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
        _shrink_channel(stack, at, places, basis, shares, pooled, pointer(noise, at), rule)
    if channels == 3:
        for i in range(count):
            turn(pointer(stack.filtered[i], 0), length, length, axes, True)


@inlined
def _combine(patches: Floats, stride: int, weights: Floats, count: int) -> tuple[Lanes, Lanes]:
    """The weighted sum of ``count`` patches, as its two halves."""
    low = high = splat32(0)
    for i in range(count):
        low += load32(patches, i * stride) * weights[i]
        high += load32(patches, i * stride + 32) * weights[i]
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
    places: np.ndarray,
    basis: np.ndarray,
    shares: Floats,
    pooled: float,
    spectrum: Floats,
    rule: Shrinkage,
) -> None:
    count, stride, wiener = len(places), stack.noisy.shape[1] * AREA, rule.wiener
    noisy, guide, out = (
        pointer(stack.noisy, at),
        pointer(stack.guide, at),
        pointer(stack.filtered, at),
    )
    roots, kept, weights = pointer(stack.roots, 0), pointer(stack.kept, 0), scratch(64)
    noise_low, noise_high = load32(spectrum, 0), load32(spectrum, 32)

    low, high = _combine(noisy, stride, shares, count)
    guide_low, guide_high = _combine(guide, stride, shares, count) if wiener else (low, high)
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

    for function in basis:
        # Applied to whitened differences from the mean, so views may be unequal or absent.
        bias = variance = np.float32(0)
        for i in range(count):
            share = function[np.uint32(places[i, 0])]
            weights[i] = share * roots[i]
            bias, variance = bias + weights[i], variance + share * share
        variance -= bias * bias / np.float32(pooled)
        if variance < 1e-4:
            continue
        for i in range(count):
            weights[i] -= bias * shares[i]
        low, high = _combine(guide, stride, weights, count)
        gain_low = _gain(low, noise_low * (rule.difference_energy * variance), wiener)
        gain_high = _gain(high, noise_high * (rule.difference_energy * variance), wiener)
        left = total(gain_low * gain_low + gain_high * gain_high) * variance
        if left < _LEAST_KEPT:
            continue
        if wiener:
            low, high = _combine(noisy, stride, weights, count)
        low, high = low * gain_low, high * gain_high
        for i in range(count):
            share = function[np.uint32(places[i, 0])] / max(roots[i], np.float32(_LEAST_ROOT))
            store(out, i * stride, load32(out, i * stride) + low * share)
            store(out, i * stride + 32, load32(out, i * stride + 32) + high * share)
            kept[i] += left * share * share

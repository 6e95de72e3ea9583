"""Vector Wiener filtering of depth and amplitude together in wavelet bands, context by context."""

import warnings
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from threadpoolctl import threadpool_limits

from stenope.jit.compiled import kernel, thread_count, thread_map
from stenope.jit.simd import load8, pointer, scratch, splat8, store
from stenope.jit.threads import library_limits
from stenope.tof.noise import Measurement
from stenope.tof.wrap import wrapped

_CONTEXTS = 20
_LEVELS = 2
_RARE_SHARE = 0.02
_CLUSTERED_VECTORS = 4000
_STEP_SIGMAS = 3.5
_VALUES, _PADDED = 18, 24
_SUMMED_AT_ONCE = 16_000  # in float32, and within the cache
_CENTRES = [4, 13]
"""Where the band's own depth and amplitude coefficients stand among a vector's 18 values."""

Classifier = Callable[[np.ndarray], np.ndarray]
"""Gives each of (N, 18) vectors a context, from 0 up to ``_CONTEXTS``."""


def filter_bands(
    measured: Measurement, method: str, wavelet: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the filtered range and signal, and the contexts of one second-level band."""
    classify = _CLASSIFIERS[method]
    surface_m = _without_steps(measured)
    pair = np.stack([surface_m, measured.signal])
    variance = np.stack([measured.noise_m, measured.signal_noise]) ** 2
    # On one thread each, k-means and the matrix products add up in one order on every machine.
    with library_limits(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        filtered, contexts = _filter_levels(pair, variance, pywt.Wavelet(wavelet), classify)
    contexts = cv2.resize(contexts, surface_m.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return measured.range_m + (filtered[0] - surface_m), filtered[1], contexts


def _without_steps(measured: Measurement) -> np.ndarray:
    """Return a surface with the frame's noise and detail, but no steps, outliers or wraps.

    Long wavelets ring at all of those. Differences between neighbours that stand out are replaced
    by the slope around them, and the surface that best fits the differences is found again.
    """
    rows, columns = measured.range_m.shape

    def divergence(axis: int) -> np.ndarray:
        first, second = (np.s_[:-1], np.s_[1:]) if axis == 0 else (np.s_[:, :-1], np.s_[:, 1:])
        steps = wrapped(np.diff(measured.range_m, axis=axis), measured.wrap_m)
        slope = cv2.medianBlur(steps, 5)
        limit = np.sqrt(measured.noise_m[first] ** 2 + measured.noise_m[second] ** 2)
        limit *= np.float32(_STEP_SIGMAS / 2**0.5)
        allowed = np.clip(2 * limit - np.abs(steps - slope), 0, limit)
        steps = np.clip(steps, slope - allowed, slope + allowed)
        return np.diff(steps, axis=axis, prepend=np.float32(0), append=np.float32(0))

    down, across = (
        (2 * np.cos(np.pi * np.arange(size) / size) - 2).astype(np.float32)
        for size in (rows, columns)
    )
    laplacian = down[:, None] + across
    laplacian[0, 0] = np.inf
    with fft.set_workers(thread_count()):
        return fft.idctn(fft.dctn(np.add(*thread_map(divergence, (0, 1)))) / laplacian)


def _filter_levels(
    pair: np.ndarray, variance: np.ndarray, wavelet: pywt.Wavelet, classify: Classifier
) -> tuple[np.ndarray, np.ndarray]:
    # Squared filters carry each pixel's variance to the coefficients that it falls in.
    squared = pywt.Wavelet(filter_bank=np.square(wavelet.filter_bank))
    shapes = []
    bands: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(_LEVELS):
        shapes.append(pair.shape)
        (pair, details), (variance, variances) = thread_map(
            lambda job: pywt.dwt2(*job), [(pair, wavelet), (variance, squared)]
        )
        bands += zip(details, variances, strict=True)
    filtered = thread_map(lambda band: _filter_band(*band, classify), bands)
    for level in reversed(range(_LEVELS)):
        details = [band for band, _ in filtered[3 * level : 3 * level + 3]]
        _, rows, columns = shapes[level]
        planes = zip(pair, zip(*details, strict=True), strict=True)
        pair = np.stack(thread_map(partial(pywt.idwt2, wavelet=wavelet), planes))
        pair = pair[:, :rows, :columns]
    overhang = 3 * (wavelet.dec_len - 2) // 8
    return pair, filtered[3][1][overhang:-overhang, overhang:-overhang]


def _filter_band(
    band: np.ndarray, variance: np.ndarray, classify: Classifier
) -> tuple[np.ndarray, np.ndarray]:
    """Return a filtered (2, row, column) band, and its contexts."""
    deviation = np.sqrt(variance)
    whitened = np.pad(band / deviation, ((0, 0), (1, 1), (1, 1)))
    windows = sliding_window_view(whitened, (3, 3), axis=(1, 2))
    vectors = np.ascontiguousarray(windows.transpose(0, 3, 4, 1, 2)).reshape(_VALUES, -1).T
    contexts = classify(vectors).astype(np.uint8)
    centres = _wiener(vectors, contexts)
    return centres.reshape(band.shape) * deviation, contexts.reshape(band.shape[1:])


def _wiener(vectors: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """Return the (2, N) centre values of Cx (Cx + Cn)⁻¹ y for (N, 18) vectors y.

    They are whitened, so Cn is the identity, and Cx is their context's covariance less that, kept
    positive. A rare context is left as it is.
    """
    counts = np.bincount(contexts, minlength=_CONTEXTS)
    moments = np.zeros((_CONTEXTS, _VALUES, _PADDED))
    for first in range(0, len(vectors), _SUMMED_AT_ONCE):
        part, sums = np.s_[first : first + _SUMMED_AT_ONCE], np.zeros(moments.shape, np.float32)
        _add_moments(np.ascontiguousarray(vectors.T[:, part]), contexts[part], sums)
        moments += sums
    energies, axes = np.linalg.eigh(moments[..., :_VALUES] / counts.clip(1)[:, None, None])
    gains = 1 - 1 / np.maximum(energies, 1)
    gains[counts < _RARE_SHARE * len(vectors)] = 1
    filters = (axes[:, _CENTRES] * gains[:, None]) @ axes.swapaxes(1, 2)
    centres = np.empty((2, len(vectors)), np.float32)
    _apply(vectors.T, contexts, filters.astype(np.float32), centres)
    return centres


@kernel
def _add_moments(values: np.ndarray, contexts: np.ndarray, sums: np.ndarray) -> None:
    """Add each of (18, N) vectors' outer product to its context's sum."""
    vector = scratch(_PADDED)
    store(vector, 16, splat8(0))
    for n, context in enumerate(contexts):
        for i in range(_VALUES):
            vector[i] = values[i, n]
        for at in range(0, _PADDED, 8):
            lanes, target = load8(vector, at), pointer(sums[context], at)
            for i in range(_VALUES):
                store(target, i * _PADDED, load8(target, i * _PADDED) + lanes * vector[i])


@kernel
def _apply(
    values: np.ndarray, contexts: np.ndarray, filters: np.ndarray, centres: np.ndarray
) -> None:
    for n, context in enumerate(contexts):
        depth = light = np.float32(0)
        for i in range(_VALUES):
            depth += filters[context, 0, i] * values[i, n]
            light += filters[context, 1, i] * values[i, n]
        centres[0, n], centres[1, n] = depth, light


def _by_kmeans(vectors: np.ndarray) -> np.ndarray:
    from sklearn.cluster import KMeans

    # Magnitudes, since a covariance is blind to sign; logarithms, lest edges take every cluster.
    features = np.log1p(np.abs(vectors, order="C"))
    sample = features[:: len(features) // _CLUSTERED_VECTORS + 1]
    # OpenMP's limit holds only for the thread that sets it.
    with threadpool_limits(1, user_api="openmp"):
        return (
            KMeans(_CONTEXTS, n_init=1, max_iter=30, random_state=0).fit(sample).predict(features)
        )


def _by_luminance(vectors: np.ndarray) -> np.ndarray:
    return _by_kmeans(vectors[:, 9:])


def _by_activity(vectors: np.ndarray) -> np.ndarray:
    """Classes of equal size: on a linear scale, a few edges would leave all else in the first."""
    activity = np.abs(vectors).sum(axis=1)
    sample = activity[:: len(activity) // _CLUSTERED_VECTORS + 1]
    bounds = np.sort(sample)[np.arange(1, _CONTEXTS) * len(sample) // _CONTEXTS]
    return (activity > bounds[:, None]).sum(axis=0, dtype=np.uint8)


_CLASSIFIERS = {"kmeans": _by_kmeans, "kmeans-luminance": _by_luminance, "activity": _by_activity}

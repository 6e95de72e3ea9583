"""Average the noisy samples of all views into each view, wherever their pilots agree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.fusion.band_warp import BATCH, LAYER_FIELDS, RUN, Band, find_layers, warp_band
from stenope.denoise.fusion.samples import Samples
from stenope.denoise.matching.matches import Matches
from stenope.denoise.matching.neighbours import ViewMaps, merge_rounds
from stenope.denoise.planes import MARGIN, Planes
from stenope.jit.compiled import aligned_zeros, inlined, lean_kernel, thread_map
from stenope.jit.simd import load16, load32, slide, store

_BAND_ROWS = 16
_LAYER_PX = 0.7  # the parallax that a layer may span, in a typical other view
_STEEP = 0.6  # noise deviations per pixel; where the pilot is plainer, a layer spans more
_TOLERANCE = 0.08  # the pilots' squared difference, over all channels, that halves a weight
_ALIASING_TOLERANCE = 2.8  # the same, for each unit of variance by which aliasing parts the pilots
_MANY_VIEWS = 25
_LEAST_WEIGHT = 1e-4


def merge_views(
    samples: Samples, pilot: Planes, matches: Matches, targets: Sequence[int], most_warps: int
) -> Samples:
    """Return each target's weighted mean over its helpers, with the precision of that mean.

    The planes of the other views are left empty. For ``most_warps``, see ``merge_rounds``.
    """
    *earlier, last = merge_rounds(matches.neighbours, most_warps)
    for sources in earlier:
        samples = _merge_round(samples, pilot, matches, dict(enumerate(sources)))
    return _merge_round(samples, pilot, matches, {view: last[view] for view in targets})


def _merge_round(
    samples: Samples, pilot: Planes, matches: Matches, sources: dict[int, list[int]]
) -> Samples:
    channels, maps, neighbours = pilot.channels, matches.maps, matches.neighbours
    planes, precision = Planes.zeros(pilot.sizes, channels), Planes.zeros(pilot.sizes, 1)
    images = (samples.planes.data, pilot.data, samples.precision.data)
    fewness = max(_MANY_VIEWS / maps.members.shape[1], 1) ** 0.25  # their pilots are noisier
    tolerance = _TOLERANCE * samples.pilot_spread * fewness
    gaps = [
        _LAYER_PX / max(np.sqrt(np.mean(neighbours.parallax_px[view, members] ** 2)), 1e-12)
        for view, members in enumerate(neighbours.members)
    ]

    def merge_band(top: int) -> None:
        """One band of every view in turn, since they read the same rows."""
        columns = pilot.data.shape[3]
        layers = np.empty((_BAND_ROWS * columns // 4, LAYER_FIELDS))
        found = np.empty((BATCH, 4), np.int64)
        labels = aligned_zeros((_BAND_ROWS // 2, columns))
        # A spare row keeps the planes out of each other's cache sets.
        warped, sums = aligned_zeros((2, channels + 2, _BAND_ROWS + 1, columns))
        strictness = np.full((_BAND_ROWS, columns), 1 / tolerance, np.float32)
        for view, helpers in sources.items():
            if top < (height := int(maps.sizes[view, 1])):
                warped.fill(0)
                band = Band(view, top, min(_BAND_ROWS, height - top), layers, labels, warped, found)
                if samples.aliasing is not None:
                    aliasing = samples.aliasing.data[view, 0, MARGIN + top :][:_BAND_ROWS]
                    strictness = 1 / (tolerance + _ALIASING_TOLERANCE * fewness * aliasing)
                others, limits = np.array(helpers, np.int64), (gaps[view], _STEEP, strictness)
                merged = planes.data[view], precision.data[view, 0]
                _merge_band(
                    images, maps, band, others, matches.disparity[view], limits, sums, merged
                )

    def mend_margins(view: int) -> None:
        planes.put(view, planes.inner(view))
        precision.data[view, ..., MARGIN + maps.sizes[view, 0] :] = 0

    thread_map(merge_band, range(0, maps.sizes[:, 1].max(), _BAND_ROWS))
    thread_map(mend_margins, sources)
    return replace(samples, planes=planes, precision=precision)


@inlined
def _add_warped(band: Band, width: int, strictness: np.ndarray, sums: np.ndarray) -> None:
    """Add to the sums of weighted samples, of weights, and of squared weights times variance."""
    warped, channels = band.warped, len(sums) - 2
    errors = warped[channels + 1]
    for row in range(band.rows):
        above, below = errors[max(row - 1, 0)], errors[min(row + 1, band.rows - 1)]
        for x in range(RUN, RUN + width, RUN):
            column = load32(above, x - 1) + load32(errors[row], x - 1) * 3 + load32(below, x - 1)
            error = slide(column, 0) + slide(column, 1) * 3 + slide(column, 2)
            error *= load16(strictness[row], MARGIN - RUN + x) * (1 / 25)
            trust = 1 / (1 + error * error)
            weight = load16(warped[channels, row], x) * trust
            for channel in range(channels):
                line = sums[channel, row]
                store(line, x, load16(line, x) + load16(warped[channel, row], x) * weight)
            store(sums[channels, row], x, load16(sums[channels, row], x) + weight)
            store(sums[channels + 1, row], x, load16(sums[channels + 1, row], x) + weight * trust)


@lean_kernel
def _merge_band(
    images: tuple[np.ndarray, ...],
    maps: ViewMaps,
    band: Band,
    others: np.ndarray,
    disparity: np.ndarray,
    limits: tuple[float, float, np.ndarray],
    sums: np.ndarray,
    merged: tuple[np.ndarray, np.ndarray],
) -> None:
    noisy, precision = images[0][band.target], images[2][band.target, 0]
    channels, width, (gap, steep, strictness) = len(noisy), maps.sizes[band.target, 0], limits
    for row in range(band.rows):
        y = MARGIN + band.top + row
        for x in range(0, width, RUN):
            weight = load16(precision[y], MARGIN + x) + _LEAST_WEIGHT
            for channel in range(channels):
                store(sums[channel, row], RUN + x, load16(noisy[channel, y], MARGIN + x) * weight)
            store(sums[channels, row], RUN + x, weight)
            store(sums[channels + 1, row], RUN + x, weight)
    count = find_layers(maps, band, disparity, images[1][band.target], gap, steep)
    for other in others:
        warp_band(images, maps, band, count, other)
        _add_warped(band, width, strictness, sums)
    for row in range(band.rows):
        y = MARGIN + band.top + row
        for x in range(0, width, RUN):
            weight = load16(sums[channels, row], RUN + x)
            for channel in range(channels):
                store(
                    merged[0][channel, y], MARGIN + x, load16(sums[channel, row], RUN + x) / weight
                )
            spread = load16(sums[channels + 1, row], RUN + x)
            store(merged[1][y], MARGIN + x, weight * weight / spread)

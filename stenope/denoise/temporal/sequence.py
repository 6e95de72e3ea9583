"""One camera's frames through time: motion, pilot and merge, in that order."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from stenope.denoise.fusion.fallback import with_own_shades
from stenope.denoise.fusion.samples import gather_samples
from stenope.denoise.matching.motion import CELL_PX, LEAST_SIDE_PX, measure_motion, without_shading
from stenope.denoise.stabilised import StabilisedView
from stenope.denoise.temporal.frames import MergedFrame
from stenope.denoise.temporal.groups import filter_groups
from stenope.denoise.temporal.merge import merge_frames
from stenope.denoise.temporal.shared_noise import originals, without_fixed_pattern
from stenope.imaging.bayer import PLANES
from stenope.jit.compiled import thread_map
from stenope.model.noise import NoiseSpectrum

_PILOT_SHARE = 0.85
# Fine texture passes for a little more noise than was stated, and must not be averaged away.
_SURELY_NOISE = 1.5
_PHASE_AXES = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]) / 2
"""Orthonormal rows that take a mosaic's four planes to their brightness and three differences."""


def merge_through_time(
    frames: Sequence[StabilisedView],
    owned: range,
    targets: Sequence[int],
    *,
    reach: int,
    disagreement: float = 1.0,
    found_variance: float = 1.0,
    with_pilot: bool = False,
) -> list[MergedFrame]:
    """Merge up to ``reach`` frames on either side into each target.

    Args:
        frames: of one camera, in order and of one size.
        owned: the frames that could be targets. The result does not depend on which are.
        disagreement: as in ``Samples``.
        found_variance: as in ``Survey``.
        with_pilot: whether each result keeps its pilot.
    """
    views = [_split(frame) for frame in frames] if frames[0].bayer else frames
    if len(views) == 1 or min(views[0].image.shape[:2]) < LEAST_SIDE_PX:
        return [MergedFrame.alone(frames[target]) for target in targets]
    doubted = max(found_variance, 1) if found_variance < _SURELY_NOISE else 1
    samples, count = gather_samples(views, max(disagreement / doubted, 1)), len(views)
    firsts = originals(samples, found_variance)
    if len(kept := sorted({*firsts})) < count:
        # The noise of a repeated frame would be a strong component of its groups.
        places = np.searchsorted(kept, firsts).tolist()
        results = merge_through_time(
            [frames[frame] for frame in kept],
            range(places[owned[0]], places[owned[-1]] + 1),
            [places[target] for target in targets],
            reach=reach,
            disagreement=disagreement,
            found_variance=found_variance,
            with_pilot=with_pilot,
        )
        changes = (frames[target].image - frames[firsts[target]].image for target in targets)
        return [one.plus(change) for one, change in zip(results, changes, strict=True)]
    power = found_variance * float(samples.spectrum.fine[0].mean())
    coarse = samples.disagreement * float(samples.spectrum.reduced(CELL_PX).fine[0].mean())
    # A fixed pattern would hold the flow still, and the groups would confirm it as detail.
    plain = without_fixed_pattern(samples, found_variance)
    motion = measure_motion([plain.planes.inner(frame)[0] for frame in range(count)], coarse)
    starts = range(max(owned.start - 1, 0), min(owned.stop + 1, count))
    pilot = filter_groups(plain, motion, starts, reach)
    del plain
    details = thread_map(lambda frame: without_shading(pilot.inner(frame)[0]), range(count))

    def merged(target: int) -> MergedFrame:
        given, flows = frames[target], motion.flows(target, reach, details)
        if len(motion.window(target, reach)) == 1:
            return MergedFrame.alone(given)
        mean, precision, restless = merge_frames(samples, pilot, target, flows, power)
        mean = with_own_shades(mean, views[target], samples.spectrum.scaled(samples.disagreement))
        view = replace(given, image=samples.to_rgb(mean), precision=precision)
        view = _joined(view, given) if given.bayer else view
        present = np.greater(given.precision, 0)
        own = np.where(present, given.precision, np.mean(given.precision) or 1.0)
        helping = np.divide(view.precision, own, dtype=np.float32)
        if given.bayer or not with_pilot:
            return MergedFrame(view, helping)
        share = _PILOT_SHARE * restless * (1 - 1 / np.maximum(helping, 1)) * present
        return MergedFrame(view, helping, samples.to_rgb(pilot.inner(target)), share[..., None])

    return thread_map(merged, targets, 8 * samples.planes.data[0].nbytes)


def _split(mosaic: StabilisedView) -> StabilisedView:
    """A mosaic as four channels of half its size, so that no colour is mixed into another."""

    def channels(plane: np.ndarray) -> np.ndarray:
        even = np.pad(plane, [(0, length % 2) for length in plane.shape], "reflect")
        return cv2.merge([even[phase] for phase in PLANES])

    precision = mosaic.precision
    if isinstance(precision, np.ndarray):
        precision = channels(precision).min(axis=2)
    spectrum = replace(NoiseSpectrum.white(4), colour_axes=_PHASE_AXES)
    return StabilisedView(channels(mosaic.image[..., 0]), precision, None, spectrum)


def _joined(split: StabilisedView, given: StabilisedView) -> StabilisedView:
    """Undo ``_split``. The three samples beside a missing one are no worse than they were."""
    image, precision = np.empty((2, *given.image.shape[:2]), np.float32)
    for channel, phase in enumerate(PLANES):
        part = np.s_[: len(image[phase]), : image[phase].shape[1]]
        image[phase] = split.image[part][..., channel]
        precision[phase] = np.asarray(split.precision)[part]
    return replace(given, image=image[..., None], precision=np.maximum(precision, given.precision))

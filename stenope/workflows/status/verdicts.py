"""What a cap, the exposure or a missing board has spoiled in a take, from a few of its frames."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import cv2
import numpy as np

from stenope.formats.session import DamageError, FrameRecord, Take
from stenope.model.board import Board
from stenope.model.wording import listed_among

_JUDGED_FRAMES, _SEARCHED_FRAMES = 3, 20
_CELLS = (8, 6)
_SAMPLED_PX = 512
_MEDIAN_STEP_SIGMAS = 0.954
# Contrasts, in deviations of one pixel's noise. A capped sensor's own shading lies below the first.
_LIT, _BLANK = 1.0, 0.2
_MOST_CLIPPED = 0.05
_LEAST_WITH_DEPTH = 0.1


def picture_faults(take: Take) -> list[str]:
    """Return what is wrong with each camera's first, middle and last frame, with the remedies."""
    frames: dict[str, list[FrameRecord]] = {}
    for frame in take.log.frames:
        if frame.checksums:
            frames.setdefault(frame.device, []).append(frame)
    with suppress(DamageError):  # Verifying tells of that.
        if take.kind == "tof":
            return list(_depth_faults(take, frames))
        figures = {name: _figures(take, name, own) for name, own in frames.items()}
        return [*exposure_faults(take.purpose, figures), *_board_faults(take, frames)]
    return []


def exposure_figures(counts: np.ndarray, white_level: float) -> tuple[float, float]:
    """Return a picture's contrast in deviations of its noise, and its share of clipped samples."""
    return _contrast(counts), np.count_nonzero(counts >= white_level) / counts.size


def exposure_faults(
    purpose: str, figures: Mapping[str, Sequence[tuple[float, float]]]
) -> Iterator[str]:
    """Yield what a cap or the exposure has spoiled, from each camera's ``exposure_figures``."""
    contrasts = {name: [contrast for contrast, _ in own] for name, own in figures.items()}
    if purpose == "dark":
        if lit := [name for name in figures if max(contrasts[name]) > _LIT]:
            which = listed_among(lit, figures)
            yield f"Light seems to reach {which}. Cap every lens, and record again."
        return
    clipped = {name: max(share for _, share in own) for name, own in figures.items()}
    if bright := [name for name in figures if clipped[name] > _MOST_CLIPPED]:
        yield (
            f"Up to {max(clipped.values()):.0%} of the picture is clipped in "
            f"{listed_among(bright, figures)}. Lower the exposure, and record again."
        )
    blank = [name for name in figures if min(contrasts[name]) < _BLANK and name not in bright]
    if blank and purpose != "flat":
        which = listed_among(blank, figures)
        yield f"Only noise shows in {which}. Take the caps off, or raise the exposure."


def _figures(take: Take, name: str, frames: Sequence[FrameRecord]) -> list[tuple[float, float]]:
    device = take.devices[name]
    white_level = device.white_level or 2.0**device.bit_depth - 1
    return [
        exposure_figures(take.read(one), white_level) for one in _spread(frames, _JUDGED_FRAMES)
    ]


def _depth_faults(take: Take, frames: Mapping[str, Sequence[FrameRecord]]) -> Iterator[str]:
    for name, own in frames.items():
        ranges_m = (take.read_tof(frame).range_m for frame in _spread(own, _JUDGED_FRAMES))
        share = min(float(np.isfinite(range_m).mean()) for range_m in ranges_m)
        if share < _LEAST_WITH_DEPTH and take.purpose != "dark":
            amount = f"Only {share:.1%} of the pixels" if share else "None of the pixels"
            yield (
                f"{amount} of {name} have a depth. Uncover the lens, raise the exposure or bring "
                "the scene into range, and record again."
            )


def _board_faults(take: Take, frames: Mapping[str, Sequence[FrameRecord]]) -> Iterator[str]:
    if take.board is None:
        return
    from stenope.calibration.poses.detection import detect, glance, settle_layout

    board = Board.parse(take.board)

    def sees_board(own: Sequence[FrameRecord]) -> bool:
        def pictures(most: int) -> Iterator[np.ndarray]:
            return (np.atleast_3d(take.read(frame)) for frame in _spread(own, most))

        if any(glance(picture, board) is not None for picture in pictures(_SEARCHED_FRAMES)):
            return True
        # The quick search misses small and noisy boards, which a calibration would find.
        settled = settle_layout(pictures(_JUDGED_FRAMES), board)
        return any(detect(picture, settled) for picture in pictures(_JUDGED_FRAMES))

    if blind := [name for name, own in frames.items() if not sees_board(own)]:
        yield (
            f"The board was not found in {listed_among(blind, frames)}. Check its size, which for "
            "a chessboard counts inner corners, and that it is lit, sharp and wholly in view."
        )


def _spread(frames: Sequence[FrameRecord], most: int) -> list[FrameRecord]:
    places = np.linspace(0, len(frames) - 1, min(most, len(frames))).round().astype(int)
    return [frames[place] for place in places]


def _contrast(counts: np.ndarray) -> float:
    """Return how much large parts of a picture differ, in deviations of one pixel's noise."""
    # An even step stays on one colour of a mosaic.
    step = 2 * math.ceil(max(counts.shape[:2]) / _SAMPLED_PX / 2)
    grey = np.atleast_3d(counts)[::step, ::step].mean(axis=2, dtype=np.float32)
    sigma = max(float(np.median(np.abs(np.diff(grey, axis=0)))) / _MEDIAN_STEP_SIGMAS, 1.0)
    cells = cv2.resize(grey, _CELLS, interpolation=cv2.INTER_AREA)
    return math.sqrt(max(float(cells.var()) / sigma**2 - cells.size / grey.size, 0))

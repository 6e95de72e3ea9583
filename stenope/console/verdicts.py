"""What is wrong with a take that has just ended, while it can still be recorded again."""

import math
from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np

from stenope.capture.devices import IMAGE, CameraState, Frame
from stenope.console.pictures import clipped_share
from stenope.formats.images import read_header
from stenope.formats.session import DamageError, Session, Take
from stenope.model.errors import CalibrationMismatchError
from stenope.model.wording import listed
from stenope.workflows.calibrations import choose_calibrations

_CELLS = (8, 6)
_SAMPLED_PX = 512
_MEDIAN_STEP_SIGMAS = 0.954
# Contrasts, in deviations of one pixel's noise. A capped sensor's own shading lies below the first.
_LIT, _BLANK = 1.0, 0.2
_MOST_CLIPPED = 0.05
_REMEDIES = {
    "noise": "Set the gain back and record again, or calibrate the noise at these settings.",
    "cameras": "Calibrate the poses again.",
}


def picture_faults(
    purpose: str, frames: Mapping[str, Frame], states: Mapping[str, CameraState]
) -> Iterator[str]:
    """Yield what a cap or the exposure has spoiled, from one frame of each camera."""
    parts = {name: frames[name].parts for name in states if name in frames}
    images = {name: one[IMAGE] for name, one in parts.items() if IMAGE in one}
    contrasts = {name: _contrast(image) for name, image in images.items()}
    if purpose == "dark":
        if lit := [name for name in images if contrasts[name] > _LIT]:
            yield f"Light seems to reach {listed(lit)}. Cap every lens, and record again."
        return
    clipped = {name: clipped_share(image, states[name]) for name, image in images.items()}
    if bright := [name for name in images if clipped[name] > _MOST_CLIPPED]:
        yield (
            f"Up to {max(clipped.values()):.0%} of the picture is clipped in {listed(bright)}. "
            "Lower the exposure, and record again."
        )
    blank = [name for name in images if contrasts[name] < _BLANK and name not in bright]
    if blank and purpose != "flat":
        yield f"Only noise shows in {listed(blank)}. Take the caps off, or raise the exposure."


def board_faults(found: Mapping[str, Sequence[bool]]) -> Iterator[str]:
    """Yield which cameras never saw the board, given whether each of their frames shows it."""
    if blind := [name for name, frames in found.items() if not any(frames)]:
        yield (
            f"The board was not found in {listed(blind)}. Check its size, which for a chessboard "
            "counts inner corners, and that it is lit, sharp and wholly in view."
        )


def calibration_faults(session: Session, take: Take) -> Iterator[str]:
    """Yield why the session's calibrations will be refused for a take."""
    frames = {name: frame for views in take.instants.values() for name, frame in views.items()}
    shapes = {name: read_header(take.path(frame)).shape for name, frame in frames.items()}
    for kind in session.contents().calibrations:
        try:
            path = session.calibration(kind)
            choose_calibrations(
                shapes,
                take=take,
                noise_path=path if kind == "noise" else None,
                cameras_path=path if kind == "cameras" else None,
            )
        except DamageError as damage:
            yield str(damage)
        except CalibrationMismatchError as error:
            # The other lines repeat it for each camera, and name the command line's options.
            first_fault = str(error).splitlines()[:2][-1].strip()
            yield f"A calibration does not fit this take: {first_fault} {_REMEDIES[kind]}"


def _contrast(counts: np.ndarray) -> float:
    """Return how much large parts of a picture differ, in deviations of one pixel's noise."""
    # An even step stays on one colour of a mosaic.
    step = 2 * math.ceil(max(counts.shape[:2]) / _SAMPLED_PX / 2)
    grey = np.atleast_3d(counts)[::step, ::step].mean(axis=2, dtype=np.float32)
    sigma = max(float(np.median(np.abs(np.diff(grey, axis=0)))) / _MEDIAN_STEP_SIGMAS, 1.0)
    cells = cv2.resize(grey, _CELLS, interpolation=cv2.INTER_AREA)
    return math.sqrt(max(float(cells.var()) / sigma**2 - cells.size / grey.size, 0))

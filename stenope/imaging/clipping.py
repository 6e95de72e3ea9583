"""Find where a sensor or its file cut samples off: they pile up there."""

import numpy as np


def picture_rows(frame: np.ndarray) -> np.ndarray:
    """Return a frame without its first row, where some cameras write a counter or a timestamp."""
    return frame[1:]


def piles_up(samples: np.ndarray, end: np.generic, least_count: int, least_ratio: float) -> bool:
    """Whether many finite samples lie at an end of their range, and far fewer at the next value in.

    The more frames can bear a finding out, the less evidence a caller needs to ask of each.
    """
    at_end = samples == end
    if (pile := np.count_nonzero(at_end)) < least_count:
        return False
    if pile == samples.size:
        return True
    others = samples[~at_end]
    next_in = others.min() if others[0] > end else others.max()
    return bool(pile >= least_ratio * np.count_nonzero(others == next_in))


def fills_its_type(value: np.generic) -> bool:
    """Whether a sample is the greatest that its type can hold, which clips however few reach it."""
    return isinstance(value, np.integer) and bool(value == np.iinfo(value.dtype).max)

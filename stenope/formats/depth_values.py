"""From the values that a camera or file stores to metres, with NaN in the holes."""

from collections.abc import Iterable

import numpy as np

_LARGEST_16_BIT = 65535


def decode_depth(
    stored: np.ndarray, unit_m: float, offset_m: float = 0.0, holes: Iterable[float | None] = ()
) -> np.ndarray:
    """Return float64 metres. The stored values ``holes``, and whatever is not finite, are NaN."""
    with np.errstate(over="ignore"):
        depth_m = stored * np.float64(unit_m) + offset_m
    missing = ~np.isfinite(depth_m)
    for value in holes:
        if value is not None:
            missing |= stored == value
    return np.where(missing, np.nan, depth_m)


def decode_depth_file(
    stored: np.ndarray, unit_m: float | None = None, invalid: float | None = None
) -> np.ndarray:
    """``decode_depth`` for a file that states nothing, by what is usual for its number type.

    The type's largest value is a hole, and so is an integer that is not positive.
    """
    whole = stored.dtype.kind != "f"
    largest = (np.iinfo(stored.dtype) if whole else np.finfo(stored.dtype)).max
    holes = [largest, invalid]
    values = stored.astype(np.float64)
    # A 16-bit frame keeps its sentinel when it is saved in a wider type.
    if not ((values > _LARGEST_16_BIT) & (values < float(largest))).any():
        holes.append(np.float64(_LARGEST_16_BIT))
    depth_m = decode_depth(stored, unit_m or usual_unit_m(stored.dtype), holes=holes)
    return np.where(values > 0, depth_m, np.nan) if whole else depth_m


def usual_unit_m(dtype: np.dtype) -> float:
    """Return the unit that is assumed of a file: metres for floats, millimetres for integers."""
    return 1.0 if dtype.kind == "f" else 0.001

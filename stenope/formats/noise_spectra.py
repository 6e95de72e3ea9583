"""A noise profile's ``spectrum``, as plain data."""

from typing import Any

import numpy as np

from stenope.model.noise import NoiseSpectrum

_WHITE = "white"
_TABLES = ("colour_axes", "octaves", "fine")


def plain_spectrum(spectrum: NoiseSpectrum) -> str | dict[str, Any]:
    """Return "white", or the tables to four digits. The colours' covariance is only for reading."""
    white = NoiseSpectrum.white(len(spectrum.colour_axes))
    if all(np.allclose(getattr(spectrum, key), getattr(white, key)) for key in _TABLES):
        return _WHITE
    rounded = np.vectorize(lambda value: float(f"{value:.4g}"))
    return {key: rounded(getattr(spectrum, key)) for key in ("colour_covariance", *_TABLES)}


def parse_spectrum(data: Any, channel_count: int) -> NoiseSpectrum | None:
    """Read what ``plain_spectrum`` gave, or None. Raises ``ValueError`` if it is damaged."""
    white = NoiseSpectrum.white(channel_count)
    if data is None or data == _WHITE:
        return data and white
    try:
        tables = {key: np.asarray_chkfinite(data[key], np.float64) for key in _TABLES}
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"it must be '{_WHITE}', or have {', '.join(_TABLES)}") from None
    for key, table in tables.items():
        if table.shape != (shape := getattr(white, key).shape):
            raise ValueError(f"{key} must have the shape {shape}")
    if min(tables["fine"].min(), tables["octaves"].min()) <= 0:
        raise ValueError("its powers must be above 0")
    if np.linalg.matrix_rank(tables["colour_axes"]) < channel_count:
        raise ValueError("its colour axes must be independent")
    return NoiseSpectrum(**tables)

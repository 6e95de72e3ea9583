"""GenICam's 3D pixel formats: which of a buffer's samples are range, amplitude and confidence."""

import numpy as np

from stenope.capture.devices import AMPLITUDE, CONFIDENCE, RANGE
from stenope.capture.drivers.sensor_setup import Payload
from stenope.imaging.pixel_formats import pixel_format, without_padding


def _points(sample: str, *more: tuple[str, str]) -> np.dtype:
    return np.dtype([("x", sample), ("y", sample), (RANGE, sample), *more])


_LAYOUTS = {
    "Coord3D_C16": np.dtype([(RANGE, "<u2")]),
    "Coord3D_C32f": np.dtype([(RANGE, "<f4")]),
    "Coord3D_C16Y8": np.dtype([(RANGE, "<u2"), (AMPLITUDE, "u1")]),
    "Coord3D_ABC16": _points("<u2"),
    "Coord3D_ABC16s": _points("<i2"),
    "Coord3D_ABC32f": _points("<f4"),
    "Coord3D_ABCY16": _points("<u2", (AMPLITUDE, "<u2")),
    "Coord3D_ABCY16s": _points("<i2", (AMPLITUDE, "<u2")),
    "Confidence8": np.dtype([(CONFIDENCE, "u1")]),
    "Confidence16": np.dtype([(CONFIDENCE, "<u2")]),
    "Confidence32f": np.dtype([(CONFIDENCE, "<f4")]),
}
_PLANAR = "_Planar"


def range_type(name: str) -> np.dtype | None:
    """Return the type of a format's range samples; ``None`` if we find no range in it."""
    layout = _LAYOUTS.get(name.removesuffix(_PLANAR))
    return layout[RANGE] if layout is not None and RANGE in (layout.names or ()) else None


def split_parts(payload: Payload) -> dict[str, np.ndarray]:
    """Return what ``payload`` holds of range, amplitude and confidence, as new (H, W) arrays.

    x and y are left out: they follow from range and the lens.
    """
    name, width, height = payload.pixel_format, payload.width, payload.height
    if (grey := pixel_format(name)) and grey.channels == "Y":
        return {AMPLITUDE: grey.decode(payload.data, width, height, payload.padding_x)}
    layout = _LAYOUTS.get(name.removesuffix(_PLANAR))
    if layout is None:
        return {}
    data = without_padding(payload.data, width, height, 8 * layout.itemsize, payload.padding_x)
    if name.endswith(_PLANAR):
        return {RANGE: data.view(layout[RANGE]).reshape(-1, height, width)[-1].copy()}
    pixels = data.view(layout).reshape(height, width)
    wanted = [part for part in (RANGE, AMPLITUDE, CONFIDENCE) if part in (layout.names or ())]
    return {part: pixels[part].copy() for part in wanted}

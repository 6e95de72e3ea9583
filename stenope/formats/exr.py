"""OpenEXR pictures, grey or RGB."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from stenope.model.errors import InputError

EXR_SUFFIX = ".exr"


def read_shape(path: Path) -> tuple[int, int, int]:
    """Return the (row, column, channel) of the stored pixels, from the header alone."""
    import OpenEXR

    with OpenEXR.File(str(path), header_only=True) as file:
        header = file.header()
        if len(file.parts) > 1 or "multiView" in header:
            raise InputError(f"{path} holds several pictures. Save each in a file of its own.")
        (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
        names = _picture_channels(path, [channel.name for channel in header["channels"]])
    return bottom - top + 1, right - left + 1, len(names)


def read_samples(path: Path) -> np.ndarray:
    """Return (row, column, channel) samples. Half floats become float32, which holds them all."""
    import OpenEXR

    with OpenEXR.File(str(path), separate_channels=True) as file:
        channels = file.channels()
        image = np.dstack([channels[name].pixels for name in _picture_channels(path, channels)])
    return image.astype(np.float32) if image.dtype == np.float16 else image


def _picture_channels(path: Path, names: Collection[str]) -> list[str]:
    """Choose the main RGB, or the only layer's, or the only channel beside alpha."""
    layers = [
        name[:-1]
        for name in names
        if name.rpartition(".")[2] == "R" and all(name[:-1] + colour in names for colour in "GB")
    ]
    if "" in layers or len(layers) == 1:
        return [min(layers, key=len) + colour for colour in "RGB"]
    if len(grey := [name for name in names if name != "A"]) == 1:
        return grey
    raise InputError(
        f"{path} has the channels {', '.join(names)}, which are not one grey or RGB picture. "
        "Save one layer, as grey or RGB."
    )

"""A minimal DNG writer."""

import numpy as np
import tifffile


def write_dng(path, mosaic, pattern, black_level, white_level, active_area=None, preview=False):
    """``black_level`` is one value, or a 2×2 block of them, in steps of a quarter."""
    black = np.atleast_2d(black_level)
    quarters = [part for value in black.ravel() for part in (round(4 * value), 4)]
    identity = [part for value in (1, 0, 0, 0, 1, 0, 0, 0, 1) for part in (value, 1)]
    tags = [
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, ["RGB".index(colour) for colour in pattern]),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Simulated"),
        (50713, "H", 2, black.shape),
        (50714, "2I", black.size, quarters),
        (50717, "H", 1, white_level),
        (50721, "2i", 9, identity),
    ]
    if active_area:
        tags.append((50829, "H", 4, active_area))
    with tifffile.TiffWriter(path) as tiff:
        if preview:
            small, version = np.zeros((8, 8, 3), np.uint8), tags[2:4]
            tiff.write(small, subfiletype=1, subifds=1, extratags=version, metadata=None)
        tiff.write(mosaic, photometric="cfa", extratags=tags, metadata=None)

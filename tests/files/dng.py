"""A minimal DNG writer."""

import tifffile


def write_dng(path, mosaic, pattern, black_level, white_level):
    identity = [part for value in (1, 0, 0, 0, 1, 0, 0, 0, 1) for part in (value, 1)]
    tags = [
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, ["RGB".index(colour) for colour in pattern]),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Simulated"),
        (50714, "H", 1, black_level),
        (50717, "H", 1, white_level),
        (50721, "2i", 9, identity),
    ]
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)

"""Write a COLMAP model whose points have tracks, as its dense stereo and other tools need."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from stenope.formats.cameras import export_colmap_text
from stenope.formats.files import read_text, write_text
from stenope.model.camera import Camera

MODEL_FILES = ("cameras.txt", "images.txt", "points3D.txt")

Point = tuple[np.ndarray, np.ndarray, Mapping[int, np.ndarray]]
"""A position in the world, its 8-bit RGB, and its pixel (x, y) by the index of each camera."""


def write_model(folder: Path, cameras: Mapping[str, Camera], points: Iterable[Point]) -> None:
    """Write the text form. The keys of ``cameras`` name the images, and may hold no spaces."""
    export_colmap_text(folder, cameras)
    seen: list[list[str]] = [[] for _ in cameras]
    lines = [read_text(folder / "points3D.txt")]
    for number, (position, colour, pixels) in enumerate(points, 1):
        track = []
        for index, (x, y) in pixels.items():
            track += [index + 1, len(seen[index])]
            seen[index].append(f"{x + 0.5:.3f} {y + 0.5:.3f} {number}")
        # COLMAP's error of -1 says that none has been computed.
        lines.append(" ".join(map(str, [number, *position, *colour, -1, *track])) + "\n")
    write_text(folder / "points3D.txt", "".join(lines))
    # Each image's line is followed by an empty one, which is for its points.
    own = iter(seen)
    images = read_text(folder / "images.txt").splitlines()
    write_text(
        folder / "images.txt", "".join((line or " ".join(next(own))) + "\n" for line in images)
    )

"""Point clouds in binary PLY."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from stenope.formats.files import write_bytes
from stenope.model.depth import DepthFrame


def write_cloud(path: Path, frame: DepthFrame, kept: np.ndarray, **more: np.ndarray) -> None:
    """Write the ``kept`` pixels of a frame that has rays, with any further (row, column) values."""
    assert frame.rays is not None
    properties = more if frame.amplitude is None else {"intensity": frame.amplitude, **more}
    points_m = frame.rays[kept] * frame.depth_m[kept, None]
    columns = dict(zip("xyz", points_m.T, strict=True))
    columns |= {name: values[kept] for name, values in properties.items()}
    _write(path, "metres; x right, y down, z ahead", columns, {})


def write_coloured_cloud(path: Path, points: np.ndarray, colours: np.ndarray) -> None:
    """Write (point, 3) positions with their (point, 3) 8-bit RGB."""
    positions = dict(zip("xyz", points.T, strict=True))
    channels = dict(zip(("red", "green", "blue"), colours.T, strict=True))
    _write(path, "in the axes and the unit of the cameras' world", positions, channels)


def _write(
    path: Path, comment: str, floats: Mapping[str, np.ndarray], uchars: Mapping[str, np.ndarray]
) -> None:
    fields = [*((name, "<f4") for name in floats), *((name, "u1") for name in uchars)]
    vertices = np.rec.fromarrays([*floats.values(), *uchars.values()], dtype=fields)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {comment}",
        f"element vertex {len(vertices)}",
        *(f"property float {name}" for name in floats),
        *(f"property uchar {name}" for name in uchars),
        "end_header\n",
    ]
    write_bytes(path, "\n".join(header).encode("ascii") + vertices.tobytes())

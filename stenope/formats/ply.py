"""Point clouds in binary PLY."""

from pathlib import Path

import numpy as np

from stenope.formats.files import write_bytes
from stenope.model.depth import DepthFrame


def write_cloud(path: Path, frame: DepthFrame, kept: np.ndarray, **more: np.ndarray) -> None:
    """Write the ``kept`` pixels of a frame that has rays, with any further (row, column) values."""
    assert frame.rays is not None
    properties = more if frame.amplitude is None else {"intensity": frame.amplitude, **more}
    points_m = frame.rays[kept] * frame.depth_m[kept, None]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment metres; x right, y down, z ahead",
        f"element vertex {len(points_m)}",
        *(f"property float {name}" for name in ("x", "y", "z", *properties)),
        "end_header\n",
    ]
    vertices = np.column_stack([points_m, *(values[kept] for values in properties.values())])
    write_bytes(path, "\n".join(header).encode("ascii") + vertices.astype("<f4").tobytes())

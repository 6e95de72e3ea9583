"""KITTI's calibration files: a projection matrix for each camera's rectified pictures."""

import re
from pathlib import Path

import numpy as np

from stenope.formats.cameras._values import located, make_camera, numbers, rigid
from stenope.formats.files import read_text
from stenope.model.camera import Camera

_PROJECTION = re.compile(r"(?m)^[ \t]*P(?:_rect_0)?(\d)[ \t]*:")
_LINE = re.compile(r"\s*([PS])(?:_rect_0|(?<=P))(\d)\s*[:\s](.*)")
_COUNTS = {"P": (12,), "S": (2,)}


def holds_projections(text: str) -> bool:
    """Whether the text is laid out as KITTI's."""
    return bool(_PROJECTION.search(text))


def read_projections(path: Path) -> dict[str, Camera]:
    """Return ``image_0`` to ``image_3``, as KITTI's folders are called, in metres.

    The world is the rectified frame of camera 0. The other lines lead there from the lidar, the
    IMU or the unrectified camera, and move no camera against another.
    """
    lines: dict[tuple[str, str], tuple[str, np.ndarray]] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if match := _LINE.match(line):
            kind, index, values = match.groups()
            with located(where := f"{path}, line {number}"):
                if (kind, index) in lines:
                    raise ValueError(f"{kind}{index} is given twice")
                fields = values.partition("#")[0].split()
                lines[kind, index] = where, numbers(fields, kind + index, _COUNTS[kind])
    cameras = {}
    for (kind, index), (where, matrix) in sorted(lines.items()):
        if kind == "P":
            with located(where):
                size_px = lines["S", index][1] if ("S", index) in lines else None
                cameras[f"image_{index}"] = _camera(matrix.reshape(3, 4), size_px)
    return cameras


def _camera(projection: np.ndarray, size_px: np.ndarray | None) -> Camera:
    intrinsics = make_camera(projection[:, :3], np.eye(4)).intrinsics
    pose = rigid(np.eye(3), np.linalg.solve(intrinsics, projection[:, 3]))
    return make_camera(intrinsics, pose, size_px=size_px)

"""Write nerfstudio's ``transforms.json`` and depth maps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.cameras.nerf import OPENGL_FROM_OPENCV
from stenope.formats.files import atomic_path
from stenope.formats.images import write_png
from stenope.model.camera import Camera
from stenope.model.errors import InputError

_MM_PER_M = 1000
# Nearer than this, whole millimetres would be coarser than the depth itself.
_PNG_DEPTHS_M = (0.2, 65.535)


def describe_cameras(cameras: Mapping[str, Camera]) -> dict[str, Any]:
    """Return ``transforms.json`` for cameras of known size, keyed by their pictures' files."""
    fisheye = {camera.fisheye for camera in cameras.values()}
    if len(fisheye) > 1 or any(np.any(camera.distortion[5:]) for camera in cameras.values()):
        raise InputError(
            "nerfstudio has no lens model with the terms k4 to k6, and cannot mix fisheyes with "
            "other lenses. Export for COLMAP, whose image_undistorter removes any distortion."
        )
    return {
        "camera_model": "OPENCV_FISHEYE" if fisheye == {True} else "OPENCV",
        "frames": [{"file_path": name, **_describe(camera)} for name, camera in cameras.items()],
    }


def depth_suffix(depth_m: np.ndarray) -> str:
    """Return that of 16-bit PNG if whole millimetres can hold the depth, or else NumPy's."""
    known_m = depth_m[np.isfinite(depth_m)]
    fits = not known_m.size or (
        np.median(known_m) >= _PNG_DEPTHS_M[0] and known_m.max() <= _PNG_DEPTHS_M[1]
    )
    return ".png" if fits else ".npy"


def write_depth(path: Path, depth_m: np.ndarray) -> None:
    """Write (row, column) z in millimetres, with 0 where it is unknown."""
    depth_mm = np.nan_to_num(depth_m * _MM_PER_M, posinf=0)
    if path.suffix == ".png":
        write_png(path, np.rint(depth_mm).astype(np.uint16))
    else:
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.save(file, depth_mm)


def _describe(camera: Camera) -> dict[str, Any]:
    assert camera.size_px is not None
    (fx, _, cx), (_, fy, cy) = camera.intrinsics[:2]
    terms = ("k1", "k2", "k3", "k4") if camera.fisheye else ("k1", "k2", "p1", "p2", "k3")
    return {
        "w": camera.size_px[0],
        "h": camera.size_px[1],
        "fl_x": fx,
        "fl_y": fy,
        "cx": cx + 0.5,
        "cy": cy + 0.5,
        **dict(zip(terms, np.pad(camera.distortion, (0, len(terms))), strict=False)),
        "transform_matrix": np.linalg.inv(camera.cam_from_world) @ OPENGL_FROM_OPENCV,
    }

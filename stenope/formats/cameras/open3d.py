"""Open3D's JSON: intrinsics, a camera or a trajectory. Its matrices run column by column."""

from typing import Any

import numpy as np

from stenope.formats.cameras._documents import Document
from stenope.formats.cameras._unread import check_unread
from stenope.formats.cameras._values import located, make_camera, numbers, rigid_matrix
from stenope.model.camera import Camera

_KEYS = ("intrinsic_matrix", "width", "height")


def holds_cameras(document: Document) -> bool:
    """Whether the file is laid out as Open3D's, with the principal point where it puts it."""
    entries = _entries(document)
    lens = entries[0].get("intrinsic", entries[0]) if entries else None
    matrix = lens.get("intrinsic_matrix") if isinstance(lens, dict) else None
    if not isinstance(matrix, list) or len(matrix) != 9:
        return False
    return not any(str(matrix[place]).strip("-0.") for place in (2, 5))


def read_cameras(document: Document) -> dict[str, Camera]:
    """Return one camera under the file's stem, or those of a trajectory under their numbers."""
    entries, cameras = _entries(document), {}
    for index, entry in enumerate(entries):
        name = str(index) if "parameters" in document.data else document.path.stem
        with located(f"{document.path}, camera {name}"):
            cameras[name] = _camera(entry, needs_pose=len(entries) > 1)
    return cameras


def _entries(document: Document) -> list[dict[str, Any]]:
    entries = document.data.get("parameters", [document.data])
    is_list = isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)
    return entries if is_list else []


def _camera(entry: dict[str, Any], needs_pose: bool) -> Camera:
    inner = entry.get("intrinsic")
    values = entry | (inner if isinstance(inner, dict) else {})
    check_unread(
        {key: one for key, one in values.items() if key not in (*_KEYS, "intrinsic", "extrinsic")},
        size=None,
        lens="distortion, in a file with a row-major camera_matrix",
        pose=None if "extrinsic" in entry else "extrinsic",
    )
    pose = np.eye(4)
    if needs_pose or "extrinsic" in entry:
        matrix = numbers(entry.get("extrinsic"), "extrinsic", (16,))
        pose = rigid_matrix(matrix.reshape(4, 4).T, "extrinsic")
    intrinsics = numbers(values.get("intrinsic_matrix"), "intrinsic_matrix", (9,)).reshape(3, 3).T
    size_px = [numbers(values.get(side), side, (1,)) for side in ("width", "height")]
    return make_camera(intrinsics, pose, size_px=size_px)

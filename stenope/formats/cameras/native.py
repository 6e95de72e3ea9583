"""Our own ``cameras.yaml``."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.cameras._names import by_view
from stenope.formats.cameras._unread import check_unread
from stenope.formats.cameras._values import (
    check_all_placed,
    flag,
    located,
    make_camera,
    rigid_matrix,
)
from stenope.formats.yaml_files import VERSION_KEY, YamlFile, write_yaml
from stenope.model.camera import Camera

FORMAT_VERSION = 1

_KEYS = ("name", "size_px", "K", "distortion", "fisheye", "cam_from_world")
_COMMENT = (
    "Cameras in OpenCV's conventions: pixel (0, 0) is the first pixel's centre,\n"
    "and cam_from_world takes a point of the world into the camera's axes."
)


def holds_cameras(file: YamlFile) -> bool:
    """Whether the file is laid out as ours, or as ``calibrate poses --json`` prints it."""
    entries = file.data.get("cameras")
    return VERSION_KEY in file.data or (
        isinstance(entries, list)
        and any(isinstance(entry, dict) and "cam_from_world" in entry for entry in entries)
    )


def read_list(file: YamlFile, lenses_only: bool) -> dict[str, Camera]:
    """Return the cameras by name. Only a name and K are required of each."""
    file.check_version(FORMAT_VERSION)
    entries = file.data.get("cameras")
    if not isinstance(entries, list):
        raise file.fault(["cameras"], "there is no list of cameras. Give a camera file.")
    cameras = []
    for index, entry in enumerate(entries):
        with located(f"{file.path}, line {file.line(['cameras', index])}"):
            if not isinstance(entry, dict) or entry.get("name") is None:
                raise ValueError("each camera needs a name and K")
            cameras.append((str(entry["name"]), _camera(entry, lenses_only)))
    with located(str(file.path)):
        if not lenses_only:
            check_all_placed({str(entry["name"]): "cam_from_world" in entry for entry in entries})
        return by_view(cameras)


def write_cameras(
    path: Path, cameras: Mapping[str, Camera], extra: Mapping[str, Any] | None = None
) -> None:
    """Write ``cameras.yaml``, with the keys of ``extra`` after the cameras."""
    entries = [
        {
            "name": name,
            "size_px": camera.size_px,
            "K": camera.intrinsics,
            "distortion": camera.distortion,
            "fisheye": camera.fisheye,
            "cam_from_world": camera.cam_from_world,
        }
        for name, camera in cameras.items()
    ]
    write_yaml(path, {VERSION_KEY: FORMAT_VERSION, "cameras": entries, **(extra or {})}, _COMMENT)


def _camera(entry: dict[str, Any], lenses_only: bool) -> Camera:
    # Other keys are let through for later releases' sake, but a slip must not drop the lens.
    for key in set(entry) - set(_KEYS):
        if meant := difflib.get_close_matches(str(key), set(_KEYS) - set(entry), 1, 0.75):
            raise ValueError(f"'{key}' is no key of a camera; it may be '{meant[0]}'")
    check_unread(
        {key: value for key, value in entry.items() if key not in _KEYS},
        size=None if entry.get("size_px") else "size_px",
        lens=None if "distortion" in entry else "distortion",
        pose=None if lenses_only or "cam_from_world" in entry else "cam_from_world",
    )
    pose = rigid_matrix(entry.get("cam_from_world", np.eye(4)), "cam_from_world")
    fisheye = flag(entry.get("fisheye"), "fisheye")
    return make_camera(entry.get("K"), pose, entry.get("distortion"), fisheye, entry.get("size_px"))

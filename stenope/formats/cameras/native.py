"""Our own ``cameras.yaml``."""

import difflib
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.cameras._values import by_view, located, make_camera, numbers, rigid_matrix
from stenope.formats.yaml_files import VERSION_KEY, YamlFile, write_yaml
from stenope.model.camera import Camera
from stenope.model.poses import Rail, RigPoses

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


def read_poses(file: YamlFile) -> RigPoses:
    """Return all that the file holds. Only each camera's name and K are required."""
    file.check_version(FORMAT_VERSION)
    cameras = _read_list(file, "cameras")
    metric = file.data.get("metric", True)
    if not isinstance(metric, bool):
        raise file.fault(["metric"], f"the value is {metric!r}. Give true or false.")
    rail = None
    if described := _mapping(file, "rail"):
        with located(f"{file.path}, line {file.line(['rail'])}"):
            direction = numbers(described.get("direction_world"), "direction_world", (3,))
        rail = Rail(direction, _read_list(file, "rail", "cameras_at_zero"))
    serials = {str(name): str(serial) for name, serial in _mapping(file, "serials").items()}
    return RigPoses(cameras, metric, rail, serials, _mapping(file, "solve"))


def write_cameras(path: Path, poses: RigPoses) -> None:
    """Write ``cameras.yaml``."""
    rail = poses.rail and {
        "direction_world": poses.rail.direction_world,
        "cameras_at_zero": _entries(poses.rail.cameras_at_zero),
    }
    optional = {"rail": rail, "serials": poses.serials, "solve": poses.solve}
    data = {VERSION_KEY: FORMAT_VERSION, "metric": poses.metric, "cameras": _entries(poses.cameras)}
    write_yaml(path, data | {key: value for key, value in optional.items() if value}, _COMMENT)


def _entries(cameras: Mapping[str, Camera]) -> list[dict[str, Any]]:
    return [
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


def _mapping(file: YamlFile, key: str) -> dict[str, Any]:
    value = file.data.get(key) or {}
    if not isinstance(value, dict):
        raise file.fault([key], "this should hold 'key: value' lines. Check its indentation.")
    return value


def _read_list(file: YamlFile, *keys: str) -> dict[str, Camera]:
    entries: Any = reduce(dict.get, keys, file.data)
    if not isinstance(entries, list):
        raise file.fault(keys, "there is no list of cameras. Give a camera file.")
    cameras = []
    for index, entry in enumerate(entries):
        with located(f"{file.path}, line {file.line([*keys, index])}"):
            if not isinstance(entry, dict) or entry.get("name") is None:
                raise ValueError("each camera needs a name and K")
            cameras.append((str(entry["name"]), _camera(entry)))
    with located(str(file.path)):
        return by_view(cameras)


def _camera(entry: dict[str, Any]) -> Camera:
    # Other keys are let through for later releases' sake, but a slip must not drop the lens.
    for key in set(entry) - set(_KEYS):
        if meant := difflib.get_close_matches(str(key), set(_KEYS) - set(entry), 1, 0.75):
            raise ValueError(f"'{key}' is no key of a camera; it may be '{meant[0]}'")
    fisheye = str(entry.get("fisheye") or False).lower()
    if fisheye not in ("true", "yes", "false", "no"):
        raise ValueError(f"fisheye is '{fisheye}', not true or false")
    pose = rigid_matrix(entry.get("cam_from_world", np.eye(4)), "cam_from_world")
    is_fisheye = fisheye in ("true", "yes")
    return make_camera(
        entry.get("K"), pose, entry.get("distortion"), is_fisheye, entry.get("size_px")
    )

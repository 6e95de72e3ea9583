"""Kalibr's ``camchain.yaml``, in which each pose is given against the camera before."""

import re
from typing import Any

import numpy as np

from stenope.formats.cameras._values import located, make_camera, numbers, pinhole, rigid_matrix
from stenope.formats.images import natural_key
from stenope.formats.yaml_files import YamlFile
from stenope.model.camera import Camera

_IS_FISHEYE = {"radtan": False, "none": False, "equidistant": True, "equi": True}


def holds_camchain(file: YamlFile) -> bool:
    """Whether the file is laid out as Kalibr's."""
    return any(
        isinstance(file.data[name], dict) and "intrinsics" in file.data[name]
        for name in _names(file)
    )


def read_camchain(file: YamlFile) -> dict[str, Camera]:
    """Return ``cam0``, ``cam1`` and so on, with the first at the origin."""
    cameras: dict[str, Camera] = {}
    cam_from_world = np.eye(4)
    names = _names(file)
    for name in names:
        with located(f"{file.path}, line {file.line([name])}, {name}"):
            entry = file.data[name] if isinstance(file.data[name], dict) else {}
            if cameras:
                if (previous := f"cam{int(name[3:]) - 1}") not in cameras:
                    raise ValueError(f"its pose is given against {previous}, which is missing")
                cam_from_world = rigid_matrix(entry.get("T_cn_cnm1"), "T_cn_cnm1") @ cam_from_world
            cameras[name] = _camera(entry, cam_from_world)
    return cameras


def _names(file: YamlFile) -> list[str]:
    return sorted((key for key in file.data if re.fullmatch(r"cam\d+", str(key))), key=natural_key)


def _camera(entry: dict[str, Any], cam_from_world: np.ndarray) -> Camera:
    projection = str(entry.get("camera_model") or "pinhole").lower()
    lens = str(entry.get("distortion_model")).lower()
    if projection != "pinhole" or lens not in _IS_FISHEYE:
        raise ValueError(
            f"the model is {projection}-{lens}, and Stenope reads pinhole-radtan and pinhole-equi"
        )
    intrinsics = pinhole(*numbers(entry.get("intrinsics"), "intrinsics", (4,)))
    distortion = entry.get("distortion_coeffs")
    return make_camera(
        intrinsics, cam_from_world, distortion, _IS_FISHEYE[lens], entry.get("resolution")
    )

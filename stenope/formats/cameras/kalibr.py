"""Kalibr's ``camchain.yaml`` and EuRoC's ``sensor.yaml``, which describe a lens alike."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from stenope.formats.cameras._documents import Document
from stenope.formats.cameras._unread import check_unread
from stenope.formats.cameras._values import (
    OTHER_LENS_REMEDY,
    count,
    located,
    make_camera,
    numbers,
    rigid_matrix,
)
from stenope.model.camera import Camera, camera_matrix
from stenope.model.errors import InputError
from stenope.model.names import natural_key

SENSOR_FILE = "sensor.yaml"

_IS_FISHEYE = {
    "radtan": False,
    "radial-tangential": False,
    "plumb_bob": False,
    "none": False,
    "equidistant": True,
    "equi": True,
}
_TERMS = ("distortion_coeffs", "distortion_coefficients")
_KEYS = ("camera_model", "intrinsics", "distortion_model", "resolution", *_TERMS)
# Two calibrations of one rig agree better than this, in radians and as a share of the baseline.
_MOST_TURN, _MOST_SHIFT = 0.05, 0.2


def holds_camchain(document: Document) -> bool:
    """Whether the file is laid out as Kalibr's."""
    entries = (document.data[name] for name in _names(document))
    return any(isinstance(one, dict) and 0 < count(one.get("intrinsics")) < 9 for one in entries)


def read_camchain(document: Document, lenses_only: bool) -> dict[str, Camera]:
    """Return ``cam0``, ``cam1`` and so on, with the first at the origin.

    Each is placed against the one before, by ``T_cn_cnm1`` or by both cameras' poses on the IMU.
    """
    entries = {
        name: entry if isinstance(entry := document.data[name], dict) else {}
        for name in _names(document)
    }
    cameras: dict[str, Camera] = {}
    cam_from_world, previous = np.eye(4), None
    for name, entry in entries.items():
        with located(f"{document.where(name)}, {name}"):
            if previous and not lenses_only:
                if "T_cn_cnm1" in entry and previous != (before := f"cam{int(name[3:]) - 1}"):
                    raise ValueError(f"its pose is given against {before}, which is missing")
                cam_from_world = _step(entry, entries[previous]) @ cam_from_world
            cameras[name], previous = _camera(entry, cam_from_world), name
    return cameras


def holds_sensor(document: Document) -> bool:
    """Whether the file is laid out as EuRoC's, for a sensor of any kind."""
    return "T_BS" in document.data


def read_sensors(documents: Sequence[Document]) -> dict[str, Camera]:
    """Return the cameras among EuRoC's sensors, named after their folders.

    The world is the body's frame, into which ``T_BS`` takes a point of the sensor's.
    """
    cameras = {}
    for document in documents:
        if str(document.data.get("sensor_type") or "camera").lower() == "camera":
            path = document.path
            name = path.resolve().parent.name if path.name == SENSOR_FILE else path.stem
            with located(str(path)):
                pose = np.linalg.inv(rigid_matrix(document.data["T_BS"], "T_BS"))
                cameras[name] = _camera(document.data, pose)
    if not cameras:
        raise InputError(
            f"{documents[0].path} describes no camera, but a sensor of the type "
            f"'{documents[0].data['sensor_type']}'. Give the folder that holds cam0 and cam1."
        )
    return cameras


def _names(document: Document) -> list[str]:
    names = (key for key in document.data if re.fullmatch(r"cam\d+", str(key)))
    return sorted(names, key=natural_key)


def _step(entry: dict[str, Any], previous: dict[str, Any]) -> np.ndarray:
    """Return the (4, 4) transform from the previous camera to this one."""
    here, there = _cam_from_imu(entry), _cam_from_imu(previous)
    by_imu = None if here is None or there is None else here @ np.linalg.inv(there)
    if by_imu is not None and "T_cn_cnm1" not in entry:
        return by_imu
    step = rigid_matrix(entry.get("T_cn_cnm1"), "T_cn_cnm1")
    if by_imu is not None:
        turn, shift = np.abs(by_imu - step)[:3, :3].max(), np.linalg.norm((by_imu - step)[:3, 3])
        if turn > _MOST_TURN or shift > _MOST_SHIFT * np.linalg.norm(step[:3, 3]) + 1e-6:
            raise ValueError(
                "T_cn_cnm1 and the poses on the IMU put it in different places; delete the one "
                "that is out of date"
            )
    return step


def _cam_from_imu(entry: dict[str, Any]) -> np.ndarray | None:
    if "T_cam_imu" in entry:
        return rigid_matrix(entry["T_cam_imu"], "T_cam_imu")
    if "T_imu_cam" in entry:
        return np.linalg.inv(rigid_matrix(entry["T_imu_cam"], "T_imu_cam"))
    return None


def _camera(entry: dict[str, Any], cam_from_world: np.ndarray) -> Camera:
    projection = str(entry.get("camera_model") or "pinhole").lower()
    terms = next((entry[key] for key in _TERMS if key in entry), None)
    if "distortion_model" not in entry and count(terms):
        raise ValueError("distortion_model is missing; state radtan or equidistant")
    lens = str(entry.get("distortion_model")).lower()
    if projection != "pinhole" or lens not in _IS_FISHEYE:
        raise ValueError(
            f"the model is {projection}-{lens}, which Stenope cannot express; {OTHER_LENS_REMEDY}"
            ", which Kalibr calls pinhole-radtan and pinhole-equi"
        )
    check_unread(
        {key: value for key, value in entry.items() if key not in _KEYS},
        size=None if "resolution" in entry else "resolution",
        lens=_TERMS[0] if terms is None else None,
        pose=None,
    )
    intrinsics = camera_matrix(*numbers(entry.get("intrinsics"), "intrinsics", (4,)))
    return make_camera(
        intrinsics, cam_from_world, terms, _IS_FISHEYE[lens], entry.get("resolution")
    )

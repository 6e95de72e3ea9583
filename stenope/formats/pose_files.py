"""What ``cameras.yaml`` holds beside its cameras: scale, rail, devices and the solve."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.cameras import (
    has_arbitrary_scale,
    read_camera_extra,
    read_cameras,
    write_cameras,
)
from stenope.formats.yaml_files import YamlFile
from stenope.model.camera import Camera
from stenope.model.errors import MALFORMED
from stenope.model.poses import Device, RailPoses, RigPoses

_METRES, _ARBITRARY = "m", "arbitrary"


def write_poses(path: Path, poses: RigPoses, solve: dict[str, Any]) -> None:
    """Write ``cameras.yaml``. ``solve`` is plain data on how the poses were found."""
    extra: dict[str, Any] = {"length_unit": _METRES if poses.metric else _ARBITRARY}
    if poses.devices:
        extra["devices"] = {name: asdict(device) for name, device in poses.devices.items()}
    if rail := poses.rail:
        carriage = {
            device: {
                "lens_of": next(view for view in poses.cameras if _is_view_of(view, device)),
                "cam_from_world_at_zero": camera.cam_from_world,
            }
            for device, camera in rail.cameras_at_zero.items()
        }
        extra["rail"] = {"direction_world": rail.direction_world, "cameras": carriage}
    write_cameras(path, poses.cameras, extra | {"solve": solve})


def read_poses(path: Path, views: Sequence[str] = (), *, lenses_only: bool = False) -> RigPoses:
    """Read any camera file. Only our own knows of rails and serials."""
    cameras = read_cameras(path, views, lenses_only=lenses_only)
    document = read_camera_extra(path)
    if document is None:
        return RigPoses(cameras, metric=not has_arbitrary_scale(path))
    metric = document.data.get("length_unit") != _ARBITRARY
    return RigPoses(cameras, metric, _read_rail(document, cameras), _read_devices(document))


def read_solve(path: Path) -> dict[str, Any]:
    """Return the ``solve`` that ``write_poses`` was given; nothing for any other camera file."""
    solve = document.data.get("solve") if (document := read_camera_extra(path)) else None
    return solve if isinstance(solve, dict) else {}


def describe_corners(ids: np.ndarray, pixels: np.ndarray) -> str:
    """Return a picture's corners as one text of "number x y" triples, which is quick to parse."""
    return " ".join(f"{i} {x:.4f} {y:.4f}" for i, (x, y) in zip(ids, pixels, strict=True))


def parse_corners(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Return (corner,) numbers and (corner, 2) pixels; raise ``ValueError`` for a damaged text."""
    rows = _finite(text.split(), (-1, 3))
    return rows[:, 0].astype(np.intp), rows[:, 1:]


def _is_view_of(view: str, device: str) -> bool:
    return view.rpartition("_stop")[0] == device


def _read_devices(document: YamlFile) -> dict[str, Device]:
    try:
        return {
            str(name): Device(str(one["serial"]), tuple(int(side) for side in one["region"]))
            for name, one in (document.data.get("devices") or {}).items()
        }
    except MALFORMED as error:
        raise document.fault(
            ["devices"], "each device needs a serial and a region. Mend it, or calibrate again."
        ) from error


def _read_rail(document: YamlFile, cameras: dict[str, Camera]) -> RailPoses | None:
    if not (rail := document.data.get("rail")):
        return None
    try:
        at_zero = {
            str(device): replace(
                cameras[str(one["lens_of"])],
                cam_from_world=_finite(one["cam_from_world_at_zero"], (4, 4)),
            )
            for device, one in rail["cameras"].items()
        }
        return RailPoses(_finite(rail["direction_world"], (3,)), at_zero)
    except MALFORMED as error:
        raise document.fault(
            ["rail"],
            "a rail needs direction_world, and for each camera lens_of, which names a listed "
            "camera, and a 4×4 cam_from_world_at_zero. Mend it, or calibrate again.",
        ) from error


def _finite(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray_chkfinite(values, np.float64).reshape(shape)

"""A camera from the values that OpenCV's scripts and ROS's camera info give it."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from stenope.formats.cameras._values import (
    OTHER_LENS_REMEDY,
    make_camera,
    numbers,
    rigid,
    rigid_matrix,
)
from stenope.model.camera import Camera

Values = dict[str, list[tuple[str, Any]]]
"""For each kind of value, such as "distortion", the keys that give it and what they hold."""

_FISHEYE_MODELS = r"1(\.0)?|true|yes|on|(opencv.?)?fisheye|(pinhole.)?equi(distant)?|kb4?"
_FISHEYE_MODELS += r"|kannala.?brandt[48]?"
_PLAIN_MODELS = (
    r"0(\.0)?|false|no|off|standard|(full.)?opencv|plumb.?bob|rational(.?polynomial)?"
    r"|(pinhole.)?radtan|radial.?tangential|brown(.?conrady)?"
)
# These name the projection, which Kalibr and others also give to a fisheye.
_PINHOLE_MODELS = r"none|pinhole|perspective"
_PRODUCT_NAME = re.compile(r"(?!.*fish).*\d\d.*")


def is_placed(values: Values, by_projection: bool) -> bool:
    """Whether the values give a pose, counting ROS's P only ``by_projection``."""
    return "pose" in values or "translation" in values or (by_projection and "projection" in values)


def camera_of(values: Values, lens_only: bool) -> Camera:
    """Return the camera, or raise ``ValueError`` with what is wrong."""
    distortion = _agreed(values, "distortion", numbers)
    fisheye = _is_fisheye(values, distortion)
    camera = make_camera(values["intrinsics"][0][1], np.eye(4), distortion, fisheye)
    pose = np.eye(4) if lens_only else _pose(values, camera.intrinsics)
    size_px = _size_px(values, camera.intrinsics[:2, 2])
    return _as_published(make_camera(camera.intrinsics, pose, distortion, fisheye, size_px), values)


def _agreed(values: Values, kind: str, read: Callable[[Any, str], np.ndarray]) -> np.ndarray | None:
    """Return a kind's value, which all of its keys must agree on."""
    found = [(key, read(value, key)) for key, value in values.get(kind, [])]
    for key, value in found[1:]:
        if value.shape != found[0][1].shape or not np.allclose(value, found[0][1], atol=1e-3):
            raise ValueError(f"'{found[0][0]}' and '{key}' disagree; delete one of them")
    return found[0][1] if found else None


def _number(values: Values, kind: str) -> float:
    value = _agreed(values, kind, lambda value, key: numbers(value, key, (1,)))
    return 0.0 if value is None else float(value[0])


def _is_fisheye(values: Values, distortion: np.ndarray | None) -> bool:
    stated: dict[bool | None, str] = {}
    for kind in ("model", "make"):
        for key, value in values.get(kind, []):
            model = str(value).lower()
            if re.fullmatch(_FISHEYE_MODELS, model):
                stated[True] = key
            elif re.fullmatch(_PLAIN_MODELS, model):
                stated[False] = key
            elif re.fullmatch(_PINHOLE_MODELS, model):
                stated[None] = key
            elif model and not (kind == "make" and _PRODUCT_NAME.fullmatch(model)):
                aside = f", or delete '{key}' if it names the product" if kind == "make" else ""
                raise ValueError(
                    f"the lens model is '{model}', which Stenope cannot express; "
                    f"{OTHER_LENS_REMEDY}{aside}"
                )
    if True in stated and False in stated:
        raise ValueError(f"'{stated[True]}' says fisheye, and '{stated[False]}' does not")
    if not stated and distortion is not None and len(distortion) == 4 and distortion.any():
        raise ValueError(
            "four distortion terms fit both a fisheye and a pinhole, and the file does not say "
            "which; add 'distortion_model: fisheye' for k1 to k4 of cv2.fisheye, or "
            "'distortion_model: plumb_bob' for k1, k2, p1, p2"
        )
    return True in stated


def _size_px(values: Values, centre_px: np.ndarray) -> np.ndarray | None:
    def from_shape(value: Any, key: str) -> np.ndarray:
        # An array's shape begins with its height, but scripts also store it reversed.
        sides = numbers(value, key, (2, 3))[:2]
        return min(sides[::-1], sides, key=lambda size: float(np.abs(size / 2 - centre_px).sum()))

    sizes = [*values.get("size", [])]
    sizes += [(key, from_shape(value, key)) for key, value in values.get("shape", [])]
    if "width" in values or "height" in values:
        sizes.append(("width and height", [_number(values, "width"), _number(values, "height")]))
    return _agreed({"size": sizes}, "size", _sides)


def _sides(value: Any, key: str) -> np.ndarray:
    return numbers(re.split(r"[x×]", value) if isinstance(value, str) else value, key, (2,))


def _pose(values: Values, intrinsics: np.ndarray) -> np.ndarray:
    if (whole := _agreed(values, "pose", rigid_matrix)) is not None:
        return whole
    if (shift := _agreed(values, "translation", numbers)) is not None:
        return rigid(_agreed(values, "rotation", _rotation), shift)
    # Without a translation beside it, R is the one that rectifies.
    rectifying = {"R": values.get("rectification") or values.get("rotation", [])}
    rotation = _agreed(rectifying, "R", _rotation)
    rotation = np.eye(3) if rotation is None else rotation
    projection = _agreed(values, "projection", numbers)
    if projection is None or not projection.any():
        if "rotation" in values and not np.allclose(rotation, np.eye(3)):
            raise ValueError(f"'{values['rotation'][0][0]}' has no translation beside it")
        return np.eye(4)
    projection = projection.reshape(3, 4)
    if not np.allclose(np.tril(projection[:, :3], -1), 0):
        return rigid_matrix(np.linalg.solve(intrinsics, projection), "K⁻¹ P")
    # P projects from the first camera's rectified frame; R leads from this camera into its own.
    shift = np.linalg.solve(projection[:, :3], projection[:, 3])
    return rigid(rotation.T, rotation.T @ shift)


def _rotation(value: Any, key: str) -> np.ndarray:
    """Return a (3, 3) rotation. ROS leaves one that it does not know at zero."""
    return rigid(value, [0, 0, 0])[:3, :3] if numbers(value, key).any() else np.eye(3)


def _as_published(camera: Camera, values: Values) -> Camera:
    """Apply ROS's region of interest and binning, which its K and size leave out."""
    left, top, width, height = (
        _number(values, f"roi_{part}") for part in ("x_offset", "y_offset", "width", "height")
    )
    across, down = (max(_number(values, f"binning_{axis}"), 1) for axis in "xy")
    size_px = (width, height) if width and height else camera.size_px
    shifted = camera.intrinsics - np.array([[0, 0, left], [0, 0, top], [0, 0, 0]])
    binned = replace(camera, intrinsics=shifted).scaled(1 / across, 1 / down)
    return replace(binned, size_px=size_px and (int(size_px[0] / across), int(size_px[1] / down)))

"""NeRF's ``transforms.json`` and LLFF's ``poses_bounds.npy``.

Both take the camera to the world, put the first pixel's centre at (0.5, 0.5), and have no scale.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.cameras._documents import Document
from stenope.formats.cameras._names import by_view, renamed
from stenope.formats.cameras._unread import check_unread
from stenope.formats.cameras._values import (
    OTHER_LENS_REMEDY,
    flag,
    located,
    make_camera,
    named_terms,
    numbers,
    rigid,
    rigid_matrix,
)
from stenope.formats.images import list_images, read_header, reading
from stenope.model.camera import Camera, camera_matrix
from stenope.model.errors import InputError

OPENGL_FROM_OPENCV = np.diag([1.0, -1.0, -1.0, 1.0])
"""OpenGL's camera has y up and looks along −z."""

_TERMS = ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2")
_LISTED_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")
_PINHOLES = ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")
_FISHEYES = ("OPENCV_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_RADIAL_FISHEYE")
_OTHER_PROJECTIONS = ("latlong", "equirectangular", "orthographic", "ftheta_p0", "ftheta_p1")
_KEYS = ("frames", "is_fisheye", "distortion_params", *_TERMS)


def holds_frames(document: Document) -> bool:
    """Whether the file is laid out as NeRF's."""
    frames = document.data.get("frames")
    return isinstance(frames, list) and any(
        isinstance(frame, dict) and "transform_matrix" in frame for frame in frames
    )


def read_frames(document: Document) -> dict[str, Camera]:
    """Return the cameras by their images. A frame's own lens goes before the file's."""
    cameras = []
    for index, frame in enumerate(document.data["frames"]):
        with located(f"{document.where('frames', index)}, frame {index}"):
            if not isinstance(frame, dict) or not frame.get("file_path"):
                raise ValueError("each frame needs a file_path and a transform_matrix")
            name = str(frame["file_path"])
            image = document.path.parent / name.replace("\\", "/")
            cameras.append((name, _camera(document.data | frame, image)))
    with located(str(document.path)):
        return by_view(cameras)


def read_poses_bounds(path: Path, views: Sequence[str]) -> dict[str, Camera]:
    """Return LLFF's cameras, whose rows follow the images' names in plain sorted order.

    They take the names in the folder ``images`` beside the file, or those of the ``views``.
    """
    with reading(path):
        rows = np.load(path, mmap_mode="r")
    if getattr(rows, "ndim", 0) != 2 or rows.shape[1] != 17 or not len(rows):
        raise InputError(
            f"{path} is not LLFF's poses_bounds.npy, which has 17 numbers for each image. "
            "Give another camera file."
        )
    cameras = {}
    for index, row in enumerate(rows):
        with located(f"{path}, row {index}"):
            down, right, back, centre, lens = numbers(row[:15], "the pose").reshape(3, 5).T
            pose = np.linalg.inv(rigid(np.column_stack([right, down, -back]), centre))
            height, width, focal_px = lens
            intrinsics = camera_matrix(focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)
            cameras[f"{index:03d}"] = make_camera(intrinsics, pose, size_px=(width, height))
    folder = path.parent / "images"
    images = sorted(image.name for image in list_images(folder)) if folder.is_dir() else []
    stems = [Path(image).stem for image in images]
    if len(set(stems)) == len(cameras) and (not views or not set(stems).isdisjoint(views)):
        return dict(zip(stems, cameras.values(), strict=True))
    if len(views) == len(cameras):
        # As their files sort: "a-1.png" stands before "a.png".
        in_order = sorted(views, key=lambda view: f"{view}.")
        return renamed(path, cameras, dict(zip(cameras, in_order, strict=True)))
    if views:
        raise InputError(
            f"{path} holds {len(cameras)} cameras without names, and there are {len(views)} views. "
            "Keep all its pictures in a folder called images beside it."
        )
    return cameras


def _camera(values: dict[str, Any], image: Path) -> Camera:
    def number(key: str, default: float | None = None) -> float:
        return float(numbers(values.get(key, default), key, (1,))[0])

    def focal_px(axis: str, side_px: float) -> float | None:
        if f"fl_{axis}" in values:
            return number(f"fl_{axis}")
        if (angle := number(f"camera_angle_{axis}", 0)) and not 0 < angle < math.pi:
            raise ValueError(f"camera_angle_{axis} is {angle:g}, which is no angle in radians")
        return side_px / 2 / math.tan(angle / 2) if angle else None

    sized = "w" in values or "h" in values
    check_unread(
        {key: value for key, value in values.items() if key not in (*_KEYS, "w", "h")},
        size=None if sized else "w and h",
        lens="keys of those names",
        pose=None,
    )
    complete = {"fl_x", "cx", "cy"} <= set(values)
    size_px = (number("w"), number("h")) if sized else None if complete else _size_of(image)
    width, height = size_px or (0, 0)
    fx, fy = focal_px("x", width), focal_px("y", height)
    if not (either := fx or fy):
        raise ValueError("the focal length is missing; give fl_x or camera_angle_x")
    centre = number("cx", width / 2) - 0.5, number("cy", height / 2) - 0.5
    terms = {key: number(key) for key in _TERMS if key in values}
    if "distortion_params" in values:
        listed = numbers(values["distortion_params"], "distortion_params", (6,))
        terms = dict(zip(_LISTED_TERMS, listed, strict=True))
    world_from_opengl = rigid_matrix(values.get("transform_matrix"), "transform_matrix")
    pose = np.linalg.inv(world_from_opengl @ OPENGL_FROM_OPENCV)
    intrinsics = camera_matrix(either, fy or either, *centre)
    return make_camera(intrinsics, pose, *_lens(values, terms), size_px)


def _lens(values: dict[str, Any], terms: dict[str, float]) -> tuple[list[float], bool]:
    """Return the distortion terms, and whether they are a fisheye's."""
    model = str(values.get("camera_model", "OPENCV")).upper()
    model = next((key for key in _OTHER_PROJECTIONS if values.get(key)), model)
    if model not in (*_PINHOLES, *_FISHEYES):
        raise ValueError(f"Stenope cannot express the lens model {model}; {OTHER_LENS_REMEDY}")
    fisheye = model in _FISHEYES or flag(values.get("is_fisheye"), "is_fisheye")
    if not fisheye and model != "FULL_OPENCV":
        # Here k4 multiplies r⁸, where OpenCV's divides.
        terms = {f"its {key}" if key == "k4" else key: value for key, value in terms.items()}
    return named_terms(terms, fisheye, f"the lens model {model}"), fisheye


def _size_of(image: Path) -> tuple[int, int]:
    """Return the size of a frame's picture. The first NeRF scenes leave ``.png`` off its name."""
    for path in (image, image.parent / f"{image.name}.png"):
        if path.is_file():
            height, width = read_header(path).shape[:2]
            return width, height
    raise ValueError(f"it states no size and {image} is missing; add w and h, in pixels")

"""COLMAP's sparse models, text and binary. Its first pixel's centre is (0.5, 0.5); ours is 0."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np

from stenope.formats.cameras._names import by_view
from stenope.formats.cameras._values import (
    OTHER_LENS_REMEDY,
    located,
    make_camera,
    named_terms,
    numbers,
    rigid,
)
from stenope.formats.files import read_text, write_text
from stenope.model.camera import Camera, camera_matrix

# Name: (focal lengths, lens parameters), in the order of their numbers in binary files. Ours are
# called k1 and so on, as in OpenCV; a lens can be read only if all its other parameters are zero.
_MODELS = {
    "SIMPLE_PINHOLE": (1, ""),
    "PINHOLE": (2, ""),
    "SIMPLE_RADIAL": (1, "k1"),
    "RADIAL": (1, "k1 k2"),
    "OPENCV": (2, "k1 k2 p1 p2"),
    "OPENCV_FISHEYE": (2, "k1 k2 k3 k4"),
    "FULL_OPENCV": (2, "k1 k2 p1 p2 k3 k4 k5 k6"),
    "FOV": (2, "omega"),
    "SIMPLE_RADIAL_FISHEYE": (1, "k1"),
    "RADIAL_FISHEYE": (1, "k1 k2"),
    "THIN_PRISM_FISHEYE": (2, "k1 k2 p1 p2 k3 k4 sx1 sy1"),
    "RAD_TAN_THIN_PRISM_FISHEYE": (2, "k1 k2 k3 k4 k5 k6 p0 p1 s0 s1 s2 s3"),
    "SIMPLE_DIVISION": (1, "k"),
    "DIVISION": (2, "k"),
    "SIMPLE_FISHEYE": (1, ""),
    "FISHEYE": (2, ""),
    "EUCM": (2, "alpha beta"),
}
_MODEL_NAMES = dict(enumerate([*_MODELS, "EQUIRECTANGULAR"]))
_PARTS = ("cameras", "images", "points3D", "rigs", "frames")
_POINT_BYTES = 24
TEXT_FILES = ("cameras.txt", "images.txt", "points3D.txt")

Lenses = Mapping[int, Camera]
Point = tuple[np.ndarray, np.ndarray, Mapping[int, np.ndarray]]
"""A position in the world, its 8-bit RGB, and its pixel (x, y) by the index of each camera."""


def find_model(path: Path) -> tuple[Path, Path] | None:
    """Return the cameras and images files of the model that ``path`` is, holds or is part of."""
    if path.is_dir():
        folders, suffixes = [path, path / "0", path / "sparse", path / "sparse/0"], [".bin", ".txt"]
    elif path.stem in _PARTS and path.suffix in (".bin", ".txt"):
        folders, suffixes = [path.parent], [path.suffix]
    else:
        return None
    for folder in folders:
        for suffix in suffixes:
            cameras, images = folder / f"cameras{suffix}", folder / f"images{suffix}"
            if cameras.is_file() and images.is_file():
                return cameras, images
    return None


def has_heading(path: Path) -> bool:
    """Whether a text file begins with the comments that COLMAP writes."""
    return any(line[:1] == "#" and "CAMERA_ID" in line for line in read_text(path).split("\n")[:4])


def read_model(cameras_path: Path, images_path: Path) -> dict[str, Camera]:
    """Return the camera of each registered image."""
    if cameras_path.suffix == ".txt":
        images = list(_text_images(images_path, dict(_text_lenses(cameras_path))))
    else:
        with cameras_path.open("rb") as file, located(str(cameras_path)):
            lenses = dict(_binary_lenses(file))
        with images_path.open("rb") as file, located(str(images_path)):
            images = list(_binary_images(file, lenses))
    with located(str(images_path)):
        return by_view(images)


def export_colmap_text(
    folder: Path, cameras: Mapping[str, Camera], points: Iterable[Point] = ()
) -> None:
    """Write the ``TEXT_FILES``. The keys of ``cameras`` name the images."""
    lenses = ["# CAMERA_ID MODEL WIDTH HEIGHT PARAMS[]"]
    images = ["# IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME, then a line of POINTS2D[]"]
    cloud = ["# POINT3D_ID X Y Z R G B ERROR TRACK[]"]
    seen: list[list[str]] = [[] for _ in cameras]
    for number, (position, colour, pixels) in enumerate(points, 1):
        track = []
        for index, (x, y) in pixels.items():
            track += [index + 1, len(seen[index])]
            seen[index].append(f"{x + 0.5:.3f} {y + 0.5:.3f} {number}")
        # COLMAP's error of -1 says that none has been computed.
        cloud.append(" ".join(map(str, [number, *position, *colour, -1, *track])))
    for number, (name, camera) in enumerate(cameras.items(), 1):
        lenses.append(f"{number} {_describe_lens(camera)}")
        pose = [*_quaternion(camera.cam_from_world[:3, :3]), *camera.cam_from_world[:3, 3]]
        images += [f"{number} {_spell(pose)} {number} {name}", " ".join(seen[number - 1])]
    for name, lines in zip(TEXT_FILES, (lenses, images, cloud), strict=True):
        write_text(folder / name, "\n".join(lines) + "\n")


def _model(name: str) -> tuple[int, list[str]]:
    if name not in _MODELS:
        raise ValueError(f"Stenope cannot express the lens model {name}; {OTHER_LENS_REMEDY}")
    focals, terms = _MODELS[name]
    return focals, terms.split()


def _lens(model: str, size_px: Any, parameters: Any) -> Camera:
    focals, names = _model(model)
    values = numbers(parameters, f"the {model} model", (focals + 2 + len(names),))
    intrinsics = camera_matrix(values[0], values[focals - 1], *(values[focals : focals + 2] - 0.5))
    terms = dict(zip(names, values[focals + 2 :], strict=True))
    terms.pop("beta", None)  # It has no effect where alpha is zero.
    fisheye = "FISHEYE" in model
    distortion = named_terms(terms, fisheye, f"the lens model {model}")
    return make_camera(intrinsics, np.eye(4), distortion, fisheye, size_px)


def _placed(lenses: Lenses, lens_id: int, pose: Any) -> Camera:
    if lens_id not in lenses:
        raise ValueError(f"camera {lens_id} is not in the model's list of cameras")
    values = numbers(pose, "the pose", (7,))
    if abs(np.linalg.norm(values[:4]) - 1) > 0.01:
        raise ValueError("the quaternion's length is not 1")
    sine = np.linalg.norm(values[1:4])
    rotation = values[1:4] * (2 * np.arctan2(sine, values[0]) / sine if sine else 0)
    return replace(lenses[lens_id], cam_from_world=rigid(rotation, values[4:]))


def _records(path: Path) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (fields := line.split()) and not fields[0].startswith("#"):
            yield f"{path}, line {number}", fields


def _text_lenses(path: Path) -> Iterator[tuple[int, Camera]]:
    for where, fields in _records(path):
        with located(where):
            if len(fields) < 5:
                raise ValueError("expected CAMERA_ID MODEL WIDTH HEIGHT PARAMS[]")
            yield int(fields[0]), _lens(fields[1], fields[2:4], fields[4:])


def _text_images(path: Path, lenses: Lenses) -> Iterator[tuple[str, Camera]]:
    for where, fields in _records(path):
        # Editors drop the blank line of an image without points, so lines are told by content.
        if len(fields) % 3 == 0 and fields[-1].lstrip("-").isdigit():
            continue
        with located(where):
            if len(fields) < 10:
                raise ValueError("expected IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME")
            yield " ".join(fields[9:]), _placed(lenses, int(fields[8]), fields[1:8])


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    size = struct.calcsize(layout)
    if len(content := file.read(size)) < size:
        raise ValueError("the file is truncated")
    return struct.unpack(layout, content)


def _binary_lenses(file: BinaryIO) -> Iterator[tuple[int, Camera]]:
    for _ in range(*_unpack(file, "<Q")):
        lens_id, model_number, *size_px = _unpack(file, "<IiQQ")
        model = _MODEL_NAMES.get(model_number, f"number {model_number}")
        focals, terms = _model(model)
        yield lens_id, _lens(model, size_px, _unpack(file, f"<{focals + 2 + len(terms)}d"))


def _binary_images(file: BinaryIO, lenses: Lenses) -> Iterator[tuple[str, Camera]]:
    for _ in range(*_unpack(file, "<Q")):
        _, *pose, lens_id = _unpack(file, "<I7dI")
        name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0"))
        yield name.decode("utf-8"), _placed(lenses, lens_id, pose)
        file.seek(_unpack(file, "<Q")[0] * _POINT_BYTES, 1)


def _describe_lens(camera: Camera) -> str:
    (fx, _, cx), (_, fy, cy) = camera.intrinsics[:2]
    width, height = camera.size_px or (round(2 * cx + 1), round(2 * cy + 1))
    terms = np.pad(camera.distortion, (0, 8))
    model = "FULL_OPENCV" if terms[4:].any() else "OPENCV" if terms.any() else "PINHOLE"
    model = "OPENCV_FISHEYE" if camera.fisheye else model
    parameters = [fx, fy, cx + 0.5, cy + 0.5, *terms[: len(_model(model)[1])]]
    return f"{model} {width} {height} {_spell(parameters)}"


def _quaternion(rotation: np.ndarray) -> list[float]:
    vector = cv2.Rodrigues(np.ascontiguousarray(rotation, np.float64))[0].ravel()
    angle = np.linalg.norm(vector)
    return [np.cos(angle / 2), *(vector * 0.5 * np.sinc(angle / (2 * np.pi)))]


def _spell(values: list[float]) -> str:
    return " ".join(repr(float(value)) for value in values)

"""Cameras from the numbers in a file, checked."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import cv2
import numpy as np

from stenope.formats.images import IMAGE_SUFFIXES
from stenope.model.camera import Camera
from stenope.model.errors import InputError

# Files typed to three decimals pass; a scaled or mirrored matrix does not.
_ROTATION_TOLERANCE = 0.01
_LENS_KEY = re.compile(r"dist(?!ance)|^(d|kc|radial.*)$", re.IGNORECASE)
_LENS_TERM_KEY = re.compile(r"[kp]_?[12]", re.IGNORECASE)


@contextmanager
def located(where: str) -> Iterator[None]:
    """Report a ``ValueError`` as bad input at ``where``: a file, with its line or key."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{where}: {error}. Mend it, or export the cameras again.") from error


def numbers(values: Any, what: str, counts: Sequence[int] | None = None) -> np.ndarray:
    """Return values as a flat array of finite numbers, of one of the allowed counts."""
    if values is None:
        raise ValueError(f"{what} is missing")
    try:
        array = np.array(values, np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} is not a list of numbers with decimal points ({error})") from None
    if counts is not None and array.size not in counts:
        raise ValueError(f"{what} has {array.size} numbers, not {' or '.join(map(str, counts))}")
    if not np.isfinite(array).all():
        raise ValueError(f"{what} holds a value that is not a finite number")
    return array


def pinhole(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    """Return the (3, 3) matrix K."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float64)


def rigid(rotation: Any, translation: Any) -> np.ndarray:
    """Return a (4, 4) transform; the rotation is a matrix or a Rodrigues vector."""
    values = numbers(rotation, "the rotation", (3, 9))
    matrix = cv2.Rodrigues(values)[0] if values.size == 3 else values.reshape(3, 3)
    error = np.abs(matrix @ matrix.T - np.eye(3)).max()
    if error > _ROTATION_TOLERANCE or np.linalg.det(matrix) < 0:
        raise ValueError("the rotation matrix is scaled, sheared or mirrored")
    if error > 1e-9:
        left, _, right = np.linalg.svd(matrix)
        matrix = left @ right
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = matrix, numbers(translation, "the translation", (3,))
    return transform


def rigid_matrix(values: Any, what: str) -> np.ndarray:
    """Return a (4, 4) transform that a file gives whole, or without its last row."""
    matrix = numbers(values, what, (12, 16)).reshape(-1, 4)
    if len(matrix) == 4 and not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise ValueError(f"the last row of {what} is not 0, 0, 0, 1; it may be transposed")
    return rigid(matrix[:3, :3], matrix[:3, 3])


def make_camera(
    intrinsics: Any,
    cam_from_world: np.ndarray,
    distortion: Any = None,
    fisheye: bool = False,
    size_px: Any = None,
) -> Camera:
    """Return a camera, or raise ``ValueError`` with what is wrong."""
    matrix = numbers(intrinsics, "the camera matrix", (9,)).reshape(3, 3)
    if min(matrix[0, 0], matrix[1, 1]) <= 0 or not np.allclose(matrix[2], [0, 0, 1]):
        raise ValueError(
            "the camera matrix needs positive focal lengths and the last row 0, 0, 1; "
            "it may be transposed"
        )
    given = numbers([] if distortion is None else distortion, "the distortion")
    least, most = (4, 4) if fisheye else (5, 8)
    if given[most:].any():
        raise ValueError(f"the lens has more than the {most} distortion terms that Stenope models")
    terms = np.zeros(most if len(given) > least else least)
    terms[: len(given[:most])] = given[:most]
    if size_px is not None:
        width, height = numbers(size_px, "the image size", (2,))
        size_px = (int(width), int(height))
    return Camera(matrix, cam_from_world, terms, fisheye, size_px)


def check_no_lens(entry: Mapping[Any, Any], known_key: str) -> None:
    """Refuse distortion under a key that is not read, which would be dropped without a word."""
    for key, value in entry.items():
        listed = _LENS_KEY.search(str(key)) and isinstance(value, list | dict)
        if listed or (_LENS_TERM_KEY.fullmatch(str(key)) and isinstance(value, float)):
            raise ValueError(
                f"'{key}' is not read; list the terms k1, k2, p1, p2, k3 under '{known_key}'"
            )


def check_all_placed(has_pose: Mapping[str, bool]) -> None:
    """Refuse a lost pose. Only the first camera may go without, and stand at the origin."""
    lacking = [name for name, placed in list(has_pose.items())[1:] if not placed]
    if lacking and any(has_pose.values()):
        raise ValueError(
            f"camera {lacking[0]} has no pose, and others have one; give its rotation and "
            "translation, even if it stands at the origin"
        )


def by_view(cameras: Iterable[tuple[str, Camera]]) -> dict[str, Camera]:
    """Key cameras by their images' stems or, where each camera has a folder, by the folders.

    A folder's camera is that of its first image.
    """
    listed = [(PurePosixPath(name.replace("\\", "/")), camera) for name, camera in cameras]
    if not listed:
        raise ValueError("it lists no camera")
    if len({path.parent for path, _ in listed}) > 1:
        last_first = sorted(listed, key=lambda pair: pair[0], reverse=True)
        return dict(reversed({path.parent.name: camera for path, camera in last_first}.items()))
    named: dict[str, Camera] = {}
    for path, camera in listed:
        stem = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
        if stem in named:
            raise ValueError(f"'{stem}' is listed twice")
        named[stem] = camera
    return named

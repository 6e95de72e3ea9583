"""Cameras from the numbers in a file, checked."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np

from stenope.model.camera import Camera
from stenope.model.errors import InputError

# Files typed to three decimals pass; a scaled or mirrored matrix does not.
_ROTATION_TOLERANCE = 0.01
_PINHOLE_TERMS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_FISHEYE_TERMS = ("k1", "k2", "k3", "k4")

OTHER_LENS_REMEDY = (
    "calibrate with OpenCV's pinhole (radial-tangential) or fisheye (equidistant) model"
)


@contextmanager
def located(where: str) -> Iterator[None]:
    """Report a ``ValueError`` as bad input at ``where``: a file, with its line or key."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{where}: {error}. Mend it, or export the cameras again.") from error


def unwrapped(value: Any) -> Any:
    """Return the ``data`` of a matrix that is stored with its rows and columns, or the value."""
    return value["data"] if isinstance(value, dict) and "data" in value else value


def count(value: Any) -> int:
    """Return how many numbers a list or matrix holds; 0 for anything else."""
    value = unwrapped(value)
    return np.array(value, object).size if isinstance(value, list) else 0


def numbers(values: Any, what: str, counts: Sequence[int] | None = None) -> np.ndarray:
    """Return values as a flat array of finite numbers, of one of the allowed counts."""
    if (values := unwrapped(values)) is None:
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


def flag(value: Any, what: str) -> bool:
    """Return a switch, however it is spelt; an absent one is off."""
    text = str(value or False).lower()
    if text not in ("true", "yes", "1", "false", "no"):
        raise ValueError(f"{what} is '{text}', not true or false")
    return text in ("true", "yes", "1")


def named_terms(terms: Mapping[str, float], fisheye: bool, what: str) -> list[float]:
    """Return distortion terms in OpenCV's order. Any that our lens lacks must be zero."""
    ours = _FISHEYE_TERMS if fisheye else _PINHOLE_TERMS
    if beyond := [name for name, value in terms.items() if value and name not in ours]:
        raise ValueError(
            f"Stenope cannot express {what} unless {', '.join(beyond)} is 0; {OTHER_LENS_REMEDY}"
        )
    used = max((place + 1 for place, name in enumerate(ours) if name in terms), default=0)
    return [terms.get(name, 0.0) for name in ours[:used]]


def make_camera(
    intrinsics: Any,
    cam_from_world: np.ndarray,
    distortion: Any = None,
    fisheye: bool = False,
    size_px: Any = None,
) -> Camera:
    """Return a camera, or raise ``ValueError`` with what is wrong."""
    matrix = numbers(intrinsics, "the camera matrix", (9,)).reshape(3, 3)
    triangular = np.allclose([matrix[1, 0], *matrix[2]], [0, 0, 0, 1])
    if min(matrix[0, 0], matrix[1, 1]) <= 0 or not triangular:
        raise ValueError(
            "the camera matrix needs positive focal lengths and the last row 0, 0, 1; "
            "it may be transposed"
        )
    given = numbers([] if distortion is None else distortion, "the distortion")
    most = 4 if fisheye else 8
    if given[most:].any():
        raise ValueError(f"the lens has more than the {most} distortion terms that Stenope models")
    if size_px is not None:
        width, height = numbers(size_px, "the image size", (2,))
        if min(width, height) < 1:
            raise ValueError(f"the image size is {width:g}×{height:g} pixels")
        size_px = (round(width), round(height))
    return Camera(matrix, cam_from_world, given, fisheye, size_px)


def check_all_placed(has_pose: Mapping[str, bool], first_at_origin: bool = True) -> None:
    """Refuse a lost pose. At most the first camera may go without, and stand at the origin."""
    if len(has_pose) > 1 and not any(has_pose.values()):
        raise ValueError(
            f"it gives the lenses of {len(has_pose)} cameras, but not where they stand; add each "
            "one's rotation and translation or, if another file holds them, give the folder "
            "with both files"
        )
    lacking = [name for name, placed in list(has_pose.items())[first_at_origin:] if not placed]
    if lacking and any(has_pose.values()):
        raise ValueError(
            f"camera {lacking[0]} has no pose, and others have one; give its rotation and "
            "translation, even if it stands at the origin"
        )

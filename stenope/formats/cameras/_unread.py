"""Keys that a reader did not use, and that may yet bear on a camera's size, lens or pose."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stenope.formats.cameras._values import unwrapped


def _any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(words.split())})\b")


# Other sensors, the board and its poses, errors, the solver's settings, and derived pictures.
_NOT_THE_CAMERA = _any_word(
    "imu lidar velo velodyne laser radar sonar gps gnss gyro accel odom wheel vicon projector "
    "board chessboard checkerboard charuco aruco markers? squares? pattern grid target tags? "
    "corners? points? errors? rms rmse std stddev deviations? sigma cov covariance residuals? "
    "rvecs tvecs vectors time timeshift fix fixed flags? zero estimate count verified win window "
    r"new optimal undistorted valid aperture pixel\s(size|pitch) extrinsic\sparameters"
)
_SIZE = _any_word("size resolution res shape dims? dimensions? width height cols rows [wh]")
_LENS = _any_word(r"dist distortions? distcoeffs? radial tangential coeffs? kc ^d$ [kp]\s[1-6]")
_POSE = _any_word(
    "poses? position location orientation quaternion quat qvec rotation rot translation trans "
    r"baseline extrinsics? transform transformation tf world c\s2\sw w\s2\sc rvec tvec euler "
    "yaw pitch roll rt ^[rt] [rt]$ t(?=\\scam) t[bcw][bcw]"
)
# These change the picture or the projection, whatever else has been read.
_OTHER_LENS = _any_word("^xi$ skew fisheye omni")
_RESAMPLED = _any_word(
    r"binning decimation downsample downscale subsample (image|img)\sscale ^scale\sfactor"
)
_MOVED = _any_word(r"crop flip flipped mirror mirrored [xy]\soffset offset\s[xy]")
_SMALLEST_PICTURE_PX = 48  # A smaller size is a sensor's, in millimetres.


def check_unread(
    unread: Mapping[Any, Any], *, size: str | None, lens: str | None, pose: str | None
) -> None:
    """Raise ``ValueError`` for a key that would be dropped without a word.

    ``size``, ``lens`` and ``pose`` each name the keys that the reader takes it from. None says that
    it was read, or is not needed, so that other keys can only repeat it.
    """
    for key, value in flattened(unread):
        words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", key)).lower()
        if _NOT_THE_CAMERA.search(words) or not (values := _numbers(value)).any():
            continue
        if _OTHER_LENS.search(words):
            remedy = "Stenope's lenses have no such setting"
        elif _MOVED.search(words) or (_RESAMPLED.search(words) and (values != 1).any()):
            remedy = "give the camera matrix and the size of the pictures as they are stored"
        elif lens and _LENS.search(words):
            remedy = f"list the terms k1, k2, p1, p2, k3 under {lens}"
        elif size and _SIZE.search(words) and values.max() >= _SMALLEST_PICTURE_PX:
            remedy = f"give the width and height that were calibrated under {size}"
        elif pose and _POSE.search(words) and not _is_identity(values):
            remedy = f"give the transform from the world to the camera under {pose}"
        else:
            continue
        raise ValueError(f"'{key}' is not read; {remedy}, or delete the key if it does not apply")


def flattened(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield keys and values, with the keys of inner mappings behind those of the outer ones."""
    for key, value in tree.items():
        if isinstance(unwrapped(value), dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _numbers(value: Any) -> np.ndarray:
    """Return all the numbers and switches in a value, also those that are written as text."""
    value = unwrapped(value)
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return np.concatenate([np.zeros(0), *map(_numbers, items)])
    if isinstance(value, str) and not re.search(r"[a-df-wyz]", value, re.IGNORECASE):
        return np.array(re.findall(r"\d+(?:\.\d+)?", value), np.float64)
    return np.array([value] if isinstance(value, int | float) else [], np.float64)


def _is_identity(values: np.ndarray) -> bool:
    return any(np.array_equal(values, np.eye(*shape).ravel()) for shape in ((3, 3), (3, 4), (4, 4)))

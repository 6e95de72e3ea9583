"""Where the cameras are in a file of OpenCV's or ROS's, whose keys every script names its own way.

Cameras may stand in a list or a mapping, one entry each, or side by side under keys that name
them (``K_left``, ``left_K``, ``M1``). What stands above them holds for all, and a stereo pair's
``R`` and ``T`` place the second.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.cameras._names import by_view
from stenope.formats.cameras._unread import check_unread, flattened
from stenope.formats.cameras._values import check_all_placed, count, located, unwrapped
from stenope.formats.cameras.opencv_values import Values, camera_of, is_placed
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.names import natural_key

_PICTURE = r"((image|img|im|frame|picture|camera|cam|calib(ration)?|video)_?)?"
_OF_POSE = r"((extrinsics?|stereo)_)?"
# Longer spellings come first, since whatever follows a key is taken for a camera's name.
_INTRINSICS = r"camera_?matrix|intrinsic_?matrix|intrinsics?|mtx|k|m"
_KEYS = {
    "distortion": r"dist(ortion)?_?coef+(icient)?s?|dist(ortions?)?|d",
    "rotation": rf"{_OF_POSE}(rotation(_?(matrix|vector))?|rvec|rot|r)",
    "translation": rf"{_OF_POSE}(translation(_?vector)?|tvec|trans|t)",
    "pose": r"cam_from_world|extrinsics?(_?matrix)?",
    "rectification": r"rectification(_?matrix)?",
    "projection": r"projection(_?matrix)?|p",
    "size": rf"{_PICTURE}(size|resolution|dim(ension)?s?)(_px)?",
    "shape": rf"{_PICTURE}shape",
    "width": rf"{_PICTURE}((size|resolution)_)?(width|w|cols)(_px)?",
    "height": rf"{_PICTURE}((size|resolution)_)?(height|h|rows)(_px)?",
    "model": r"(dist(ortion)?|lens|projection)_?(model|type)|model_?type"
    r"|(is_?|use_?)?fisheye(_?model)?",
    "make": r"(camera_?)?model|camera_?type|lens",
    "binning_x": "binning_x",
    "binning_y": "binning_y",
    **{f"roi_{part}": f"roi_{part}" for part in ("x_offset", "y_offset", "width", "height")},
    "name": r"(camera_|image_)?name|image",
}
_PLACING = ("rotation", "translation", "pose")
_ORDERED_PAIR = re.compile(r"\d|left|right|^_?[lr]$", re.IGNORECASE)

Tree = Mapping[Any, Any]


@dataclass(frozen=True)
class _Entry:
    """One camera's values by kind, and the keys around it that are of no known kind."""

    name: str
    values: Values
    unread: dict[str, Any]


def holds_cameras(tree: Any) -> bool:
    """Whether there is a camera matrix anywhere in a document."""
    if isinstance(tree, dict):
        return bool(_matrices(tree)) or any(map(holds_cameras, tree.values()))
    return isinstance(tree, list) and any(map(holds_cameras, tree))


def holds_stereo_pose(tree: Tree) -> bool:
    """Whether a document gives a rotation and a translation, as ``extrinsics.yml`` does."""
    return {"rotation", "translation"} <= set(_claim(dict(flattened(tree)), ""))


def find_cameras(path: Path, tree: Tree, lenses_only: bool) -> dict[str, Camera]:
    """Return the cameras in a document. One that has no name takes the file's stem."""
    with located(str(path)):
        entries = _entries(tree, path.stem)
    if not entries:
        raise InputError(
            f"{path} holds no camera matrix under a known key, such as camera_matrix or K. "
            "Write one as K: [fx, 0, cx, 0, fy, cy, 0, 0, 1], or give another camera file."
        )
    cameras = []
    for entry in entries:
        with located(f"{path}, camera {entry.name}"):
            cameras.append((entry.name, _camera(entry, lenses_only)))
    with located(str(path)):
        if not lenses_only:
            # A lone ROS camera has a P too: it places cameras only if it sets them apart.
            apart = np.ptp([camera.centre_world for _, camera in cameras], axis=0).any()
            check_all_placed({one.name: is_placed(one.values, apart) for one in entries})
        return by_view(cameras)


def _camera(entry: _Entry, lenses_only: bool) -> Camera:
    values = entry.values
    check_unread(
        entry.unread,
        size=None if {"size", "shape", "width"} & set(values) else "image_size",
        lens=None if "distortion" in values else "distortion_coefficients",
        pose=None if lenses_only or is_placed(values, True) else "R and T",
    )
    return camera_of(values, lenses_only)


def _entries(tree: Any, name: str) -> list[_Entry]:
    if isinstance(tree, list):
        return [entry for index, item in enumerate(tree) for entry in _entries(item, str(index))]
    if not isinstance(tree, dict):
        return []
    matrices = _matrices(tree)
    inner = {} if matrices else {key: one for key, one in tree.items() if holds_cameras(one)}
    rest = dict(flattened({key: value for key, value in tree.items() if key not in inner}))
    if "" in matrices:
        values = {"intrinsics": [matrices[""]], **_claim(rest, "")}
        stated = values.pop("name", [("", None)])[-1][1]
        return [_Entry(str(name if stated is None else stated), values, rest)]
    if matrices:
        entries = list(_side_by_side(rest, matrices))
    else:
        entries = [entry for key, value in inner.items() for entry in _entries(value, str(key))]
        if len(entries) == 1 and re.fullmatch(_INTRINSICS, entries[0].name, re.IGNORECASE):
            entries = [replace(entries[0], name=name)]
    return _with_shared(entries, rest)


def _side_by_side(rest: dict[str, Any], matrices: Tree) -> Iterator[_Entry]:
    for owner, matrix in matrices.items():
        values = {"intrinsics": [matrix], **_claim(rest, owner)}
        values.pop("name", None)
        yield _Entry(owner, values, {})


def _with_shared(entries: list[_Entry], rest: dict[str, Any]) -> list[_Entry]:
    """Return the entries with what stands beside them all. Each one's own values go first."""
    shared = _claim(rest, "")
    shared.pop("name", None)
    pose = {kind: shared.pop(kind) for kind in _PLACING if kind in shared and len(entries) > 1}
    in_order = sorted(entries, key=lambda entry: natural_key(entry.name))
    if len(entries) == 2 and is_placed(pose, False):
        first, second = (entry.name for entry in in_order)
        if first != entries[0].name and not _ORDERED_PAIR.search(first):
            raise ValueError(
                f"R and T may place '{first}' or '{second}'; write K1 and D1 for the camera at "
                "the origin, and K2 and D2 for the one that they place"
            )
        # R1 and R2 of a stereo file rectify the pair, or are the board's; they are no poses.
        poses: list[Values] = [{"pose": [("the origin", np.eye(4))]}, pose]
        entries = [
            replace(one, values={k: v for k, v in one.values.items() if k not in _PLACING} | own)
            for one, own in zip(in_order, poses, strict=True)
        ]
    else:
        rest = rest | dict(pair for pairs in pose.values() for pair in pairs)
    return [_Entry(one.name, shared | one.values, rest | one.unread) for one in entries]


def _matrices(tree: Tree) -> dict[str, tuple[str, Any]]:
    """Return each camera matrix with its key, under the name that the key gives its camera."""
    return {
        owner: (str(key), value)
        for key, value in tree.items()
        if count(value) == 9 and (owner := _owner(_spelt(key))) is not None
    }


def _owner(key: str) -> str | None:
    """Return the camera that a camera matrix's key names, if any; None for another key."""
    patterns = (rf"(?:{_INTRINSICS})()", rf"(.+?)_(?:{_INTRINSICS})", rf"(?:{_INTRINSICS})_?(.+)")
    matches = (re.fullmatch(pattern, key, re.IGNORECASE) for pattern in patterns)
    return next((match[1] for match in matches if match), None)


def _claim(rest: dict[str, Any], owner: str) -> Values:
    """Take the keys of one camera out of ``rest``, and return them with their values by kind."""
    values: Values = {}
    name = re.escape(owner)
    for key, value in list(rest.items()):
        spelt = _spelt(key)
        if owner not in spelt:
            continue
        if count(value) == 9 and _owner(spelt) == owner:
            del rest[key]
            continue
        for kind, spellings in _KEYS.items():
            pattern = rf"({spellings})_?{name}|{name}_({spellings})"
            if re.fullmatch(pattern, spelt, re.IGNORECASE) and _fits(kind, value):
                values.setdefault(kind, []).append((key, unwrapped(rest.pop(key))))
                break
    return values


def _fits(kind: str, value: Any) -> bool:
    """Tell keys that share a spelling apart: P from the term p1, a height from a homography H."""
    if kind == "projection":
        return count(value) == 12
    return value is not None and not (kind in ("width", "height", "make") and count(value) > 1)


def _spelt(key: Any) -> str:
    return re.sub(r"[ .]", "_", str(key))

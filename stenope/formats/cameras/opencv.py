"""OpenCV's YAML and XML, and ROS's camera files. Every script names the keys its own way.

Cameras may stand in a list or a mapping, one entry each, or side by side under keys that name
them (``K_left``, ``left_K``, ``M1``). A stereo pair's ``R`` and ``T`` place the second.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stenope.formats.cameras._values import (
    by_view,
    check_all_placed,
    check_no_lens,
    located,
    make_camera,
    rigid,
    rigid_matrix,
)
from stenope.formats.files import read_text, write_text
from stenope.formats.images import natural_key
from stenope.model.camera import Camera
from stenope.model.errors import InputError

# Longer spellings come first, since whatever follows a key is taken for a camera's name.
_INTRINSICS = r"camera_?matrix|intrinsic_?matrix|intrinsics?|mtx|k|m"
_KEYS = {
    "distortion": r"dist(ortion)?_?coef+(icient)?s?|dist(ortion)?|d",
    "rotation": r"rotation(_?(matrix|vector))?|rvec|rot|r",
    "translation": r"translation(_?vector)?|tvec|trans|t",
    "pose": r"cam_from_world|extrinsics?(_?matrix)?",
    "size": r"image_?size|size|resolution",
    "width": r"(image_?)?width",
    "height": r"(image_?)?height",
    "model": r"distortion_model|fisheye(_model)?",
    "name": r"(camera_|image_)?name|image",
}
_FISHEYE_MODELS = r"1(\.0)?|true|yes|on|(opencv_)?fisheye|equi(distant)?|kannala.?brandt"
_PLAIN_MODELS = (
    r"|0(\.0)?|false|no|off|none|standard|pinhole|opencv|plumb.?bob|rational(.?polynomial)?"
    r"|radtan|radial.?tangential|brown(.?conrady)?"
)
_ORDERED_PAIR = re.compile(r"\d|left|right|^_?[lr]$", re.IGNORECASE)

Entry = Mapping[str, Any]


def read_storage(path: Path) -> dict[str, Any]:
    """Return a FileStorage document as dicts, lists, numbers and text."""
    text = read_text(path).strip()
    if not text.startswith(("%YAML", "<", "{")):
        text = "%YAML:1.0\n" + re.sub(r"(?m)^%YAML.*$", "", text)
    try:
        storage = cv2.FileStorage(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        tree = _plain(storage.root())
    except (cv2.error, SystemError) as error:
        detail = re.search(r"\((\d+)\): ([^'\n]*)", str(error.__cause__ or error))
        where = f", line {detail[1]}: {detail[2]}" if detail else ""
        raise InputError(
            f"{path} is not valid OpenCV YAML or XML{where}. Export the cameras again."
        ) from error
    return tree if isinstance(tree, dict) else {}


def find_cameras(path: Path, tree: Entry) -> dict[str, Camera]:
    """Return the cameras in a document. One that has no name takes the file's stem."""
    with located(str(path)):
        entries = list(_entries(tree, path.stem))
    if not entries:
        raise InputError(
            f"{path} holds no camera matrix under a known key, such as camera_matrix or K. "
            "Rename the key, or give another camera file."
        )
    cameras = []
    for name, entry in entries:
        with located(f"{path}, camera {name}"):
            cameras.append((name, _camera(entry)))
    with located(str(path)):
        check_all_placed({name: bool({"pose", "translation"} & set(one)) for name, one in entries})
        return by_view(cameras)


def export_opencv_yaml(path: Path, cameras: Mapping[str, Camera]) -> None:
    """Write a FileStorage document with a list ``cameras``; R and T take the world to each."""
    storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.startWriteStruct("cameras", cv2.FileNode_SEQ)
    for name, camera in cameras.items():
        storage.startWriteStruct("", cv2.FileNode_MAP)
        storage.write("name", name)
        if camera.size_px:
            storage.write("image_width", int(camera.size_px[0]))
            storage.write("image_height", int(camera.size_px[1]))
        storage.write("fisheye_model", int(camera.fisheye))
        storage.write("camera_matrix", camera.intrinsics)
        storage.write("distortion_coefficients", camera.distortion.reshape(1, -1))
        storage.write("R", camera.cam_from_world[:3, :3].copy())
        storage.write("T", camera.cam_from_world[:3, 3:].copy())
        storage.endWriteStruct()
    storage.endWriteStruct()
    write_text(path, storage.releaseAndGetString())


def _plain(node: cv2.FileNode) -> Any:
    if node.isMap():
        return {key: _plain(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_plain(node.at(index)) for index in range(node.size())]
    if node.isInt():
        return int(node.real())
    # FileStorage keeps a comment at the end of a line as part of the text.
    return node.real() if node.isReal() else node.string().partition(" #")[0].strip()


def _numbers(value: Any) -> Any:
    return value.get("data") if isinstance(value, dict) else value


def _is_matrix(value: Any) -> bool:
    value = _numbers(value)
    return isinstance(value, list) and np.array(value, object).size == 9


def _entries(tree: Any, name: str) -> Iterator[tuple[str, Entry]]:
    """Yield each camera's name, and its values under the keys of ``_KEYS`` and "intrinsics"."""
    if isinstance(tree, list):
        for index, item in enumerate(tree):
            yield from _entries(item, str(index))
    if not isinstance(tree, dict):
        return
    matrices = {
        owner: value
        for key, value in tree.items()
        if (owner := _owner(_INTRINSICS, str(key))) is not None and _is_matrix(value)
    }
    if "" in matrices:
        entry = {"intrinsics": matrices[""], **_values(tree, "")}
        if "distortion" not in entry:
            check_no_lens(tree, "distortion_coefficients")
        yield str(name if entry.get("name") is None else entry["name"]), entry
    elif matrices:
        yield from _side_by_side(tree, matrices)
    else:
        for key, value in tree.items():
            yield from _entries(value, str(key))


def _side_by_side(tree: Entry, matrices: Entry) -> Iterator[tuple[str, Entry]]:
    shared = _values(tree, "")
    pose: Entry = {kind: shared.pop(kind) for kind in ("rotation", "translation") if kind in shared}
    owners, is_pair = sorted(matrices, key=natural_key), len(matrices) == len(pose) == 2
    if is_pair and owners != list(matrices) and not _ORDERED_PAIR.search(owners[0]):
        raise ValueError(
            f"R and T may place '{owners[0]}' or '{owners[1]}'; write K1 and D1 for the camera at "
            "the origin, and K2 and D2 for the one that they place"
        )
    for index, owner in enumerate(owners):
        entry = {**shared, **_values(tree, owner), "intrinsics": matrices[owner]}
        if "distortion" not in entry:
            check_no_lens(_unclaimed(tree, owners), f"dist_{owner}")
        if is_pair:
            # R1 and R2 of a stereo file rectify the pair; they are no poses.
            entry = {kind: value for kind, value in entry.items() if kind not in pose}
            entry |= pose if index else {}
        yield owner, entry


def _unclaimed(tree: Entry, owners: Sequence[str]) -> Entry:
    """Return the keys and values that belong to none of these cameras."""
    return {
        key: value
        for key, value in tree.items()
        if not any(_values({key: value}, owner) for owner in owners)
    }


def _owner(spellings: str, key: str) -> str | None:
    """Return the camera that a key of this kind names, if any; None for a key of another kind."""
    patterns = (rf"(?:{spellings})()", rf"(.+?)_(?:{spellings})", rf"(?:{spellings})_?(.+)")
    matches = (re.fullmatch(pattern, key, re.IGNORECASE) for pattern in patterns)
    return next((match[1] for match in matches if match), None)


def _values(tree: Entry, owner: str) -> dict[str, Any]:
    name = re.escape(owner)
    return {
        kind: value
        for kind, spellings in _KEYS.items()
        for key, value in tree.items()
        if owner in str(key)
        and re.fullmatch(rf"({spellings})_?{name}|{name}_({spellings})", str(key), re.IGNORECASE)
    }


def _camera(entry: Entry) -> Camera:
    values = {kind: _numbers(value) for kind, value in entry.items()}
    if "pose" in values:
        pose = rigid_matrix(values["pose"], "the pose")
    elif "translation" in values:
        pose = rigid(values.get("rotation"), values["translation"])
    else:
        pose = np.eye(4)
    size_px = values.get("size")
    if "width" in values and "height" in values:
        size_px = values["width"], values["height"]
    model = str(values.get("model")).lower()
    fisheye = bool(re.fullmatch(_FISHEYE_MODELS, model))
    if not (fisheye or re.fullmatch(_PLAIN_MODELS, model)):
        raise ValueError(
            f"the lens model is '{model}', and Stenope reads plumb_bob, rational_polynomial "
            "and equidistant"
        )
    return make_camera(values["intrinsics"], pose, values.get("distortion"), fisheye, size_px)

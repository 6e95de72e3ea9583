"""OpenCV's FileStorage documents, in YAML, XML or JSON."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2

from stenope.formats.files import write_text
from stenope.model.camera import Camera
from stenope.model.errors import InputError


def parse_storage(text: str, path: Path) -> dict[str, Any]:
    """Return a FileStorage document as dicts, lists, numbers and text."""
    text = text.strip()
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

"""Camera files: our own, Middlebury, COLMAP, OpenCV, ROS and Kalibr.

Every reader returns cameras in OpenCV's conventions, under the stems of their images.
"""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from stenope.formats.cameras import colmap, kalibr, middlebury, native, opencv
from stenope.formats.cameras.colmap import export_colmap_text
from stenope.formats.cameras.native import write_cameras
from stenope.formats.cameras.opencv import export_opencv_yaml
from stenope.formats.files import read_text
from stenope.formats.yaml_files import YamlFile, read_yaml
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.names import composed

__all__ = [
    "camera_files",
    "export_colmap_text",
    "export_opencv_yaml",
    "read_camera_extra",
    "read_cameras",
    "write_cameras",
]

_YAML_SUFFIXES = (".yaml", ".yml", ".json")
_FILE_STORAGE = re.compile(r"opencv-(nd-)?matrix|%YAML:")
_PLACEHOLDER = re.compile(r"(cam)?\d{1,2}|l|r", re.IGNORECASE)

logger = logging.getLogger(__name__)


def read_cameras(path: Path | str, views: Sequence[str] = ()) -> dict[str, Camera]:
    """Read a camera file of any known format, or a folder that holds a COLMAP model.

    Kalibr and OpenCV's stereo files only number their cameras. Where there is one for each of the
    ``views`` and no name matches, the cameras take the views' names in order.
    """
    spelt = {composed(view): view for view in views}
    cameras = _read_any(Path(path), views)
    return {spelt.get(composed(name), name): camera for name, camera in cameras.items()}


def _read_any(path: Path, views: Sequence[str]) -> dict[str, Camera]:
    if not path.exists():
        raise InputError(f"{path}: there is no such camera file. Check the path.")
    if model := colmap.find_model(path):
        return colmap.read_model(*model)
    if path.is_dir():
        raise InputError(
            f"{path} holds no COLMAP model (cameras and images, .txt or .bin). "
            "Give the model's folder, or a camera file."
        )
    suffix = path.suffix.lower()
    if suffix == ".bin" or (suffix == ".txt" and colmap.has_heading(path)):
        raise InputError(
            f"{path} is not a whole COLMAP model. Put cameras{suffix} and images{suffix} in one "
            "folder, under those names, and give the folder."
        )
    if suffix == ".txt":
        return middlebury.read_parameters(path)
    if suffix not in (*_YAML_SUFFIXES, ".xml"):
        raise InputError(
            f"{path} is no camera file that Stenope knows. Give cameras.yaml, a Middlebury "
            "*_par.txt, a COLMAP model, OpenCV YAML or XML, or a Kalibr camchain."
        )
    file = _read_plain_yaml(path)
    if file is None:
        cameras = opencv.find_cameras(path, opencv.read_storage(path))
    elif native.holds_cameras(file):
        return native.read_list(file)
    elif kalibr.holds_camchain(file):
        cameras = kalibr.read_camchain(file)
    else:
        cameras = opencv.find_cameras(path, file.data)
    return _named_in_order(path, cameras, views)


def read_camera_extra(path: Path) -> YamlFile | None:
    """Return our own camera file whole, for the keys beside ``cameras``; None for any other."""
    file = _read_plain_yaml(path)
    return file if file and native.holds_cameras(file) else None


def camera_files(path: Path) -> tuple[Path, ...]:
    """Return the files that ``read_cameras`` reads for ``path``."""
    return colmap.find_model(path) or (path,)


def _read_plain_yaml(path: Path) -> YamlFile | None:
    if path.suffix.lower() not in _YAML_SUFFIXES or path.is_dir():
        return None
    text = read_text(path)
    return None if _FILE_STORAGE.search(text) else read_yaml(path)


def _named_in_order(
    path: Path, cameras: dict[str, Camera], views: Sequence[str]
) -> dict[str, Camera]:
    numbered = all(_PLACEHOLDER.fullmatch(name) for name in cameras)
    if not numbered or len(cameras) != len(views) or not set(cameras).isdisjoint(views):
        return cameras
    pairs = ", ".join(f"{name} is {view}" for name, view in zip(cameras, views, strict=True))
    logger.warning("%s names no views, so its cameras are taken in order: %s.", path, pairs)
    return dict(zip(views, cameras.values(), strict=True))

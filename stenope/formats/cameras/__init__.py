"""Camera files: our own, and those of the calibration tools and data sets that labs use.

Every reader returns cameras in OpenCV's conventions, under the stems of their images.
"""

from collections.abc import Sequence
from pathlib import Path

from stenope.formats.cameras import (
    anipose,
    colmap,
    folders,
    kalibr,
    kitti,
    middlebury,
    native,
    nerf,
    open3d,
    opencv,
)
from stenope.formats.cameras._documents import SUFFIXES, Document, read_document
from stenope.formats.cameras._names import match_numbered
from stenope.formats.cameras.colmap import export_colmap_text
from stenope.formats.cameras.file_storage import export_opencv_yaml
from stenope.formats.cameras.native import write_cameras
from stenope.formats.files import read_text
from stenope.formats.yaml_files import YamlFile
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.names import composed

__all__ = [
    "camera_files",
    "export_colmap_text",
    "export_opencv_yaml",
    "has_arbitrary_scale",
    "read_camera_extra",
    "read_cameras",
    "write_cameras",
]


def read_cameras(
    path: Path | str, views: Sequence[str] = (), *, lenses_only: bool = False
) -> dict[str, Camera]:
    """Read a camera file of any known format, or a folder with the files of one rig.

    Args:
        views: the views' names. Cameras that the file only numbers take them, by number or in
            order.
        lenses_only: accept several cameras without poses. The poses returned then mean nothing.
    """
    spelt = {composed(view): view for view in views}
    cameras = _read_any(Path(path), views, lenses_only)
    return {spelt.get(composed(name), name): camera for name, camera in cameras.items()}


def read_camera_extra(path: Path) -> YamlFile | None:
    """Return our own camera file whole, for the keys beside ``cameras``; None for any other."""
    file = read_document(path).yaml if _is_document(path) else None
    return file if file and native.holds_cameras(file) else None


def has_arbitrary_scale(path: Path) -> bool:
    """Whether the format is one whose poses come from pictures alone: COLMAP, NeRF or LLFF."""
    if colmap.find_model(path) or path.suffix.lower() == ".npy":
        return True
    return _is_document(path) and nerf.holds_frames(read_document(path))


def camera_files(path: Path) -> tuple[Path, ...]:
    """Return the files that ``read_cameras`` reads for ``path``."""
    if model := colmap.find_model(path):
        return model
    return tuple(one.path for one in folders.find_documents(path)) if path.is_dir() else (path,)


def _is_document(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def _read_any(path: Path, views: Sequence[str], lenses_only: bool) -> dict[str, Camera]:
    if not path.exists():
        raise InputError(f"{path}: there is no such camera file. Check the path.")
    if model := colmap.find_model(path):
        return colmap.read_model(*model)
    if path.is_dir():
        return match_numbered(path, folders.read_folder(path, views, lenses_only), views)
    suffix = path.suffix.lower()
    if suffix == ".bin" or (suffix == ".txt" and colmap.has_heading(path)):
        raise InputError(
            f"{path} is not a whole COLMAP model. Put cameras{suffix} and images{suffix} in one "
            "folder, under those names, and give the folder."
        )
    if suffix == ".txt":
        return _read_text(path, views)
    if suffix == ".npy":
        return nerf.read_poses_bounds(path, views)
    if suffix not in SUFFIXES:
        raise InputError(
            f"{path} is no camera file that Stenope knows. Give a file that ends in "
            f"{', '.join(SUFFIXES)}, .txt or .npy, or the folder of a COLMAP model."
        )
    document = read_document(path)
    if document.yaml and native.holds_cameras(document.yaml):
        return native.read_list(document.yaml, lenses_only)
    if nerf.holds_frames(document):
        return nerf.read_frames(document)
    return match_numbered(path, _read_rig(document, lenses_only), views)


def _read_text(path: Path, views: Sequence[str]) -> dict[str, Camera]:
    text = read_text(path)
    if kitti.holds_projections(text):
        return match_numbered(path, kitti.read_projections(path), views)
    if middlebury.holds_stereo_pair(text):
        return match_numbered(path, middlebury.read_stereo_pair(path), views)
    return middlebury.read_parameters(path)


def _read_rig(document: Document, lenses_only: bool) -> dict[str, Camera]:
    if kalibr.holds_camchain(document):
        return kalibr.read_camchain(document, lenses_only)
    if kalibr.holds_sensor(document):
        return kalibr.read_sensors([document])
    if anipose.holds_tables(document):
        return anipose.read_tables(document, lenses_only)
    if open3d.holds_cameras(document):
        return open3d.read_cameras(document)
    return opencv.find_cameras(document.path, document.data, lenses_only)

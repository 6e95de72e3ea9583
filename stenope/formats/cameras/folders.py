"""Rigs whose cameras are spread over several files: OpenCV's and ROS's stereo pairs, and EuRoC."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stenope.formats.cameras import kalibr, native, opencv
from stenope.formats.cameras._documents import SUFFIXES, Document, read_document
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.names import natural_key


def find_documents(folder: Path) -> list[Document]:
    """Return the files of a folder that describe its cameras."""
    sensors = [
        path
        for pattern in (kalibr.SENSOR_FILE, f"*/{kalibr.SENSOR_FILE}")
        for root in (folder, folder / "mav0")
        for path in root.glob(pattern)
    ]
    paths = sensors or [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES]
    documents = (
        read_document(path)
        for path in sorted(set(paths), key=lambda path: natural_key(str(path)))
        if path.is_file() and not path.name.startswith(".")
    )
    return [
        one
        for one in documents
        if kalibr.holds_sensor(one)
        or opencv.holds_cameras(one.data)
        or opencv.holds_stereo_pose(one.data)
    ]


def read_folder(folder: Path, views: Sequence[str], lenses_only: bool) -> dict[str, Camera]:
    """Return the cameras of a folder's files, as if they stood in one."""
    documents = find_documents(folder)
    if sensors := [one for one in documents if kalibr.holds_sensor(one)]:
        return kalibr.read_sensors(sensors)
    lenses = [one for one in documents if opencv.holds_cameras(one.data)]
    poses = [one for one in documents if one not in lenses]
    whole = any(one.yaml and native.holds_cameras(one.yaml) for one in lenses)
    if (
        not lenses
        or whole
        or len(poses) > 1
        or len({one.path.stem for one in lenses}) < len(lenses)
    ):
        raise InputError(
            f"{folder} holds no COLMAP model (cameras and images, .txt or .bin), no EuRoC sensors, "
            "and no single set of OpenCV or ROS files. Give the camera file itself, or a folder "
            "with the files of one rig."
        )
    pose = poses[0].data if poses else {}
    if len(lenses) == 1:
        return opencv.find_cameras(lenses[0].path, pose | lenses[0].data, lenses_only)
    return opencv.find_cameras(folder, pose | _by_file(lenses, views), lenses_only)


def _by_file(documents: Sequence[Document], views: Sequence[str]) -> dict[str, Any]:
    """Key the files by stem. The names inside count only if the views bear them, not the stems."""
    stated = {str(one.data.get("camera_name")).rpartition("/")[2] for one in documents}
    stems = {one.path.stem for one in documents}
    keep_names = len(stated) == len(documents) and len(stated & {*views}) > len(stems & {*views})
    return {
        one.path.stem: {
            key: value for key, value in one.data.items() if keep_names or key != "camera_name"
        }
        for one in documents
    }

"""The TOML of Anipose and Caliscope: a table for each camera, at the top or under ``cameras``."""

import logging
from typing import Any

import numpy as np

from stenope.formats.cameras._documents import Document
from stenope.formats.cameras._names import by_view
from stenope.formats.cameras._unread import check_unread
from stenope.formats.cameras._values import check_all_placed, flag, located, make_camera, rigid
from stenope.model.camera import Camera

_KEYS = ("name", "size", "matrix", "distortions", "fisheye", "rotation", "translation")

logger = logging.getLogger(__name__)


def holds_tables(document: Document) -> bool:
    """Whether the file is laid out as Anipose's or Caliscope's."""
    return document.path.suffix.lower() == ".toml" and bool(_tables(document))


def read_tables(document: Document, lenses_only: bool) -> dict[str, Camera]:
    """Return the cameras under their names, or else their tables' keys.

    Rotation and translation take the world to the camera. A lens is a fisheye only where the table
    says so. Caliscope's ``rotation_count`` turns the picture on its screen alone.
    """
    cameras, has_pose = [], {}
    for key, table in _tables(document).items():
        # Caliscope writes what it has not calibrated as "null".
        table = {name: value for name, value in table.items() if value != "null"}
        name = str(table.get("name", key))
        with located(f"{document.path}, camera {name}"):
            if flag(table.get("ignore"), "ignore"):
                logger.info("%s marks camera %s as ignored.", document.path, name)
                continue
            has_pose[name] = "rotation" in table or "translation" in table
            cameras.append((name, _camera(table, has_pose[name], lenses_only)))
    with located(str(document.path)):
        if not lenses_only:
            check_all_placed(has_pose, first_at_origin=False)
        return by_view(cameras)


def _tables(document: Document) -> dict[str, dict[str, Any]]:
    tables = document.data.get("cameras", document.data)
    pairs = enumerate(tables) if isinstance(tables, list) else ()
    return {
        str(key): table
        for key, table in (tables.items() if isinstance(tables, dict) else pairs)
        if isinstance(table, dict) and not {"matrix", "distortions"}.isdisjoint(table)
    }


def _camera(table: dict[str, Any], has_pose: bool, lenses_only: bool) -> Camera:
    check_unread(
        {key: value for key, value in table.items() if key not in _KEYS},
        size=None if "size" in table else "size",
        lens=None if "distortions" in table else "distortions",
        pose=None if has_pose or lenses_only else "rotation and translation",
    )
    pose = rigid(table.get("rotation"), table.get("translation")) if has_pose else np.eye(4)
    fisheye = flag(table.get("fisheye"), "fisheye")
    return make_camera(
        table.get("matrix"), pose, table.get("distortions"), fisheye, table.get("size")
    )

"""Middlebury's multi-view ``*_par.txt``, and the ``calib.txt`` of its stereo pairs."""

import re
from pathlib import Path

from stenope.formats.cameras._names import by_view
from stenope.formats.cameras._values import located, make_camera, numbers, rigid
from stenope.formats.files import read_text
from stenope.model.camera import Camera

_NUMBERS = 21
_ENDS_IN_A_NUMBER = re.compile(r" [-+.0-9eE]+$")
_SETTING = re.compile(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)$")


def holds_stereo_pair(text: str) -> bool:
    """Whether the text is laid out as a stereo pair's ``calib.txt``."""
    return "cam0" in dict(_SETTING.findall(text))


def read_stereo_pair(path: Path) -> dict[str, Camera]:
    """Return ``im0`` and ``im1``, in metres; the file's baseline is in millimetres."""
    values = {
        key: re.sub(r"[\[\];]", " ", value).split()
        for key, value in _SETTING.findall(read_text(path))
    }
    with located(str(path)):
        (baseline_mm,) = numbers(values.get("baseline"), "baseline", (1,))
        size_px = [numbers(values.get(side), side, (1,)) for side in ("width", "height")]
        return {
            f"im{index}": make_camera(
                numbers(values.get(f"cam{index}"), f"cam{index}", (9,)),
                rigid([0, 0, 0], [-index * baseline_mm / 1000, 0, 0]),
                size_px=size_px,
            )
            for index in (0, 1)
        }


def read_parameters(path: Path) -> dict[str, Camera]:
    """Return the cameras by stem: a count, then name, K, R and t on one line for each image.

    The count is optional, since people delete lines.
    """
    cameras: list[tuple[str, Camera]] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.split()
        if not fields or fields[0].startswith("#") or (line.strip().isdigit() and not cameras):
            continue
        with located(f"{path}, line {number}"):
            name, values = " ".join(fields[:-_NUMBERS]), fields[-_NUMBERS:]
            if not name or _ENDS_IN_A_NUMBER.search(name):
                raise ValueError(
                    f"a Middlebury camera is a name and {_NUMBERS} numbers (K, R, t) with spaces "
                    f"between them, and this line has {len(fields)} fields"
                )
            matrices = numbers(values, f"the camera of {name}")
            cameras.append((name, make_camera(matrices[:9], rigid(matrices[9:18], matrices[18:]))))
    with located(str(path)):
        return by_view(cameras)

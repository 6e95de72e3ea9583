"""Middlebury's ``*_par.txt``: a count, then name, K, R and t on one line for each image."""

import re
from pathlib import Path

from stenope.formats.cameras._values import by_view, located, make_camera, numbers, rigid
from stenope.formats.files import read_text
from stenope.model.camera import Camera

_NUMBERS = 21
_ENDS_IN_A_NUMBER = re.compile(r" [-+.0-9eE]+$")


def read_parameters(path: Path) -> dict[str, Camera]:
    """Return the cameras by stem. The count is optional, since people delete lines."""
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

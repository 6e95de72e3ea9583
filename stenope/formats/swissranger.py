"""The text files that a SwissRanger's own software saves: titled blocks of numbers."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from stenope.formats.depth_rays import fitted_rays
from stenope.model.errors import InputError

SUFFIXES = (".dat", ".dat.gz")
_MOST_CHARACTERS = 50_000_000
_Z, _X, _Y, _AMPLITUDE = (
    "calibrated distance",
    "calibrated xvector",
    "calibrated yvector",
    "amplitude",
)
_REMEDY = "Save it again from the camera's software."


def read_swissranger(path: Path) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Return z in metres and the amplitude, each (row, column), and the (row, column, 3) rays.

    The block titled "Calibrated Distance" is z, not range. Rays are in OpenCV's axes, at z = 1.
    """
    blocks = {title: _numbers(path, title, lines) for title, lines in _blocks(path).items()}
    if _Z not in blocks:
        raise InputError(f"{path} has no block titled '% Calibrated Distance'. {_REMEDY}")
    z_m = blocks[_Z]
    for title, block in blocks.items():
        if block.shape != z_m.shape:
            raise InputError(
                f"{path}: the block '{title}' has the shape {block.shape}, and the distance has "
                f"{z_m.shape}. The file may be cut short. {_REMEDY}"
            )
    # The camera's x points left and its y up.
    rays = fitted_rays(-blocks[_X], -blocks[_Y], z_m) if {_X, _Y} <= set(blocks) else None
    return z_m, blocks.get(_AMPLITUDE), rays


def _blocks(path: Path) -> dict[str, list[tuple[int, str]]]:
    """Return the numbered lines of each block that is of use."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(_MOST_CHARACTERS + 1)
    except (gzip.BadGzipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is damaged, or is not UTF-8 text ({error}). {_REMEDY}") from error
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"{path} is far too long for one SwissRanger frame. {_REMEDY}")
    blocks: dict[str, list[tuple[int, str]]] = {}
    lines: list[tuple[int, str]] = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line.startswith("%"):
            lines += [(number, line)] if line else []
            continue
        title, lines = " ".join(line[1:].casefold().split()), []
        if title in blocks:
            raise InputError(f"{path}, line {number}: a second frame begins. Save one to a file.")
        if title in (_Z, _X, _Y, _AMPLITUDE):
            blocks[title] = lines
    return blocks


def _numbers(path: Path, title: str, lines: list[tuple[int, str]]) -> np.ndarray:
    rows: list[np.ndarray] = []
    for number, line in lines:
        try:
            rows.append(np.array(line.split(), np.float64))
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: {str(error)[:60]}. Numbers take a decimal point, with "
                f"tabs or spaces between them. {_REMEDY}"
            ) from error
        if len(rows[-1]) != len(rows[0]):
            raise InputError(
                f"{path}, line {number} has {len(rows[-1])} numbers, and line {lines[0][0]} has "
                f"{len(rows[0])}. {_REMEDY}"
            )
    if not rows:
        raise InputError(f"{path}: the block '{title}' is empty. {_REMEDY}")
    return np.array(rows)

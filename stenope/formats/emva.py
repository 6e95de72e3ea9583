"""EMVA 1288 descriptors: a text file that lists bright and dark frames by exposure."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from stenope.model.errors import InputError

_SERIES = re.compile(r"^[ \t]*b[ \t]+[0-9.].*\n(?:[ \t]*(?:#.*)?\n)*[ \t]*i[ \t]", re.MULTILINE)


@dataclass(frozen=True)
class EmvaSeries:
    """The frames under one ``b`` or ``d`` line: a pair, or a long series for the fixed pattern."""

    dark: bool
    exposure_us: float
    images: list[Path] = field(default_factory=list)


def find_descriptor(path: Path) -> Path | None:
    """Return the descriptor that ``path`` is, or the one that its folder holds."""
    if not path.is_dir():
        return path
    found = [
        text
        for text in sorted(path.iterdir())
        if text.suffix.lower() == ".txt" and text.is_file() and _SERIES.search(_text(text))
    ]
    if len(found) > 1:
        names = " and ".join(text.name for text in found)
        raise InputError(f"{path} holds the descriptors {names}. Give the path of one of them.")
    return found[0] if found else None


def read_descriptor(path: Path) -> list[EmvaSeries]:
    """Return the series in their order. Photon counts are not needed, and not read."""
    series: list[EmvaSeries] = []
    for number, line in enumerate(_text(path).splitlines(), 1):
        key, value, *_ = [*line.strip().split(maxsplit=1), "", ""]
        where = f"{path}, line {number}"
        if key in ("b", "d"):
            series.append(EmvaSeries(key == "d", _exposure_us(value, where)))
        elif key == "i" and series:
            image = path.parent / value.strip('"').replace("\\", "/")
            if not image.is_file():
                raise InputError(f"{where}: there is no image {image}. Mend the path.")
            series[-1].images.append(image)
        elif key not in ("", "v", "n", "l") and not key.startswith("#"):
            raise InputError(
                f"{where}: '{line.strip()[:40]}' has no place here in an EMVA 1288 descriptor, "
                "which lists 'i' lines under 'b' and 'd' lines. Mend it, or give a folder."
            )
    if not any(one.images for one in series):
        raise InputError(f"{path} lists no images. Give an EMVA 1288 descriptor or a folder.")
    return [one for one in series if one.images]


def _text(path: Path) -> str:
    # The comments of older sets are in a Windows code page, and need not be understood.
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _exposure_us(value: str, where: str) -> float:
    try:
        exposure_ns = float(value.split()[0].replace(",", "."))
    except (IndexError, ValueError):
        exposure_ns = math.nan
    if not 0 <= exposure_ns < math.inf:
        raise InputError(f"{where}: '{value}' is no exposure. Give it in nanoseconds.")
    return exposure_ns / 1000

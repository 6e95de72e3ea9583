"""Which of a folder's files are depth, and which amplitude goes with each."""

import re
from collections.abc import Sequence
from pathlib import Path

from stenope.formats import depth_stacks, swissranger
from stenope.formats.images import list_files
from stenope.model.errors import InputError

_DEPTH_WORDS = {"depth", "range", "distance", "dist"}
_AMPLITUDE_WORDS = {"amplitude", "amp", "ir", "intensity", "luminance"}
_OTHER_WORDS = {"confidence", "conf", "mask", "color", "colour", "rgb"}


def is_text(path: Path) -> bool:
    """Return whether a file is named as a SwissRanger's."""
    return path.name.lower().endswith(swissranger.SUFFIXES)


def stem(path: Path) -> str:
    """Return a file's name without its extension, also where it is compressed."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def _words(path: Path) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", stem(path).casefold())


def _listed(path: Path, wanted: set[str], unwanted: set[str]) -> list[Path]:
    """Return a folder's files with a wanted word in their name, or else those with no unwanted."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in list_files(path, (*depth_stacks.SUFFIXES, *swissranger.SUFFIXES))
        if (unwanted | _OTHER_WORDS).isdisjoint(set(_words(file)) - wanted)
    ]
    return [file for file in files if wanted.intersection(_words(file))] or files


def find_depth_files(
    path: Path, amplitude: Path | None
) -> tuple[list[Path], Sequence[Path | None]]:
    """Return the depth files, and each one's amplitude: the file that is named alike."""
    depths = _listed(path, _DEPTH_WORDS, _AMPLITUDE_WORDS)
    if not depths:
        raise InputError(
            f"{path} holds no depth: no .npy, TIFF, PNG or SwissRanger file. Check the path."
        )
    if amplitude:
        amplitudes = _listed(amplitude.absolute(), _AMPLITUDE_WORDS, _DEPTH_WORDS)
    else:
        beside = _listed(path, _AMPLITUDE_WORDS, set()) if path.is_dir() else []
        amplitudes = [file for file in beside if _AMPLITUDE_WORDS.intersection(_words(file))]
        if not amplitudes:
            return depths, [None] * len(depths)
    if len(depths) == len(amplitudes) == 1:
        return depths, amplitudes
    by_key = {_key(file): file for file in amplitudes}
    for file in depths:
        if _key(file) not in by_key:
            raise InputError(
                f"{amplitude or path} has no amplitude for {file.name}. Name each pair alike, "
                "as in 0007_depth.png and 0007_amplitude.png."
            )
    return depths, [by_key[_key(file)] for file in depths]


def _key(path: Path) -> tuple[str, ...]:
    return tuple(word for word in _words(path) if word not in _DEPTH_WORDS | _AMPLITUDE_WORDS)

"""A printed calibration board, as the user describes it."""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from stenope.model.errors import InputError

_UNITS_M = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
_SIDES = range(3, 51)
_USUAL_MARKER_SHARE = 0.75
_FORMS = (
    "Write chessboard:9x6:25mm (inner corners, then the square's side) or "
    "charuco:8x6:40mm:30mm (squares, the square's side, then the marker's)."
)


@dataclass(frozen=True)
class Board:
    """A chessboard or a ChArUco board.

    Attributes:
        corners: inner corners across and down.
        marker_m: a ChArUco marker's side. None where the user did not say.
        dictionary: OpenCV's name for the markers. None to find it from the pictures.
        legacy: whether the markers lie as before OpenCV 4.6, which differs for an even row count.
    """

    corners: tuple[int, int]
    square_m: float
    charuco: bool = False
    marker_m: float | None = None
    dictionary: str | None = None
    legacy: bool = False

    @classmethod
    def parse(cls, text: str) -> "Board":
        """Read ``chessboard:9x6:25mm`` or ``charuco:8x6:40mm[:30mm][:DICT_4X4_50][:legacy]``."""
        kind, size, square, *rest = [*(part.strip() for part in text.lower().split(":")), "", ""]
        sides = re.fullmatch(r"([0-9]{1,3}) ?[x×*] ?([0-9]{1,3})", size)
        charuco = kind == "charuco"
        if not (sides and square and (charuco or kind in ("chessboard", "checkerboard"))):
            raise InputError(f"'{text}' describes no board. {_FORMS}")
        across, down = map(int, sides.groups())
        if across not in _SIDES or down not in _SIDES:
            raise InputError(f"'{text}': a board's sides run from 3 to 50. {_FORMS}")
        square_m = _length_m(square, text)
        extras = [part for part in rest if part]
        if not charuco:
            if extras:
                raise InputError(f"'{text}': a chessboard has no '{extras[0]}'. {_FORMS}")
            return cls((across, down), square_m)
        marker_m = dictionary = None
        for part in extras:
            if re.match(r"dict_|[4-7]x[4-7]|apriltag|aruco", part):
                dictionary = _dictionary(part, text)
            elif part != "legacy" and (marker_m := _length_m(part, text)) >= square_m:
                raise InputError(f"'{text}': a marker must be smaller than its square. {_FORMS}")
        return cls((across - 1, down - 1), square_m, True, marker_m, dictionary, "legacy" in extras)

    def __str__(self) -> str:
        across, down = (side + self.charuco for side in self.corners)
        lengths = (f"{1000 * side:g}mm" for side in (self.square_m, self.marker_m) if side)
        parts = ["charuco" if self.charuco else "chessboard", f"{across}x{down}", *lengths]
        return ":".join(filter(None, [*parts, self.dictionary, "legacy" if self.legacy else None]))

    @property
    def marker_share(self) -> float:
        """A marker's side as a share of its square's: as stated, or else the usual one."""
        return self.marker_m / self.square_m if self.marker_m else _USUAL_MARKER_SHARE

    @property
    def points_m(self) -> np.ndarray:
        """(corner, 3) inner corners, row by row, about the board's middle."""
        down, across = np.indices(self.corners[::-1]).reshape(2, -1)
        points = np.column_stack([across, down, np.zeros(len(down))]) * self.square_m
        return points - points.mean(axis=0)

    @property
    def symmetries(self) -> list[np.ndarray]:
        """The (corner,) renumberings that a detector cannot tell apart, the identity first."""
        numbers = np.arange(np.prod(self.corners)).reshape(self.corners[::-1])
        square = self.corners[0] == self.corners[1]
        turns = (0,) if self.charuco else (0, 2, 1, 3) if square else (0, 2)
        return [np.rot90(numbers, turn).ravel() for turn in turns]


def _length_m(part: str, text: str) -> float:
    found = re.fullmatch(r"([0-9]*[.,]?[0-9]+) ?(mm|cm|m|in)", part)
    if not found or not float(found[1].replace(",", ".")):
        raise InputError(f"'{text}': '{part}' is no length with a unit, such as 25mm. {_FORMS}")
    return float(found[1].replace(",", ".")) * _UNITS_M[found[2]]


def _dictionary(part: str, text: str) -> str:
    name = "DICT_" + part.upper().removeprefix("DICT_")
    if not hasattr(cv2.aruco, name):
        raise InputError(
            f"'{text}': OpenCV has no dictionary {name}. Write one such as DICT_4X4_50, "
            "or leave it out to have it found."
        )
    return name

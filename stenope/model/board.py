"""A printed calibration board, as the user describes it."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from stenope.model.errors import InputError

Pattern = Literal["chessboard", "charuco", "circles", "acircles", "aprilgrid"]

_PATTERNS: dict[str, Pattern] = {
    "chessboard": "chessboard",
    "checkerboard": "chessboard",
    "charuco": "charuco",
    "circles": "circles",
    "acircles": "acircles",
    "aprilgrid": "aprilgrid",
}
_UNITS_M = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
_SIDES = range(3, 51)
_USUAL_MARKER_SHARE = 0.75
_APRILGRID_TAGS = 587
_NUMBER = r"[0-9]*[.,]?[0-9]+"
_FORMS = (
    "Write chessboard:9x6:25mm (inner corners, then the square's side), "
    "charuco:8x6:40mm:30mm (squares, the square's side, then the marker's), "
    "circles:7x5:20mm or, with every other row shifted, acircles:4x11:20mm (circles in a row, "
    "rows, then the distance between rows), or aprilgrid:6x6:88mm:0.3 (tags, the tag's side, then "
    "the gap as a share of it)."
)


@dataclass(frozen=True)
class Board:
    """A chessboard, a ChArUco board, a grid of circles or an AprilGrid.

    Attributes:
        corners: the points that are measured, across and down: inner corners, circles' centres, or
            tags' corners.
        square_m: the side of a square or a tag, or the distance between two rows of circles.
        marker_m: a ChArUco marker's side. None where the user did not say.
        dictionary: OpenCV's name for ChArUco markers. None to find it from the pictures.
        legacy: whether the markers lie as before OpenCV 4.6, which differs for an even row count.
        gap_share: the gap between an AprilGrid's tags, as a share of their side.
    """

    corners: tuple[int, int]
    square_m: float
    pattern: Pattern = "chessboard"
    marker_m: float | None = None
    dictionary: str | None = None
    legacy: bool = False
    gap_share: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "Board":
        """Read a description such as ``chessboard:9x6:25mm``. The manual lists the forms."""
        kind, size, square, *rest = [*(part.strip() for part in text.lower().split(":")), "", ""]
        sides = re.fullmatch(r"([0-9]{1,3}) ?[x×*] ?([0-9]{1,3})", size)
        if not (sides and square and (pattern := _PATTERNS.get(kind))):
            raise InputError(f"'{text}' describes no board. {_FORMS}")
        across, down = map(int, sides.groups())
        if across not in _SIDES or down not in _SIDES:
            raise InputError(f"'{text}': a board's sides run from 3 to 50. {_FORMS}")
        square_m = _length_m(square, text)
        extras = [part for part in rest if part]
        if pattern == "aprilgrid":
            if across * down > _APRILGRID_TAGS:
                raise InputError(f"'{text}': an AprilGrid has at most {_APRILGRID_TAGS} tags.")
            gap_share = _gap_share(extras, square_m, text)
            return cls((2 * across, 2 * down), square_m, pattern, gap_share=gap_share)
        if pattern != "charuco":
            if extras:
                raise InputError(f"'{text}': this board has no '{extras[0]}'. {_FORMS}")
            return cls((across, down), square_m, pattern)
        marker_m = dictionary = None
        for part in extras:
            if re.match(r"dict_|[4-7]x[4-7]|apriltag|aruco", part):
                dictionary = _dictionary(part, text)
            elif part != "legacy" and (marker_m := _length_m(part, text)) >= square_m:
                raise InputError(f"'{text}': a marker must be smaller than its square. {_FORMS}")
        legacy = "legacy" in extras
        return cls((across - 1, down - 1), square_m, pattern, marker_m, dictionary, legacy)

    def __str__(self) -> str:
        lengths = (f"{1000 * side:g}mm" for side in (self.square_m, self.marker_m) if side)
        parts = [self.pattern, "{}x{}".format(*self.size), *lengths, self.dictionary]
        parts += ["legacy" * self.legacy, f"{self.gap_share:g}" if self.gap_share else None]
        return ":".join(filter(None, parts))

    @property
    def size(self) -> tuple[int, int]:
        """Across and down, as the description counts: inner corners, squares, circles or tags."""
        across, down = self.corners
        if self.pattern == "aprilgrid":
            return across // 2, down // 2
        return (across + 1, down + 1) if self.pattern == "charuco" else (across, down)

    @property
    def marker_share(self) -> float:
        """A marker's side as a share of its square's: as stated, or else the usual one."""
        return self.marker_m / self.square_m if self.marker_m else _USUAL_MARKER_SHARE

    @cached_property
    def points_m(self) -> np.ndarray:
        """(corner, 3) the measured points, row by row, about the board's middle."""
        down, across = np.indices(self.corners[::-1]).reshape(2, -1)
        places = np.column_stack([across, down, np.zeros(len(down))])
        if self.pattern == "acircles":
            places[:, 0] = 2 * across + down % 2
        elif self.pattern == "aprilgrid":
            places = places // 2 * (1 + self.gap_share) + places % 2
        return (places - (places.min(axis=0) + places.max(axis=0)) / 2) * self.square_m

    @property
    def symmetries(self) -> list[np.ndarray]:
        """The (corner,) renumberings that a detector cannot tell apart, the identity first."""
        numbers = np.arange(np.prod(self.corners)).reshape(self.corners[::-1])
        turns: tuple[int, ...] = (0,)
        if self.pattern in ("chessboard", "circles"):
            turns = (0, 2, 1, 3) if self.corners[0] == self.corners[1] else (0, 2)
        elif self.pattern == "acircles" and self.corners[1] % 2 == 0:
            turns = (0, 2)
        return [np.rot90(numbers, turn).ravel() for turn in turns]

    @property
    def shows_way_up(self) -> bool:
        """Whether one picture tells which way up the board is.

        A chessboard's colours do if it has an odd and an even side.
        """
        by_colours = self.pattern == "chessboard" and sum(self.corners) % 2 == 1
        return by_colours or len(self.symmetries) == 1


def _length_m(part: str, text: str) -> float:
    found = re.fullmatch(f"({_NUMBER}) ?(mm|cm|m|in)", part)
    if not found or not float(found[1].replace(",", ".")):
        raise InputError(f"'{text}': '{part}' is no length with a unit, such as 25mm. {_FORMS}")
    return float(found[1].replace(",", ".")) * _UNITS_M[found[2]]


def _gap_share(extras: list[str], side_m: float, text: str) -> float:
    """Kalibr states the gap as a share of the tag's side, and printers state it as a length."""
    if len(extras) == 1:
        bare = re.fullmatch(_NUMBER, extras[0])
        share = float(bare[0].replace(",", ".")) if bare else _length_m(extras[0], text) / side_m
        if 0.1 <= share <= 1:
            return share
    raise InputError(
        f"'{text}': end an AprilGrid with the gap between its tags, as a length or as a share of "
        f"their side from 0.1 to 1. {_FORMS}"
    )


def _dictionary(part: str, text: str) -> str:
    name = "DICT_" + part.upper().removeprefix("DICT_")
    if not hasattr(cv2.aruco, name):
        raise InputError(
            f"'{text}': OpenCV has no dictionary {name}. Write one such as DICT_4X4_50, "
            "or leave it out to have it found."
        )
    return name

"""Where each view stands in a row or grid, as its name says."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from stenope.model.errors import InputError

Position = tuple[int, int]

_HCI = re.compile(r"input_Cam(\d+)", re.IGNORECASE)
_HCI_SIDE = 9
_COORDINATE = r"_[-+]?\d+\.\d+"
_STANFORD_COORDINATES = re.compile(rf"({_COORDINATE}){{2}}_?$")
# A minus is a sign only where it cannot be a separator.
_INDEX = re.compile(r"(?:(?<![^_ ])-)?[0-9]+")
_COLUMN_FIRST = re.compile(r"(^|[^a-z])(x|c|col|column)_?#.*(y|r|row)_?#", re.IGNORECASE)
_CLOCK = re.compile(r"\d\d([-_:.])[0-5]\d\1[0-5]\d")
# Beyond these gaps, numbers are serials or times and not places.
_WIDEST_GRID_STEPS = 32
_SPARSEST_SEQUENCE = 2


def parse_grid(text: str) -> tuple[int, int]:
    """Return the rows and columns of ``5x5``."""
    match = re.fullmatch(r"\s*0*([1-9]\d*)\s*[xX×*]\s*0*([1-9]\d*)\s*", text)
    if not match:
        raise InputError(f"`grid` is '{text}'. Give rows and columns, such as 5x5 or 1x9.")
    return int(match[1]), int(match[2])


def name_pattern(name: str) -> str:
    """Return a name without its numbers: what the views of one set have in common."""
    return _INDEX.sub("#", _STANFORD_COORDINATES.sub("", name)).casefold()


def common_pattern(names: Sequence[str]) -> str | None:
    """Return the pattern that most of the names follow, if there is one."""
    pattern, count = Counter(map(name_pattern, names)).most_common(1)[0]
    return pattern if count > max(len(names) / 2, 1) else None


def grid_positions(names: Sequence[str], grid: tuple[int, int] | None = None) -> list[Position]:
    """Return each view's (row, column), in steps from the first.

    Args:
        names: in natural order.
        grid: rows and columns, which the names fill row by row unless they spell that very shape.
    """
    if grid is not None and math.prod(grid) != len(names):
        raise InputError(
            f"`grid` {grid[0]}x{grid[1]} has {math.prod(grid)} places, but there are {len(names)} "
            f"views ({names[0]} to {names[-1]}). Mend the grid, or the folder."
        )
    pattern = common_pattern(names)
    strays = [name for name in names if name_pattern(name) != pattern]
    spelled = _spelled_positions([name for name in names if name not in strays]) if pattern else []
    if grid is not None and (strays or grid_shape(spelled) != grid):
        return [divmod(index, grid[1]) for index in range(len(names))]
    if strays and spelled and min(grid_shape(spelled)) > 1:
        raise InputError(
            f"'{strays[0]}' has no place in the grid that the other names spell. "
            "Rename it, move it out of the folder, or pass `grid`."
        )
    return [(0, column) for column in range(len(names))] if strays else spelled


def grid_shape(positions: Sequence[Position]) -> tuple[int, int]:
    """Return how many rows and columns hold a view."""
    return len({row for row, _ in positions}), len({column for _, column in positions})


def spell_a_grid(names: Sequence[str]) -> bool:
    """Return whether most of the names are those of views in several rows and columns."""
    pattern = common_pattern(names)
    alike = [name for name in names if name_pattern(name) == pattern]
    rows, columns = grid_shape(_spelled_positions(alike) if alike else [])
    # A clock's minutes and seconds make a grid too, but hardly ever a full one.
    is_clock = len(alike) < rows * columns and _CLOCK.search(alike[0])
    return min(rows, columns) > 1 and not is_clock


def _spelled_positions(names: Sequence[str]) -> list[Position]:
    """Return the positions of names that share one pattern."""
    if all(hci := [_HCI.fullmatch(name) for name in names]):
        numbers = [int(match[1]) for match in hci if match]
        rows, columns = [n // _HCI_SIDE for n in numbers], [n % _HCI_SIDE for n in numbers]
        return _in_steps(rows, columns, _WIDEST_GRID_STEPS)
    indices = (_INDEX.findall(_STANFORD_COORDINATES.sub("", name)) for name in names)
    fields = [[int(text) for text in field] for field in zip(*indices, strict=True)]
    varying = [field for field in fields if len(set(field)) > 1]
    for first, second in combinations(varying, 2):
        if _is_grid(first, second, only_choice=len(varying) == 2):
            column_first = _COLUMN_FIRST.search(name_pattern(names[0]))
            rows, columns = (second, first) if column_first else (first, second)
            return _in_steps(rows, columns, max(_WIDEST_GRID_STEPS, len(names)))
    counters = [field for field in varying if len(set(field)) == len(names)]
    counter = min(counters, key=lambda field: max(field) - min(field), default=range(len(names)))
    return _in_steps([0] * len(names), counter, _SPARSEST_SEQUENCE * len(names))


def _is_grid(rows: Sequence[int], columns: Sequence[int], only_choice: bool) -> bool:
    places = list(zip(rows, columns, strict=True))
    height, width = grid_shape(places)
    if len(set(places)) < len(places) or len(places) in (height, width):
        return False
    # Among many numbers, the minutes and seconds of a time could pass for a sparse grid.
    return only_choice or len(places) >= 0.75 * height * width


def _in_steps(rows: Sequence[int], columns: Sequence[int], widest: int) -> list[Position]:
    return list(zip(_steps(rows, widest), _steps(columns, widest), strict=True))


def _steps(indices: Sequence[int], widest: int) -> list[int]:
    """Count from 0 in the indices' own stride, keeping gaps; or by rank, if the gaps are huge."""
    first = min(indices)
    stride = math.gcd(*(index - first for index in indices)) or 1
    if (max(indices) - first) // stride <= widest:
        return [(index - first) // stride for index in indices]
    ranks = {index: rank for rank, index in enumerate(sorted(set(indices)))}
    return [ranks[index] for index in indices]

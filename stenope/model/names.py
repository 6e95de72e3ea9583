"""How the names of views and files are compared and ordered."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any


def composed(name: str) -> str:
    """Return the spelling by which names are compared: macOS may write é as e and an accent."""
    return unicodedata.normalize("NFC", name)


def spelt_as_in(names: Iterable[str], name: str) -> str:
    """Return ``name`` as ``names`` spell it, or as it is if they lack it."""
    wanted = composed(name)
    return next((known for known in names if composed(known) == wanted), name)


def natural_key(name: str) -> tuple[list[Any], str]:
    """Sort key under which ``view2`` comes before ``view10``."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

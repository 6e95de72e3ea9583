"""Names that read alike are alike: macOS may spell the é in a file's name as e and an accent."""

import unicodedata
from collections.abc import Iterable


def composed(name: str) -> str:
    """Return the spelling by which names are compared."""
    return unicodedata.normalize("NFC", name)


def spelt_as_in(names: Iterable[str], name: str) -> str:
    """Return ``name`` as ``names`` spell it, or as it is if they lack it."""
    wanted = composed(name)
    return next((known for known in names if composed(known) == wanted), name)

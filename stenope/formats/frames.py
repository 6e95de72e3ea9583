"""One picture of a recording: a whole file, or a part of a stack or video."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stenope.formats.camera_raw import RAW_SUFFIXES
from stenope.formats.files import file_checksum
from stenope.formats.images import (
    ImageHeader,
    Window,
    checked_shape,
    read_header,
    read_image,
    reading,
)
from stenope.formats.session import recorded_damage
from stenope.model.errors import InputError


@dataclass(frozen=True, slots=True)
class StoredFrame:
    """A picture in a file of its own. Subclasses stand for the pictures in other kinds of file.

    Attributes:
        path: absolute.
        checksum: the one that a session recorded for the file.
    """

    path: Path
    checksum: str | None = None

    def __str__(self) -> str:
        return str(self.path)

    @property
    def has_header(self) -> bool:
        """Whether ``header`` and ``checked_shape`` are much quicker than reading the picture."""
        return self.path.suffix.lower() not in RAW_SUFFIXES

    def header(self) -> ImageHeader:
        """Return what the file says of the picture."""
        with self._reading():
            return read_header(self.path)

    def checked_shape(self) -> tuple[int, int, int]:
        """Return (row, column, channel), having made sure that the file is not cut short."""
        with self._reading():
            return checked_shape(self.path)

    def read(self, window: Window | None = None, verify: bool = True) -> np.ndarray:
        """Return (row, column, channel) counts. Verifying reads the whole file."""
        if verify and self.checksum:
            with self._reading(), reading(self.path):
                checksum = file_checksum(self.path)
            if checksum != self.checksum:
                cause = "has changed since it was recorded"
                raise recorded_damage(self.path, cause) or InputError(f"{self.path} {cause}.")
        with self._reading():
            return read_image(self.path, window)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Give a recorded frame's fault the remedy of its session, whose files must not move."""
        try:
            yield
        except InputError as error:
            cause = "is truncated or damaged" if self.path.exists() else "is gone"
            if damage := recorded_damage(self.path, cause):
                raise damage from error
            raise


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedFrame(StoredFrame):
    """A picture whose header was read, and whose file was checked, when it was listed."""

    stated: ImageHeader

    def header(self) -> ImageHeader:
        return self.stated

    def checked_shape(self) -> tuple[int, int, int]:
        return self.stated.shape

    def read(self, window: Window | None = None, verify: bool = True) -> np.ndarray:
        image = self._samples()[window or ...]
        return np.array(image, image.dtype.newbyteorder("="), order="C")

    def _samples(self) -> np.ndarray:
        """Return the (row, column, channel) samples, which may be mapped or shared."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Page:
    """A frame, and where its file places it. A name is empty where the file has no such axis.

    Attributes:
        layer: the channel or focal plane. Layers show different things, and so are no views.
    """

    frame: StoredFrame
    view: str = ""
    instant: str = ""
    layer: str = ""


def instant_name(number: int) -> str:
    """Return the name of an instant that is known by its number."""
    return f"{number:06d}"

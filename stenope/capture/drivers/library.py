"""A vendor's library, which the cameras of a rig share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable

from stenope.capture.devices import FoundCamera
from stenope.model.errors import DeviceError

_log = logging.getLogger(__name__)


def quietly(step: Callable[[], object]) -> None:
    """Run one step of a teardown, which must go on even if the device is gone."""
    try:
        step()
    except Exception as error:
        # Only its text: the error's traceback holds the very handles that are being let go.
        _log.debug("Teardown went on after: %s", str(error))


class Library(ABC):
    """A vendor's library, loaded for the first camera of a rig and unloaded after the last."""

    errors: tuple[type[Exception], ...] = ()
    """What it raises, once it is loaded."""

    def __init__(self) -> None:
        self._users: set[object] = set()
        self.obstacles: list[str] = []
        """Why ``found`` may lack some cameras, each as a whole message."""

    def join(self, user: object) -> None:
        """Load the library unless it is loaded; ``user`` must ``leave``, even if this raises."""
        self._users.add(user)
        self._load()

    def leave(self, user: object) -> None:
        """Unload the library if ``user`` was the last."""
        self._users.discard(user)
        if not self._users:
            self._unload()

    def discover(self) -> list[FoundCamera]:
        """Return the cameras that are connected."""
        try:
            self.join(self)
            if self.obstacles and not self.found():
                raise DeviceError(" ".join(self.obstacles))
            return self.found()
        except self.errors as error:
            raise DeviceError(f"Cameras could not be listed ({error}).") from None
        finally:
            self.leave(self)

    @abstractmethod
    def found(self) -> list[FoundCamera]:
        """Return the cameras that were there when the library was loaded."""

    @abstractmethod
    def _load(self) -> None: ...

    @abstractmethod
    def _unload(self) -> None: ...

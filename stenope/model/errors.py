"""Faults that a user can mend. Each message names the file or device, the cause and the remedy.

A message, like a warning, names a setting as Python does, in backticks: "Choose some with `views`."
The command line and the console put that into their own terms.
"""

MALFORMED = (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError)
"""What is raised by reading stored data that has the wrong keys, types or values."""


class StenopeError(Exception):
    """Base of every expected fault: front ends show the message, never a traceback."""


class InputError(StenopeError):
    """A file, array or option that cannot be used as it is."""


class SettingError(InputError):
    """Input that needs a setting, or another value of it. Each front end names its own way to it.

    Attributes:
        setting: its name in Python.
    """

    def __init__(self, message: str, setting: str) -> None:
        super().__init__(message, setting)
        self.message, self.setting = message, setting

    def __str__(self) -> str:
        return f"{self.message} The option is `{self.setting}`."


class DeviceError(StenopeError):
    """A camera or rail that is missing, refuses a setting or stops answering."""


class CalibrationMismatchError(StenopeError):
    """A calibration made for other settings, or one that the pictures contradict."""


class MissingExtraError(StenopeError):
    """An optional library that is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(purpose, extra)

    def __str__(self) -> str:
        purpose, extra = self.args
        return (
            f"{purpose} needs the '{extra}' extra. "
            f'In Stenope\'s source folder, run: pip install ".[{extra}]"'
        )


class CancelledError(StenopeError):
    """Raised by a progress callback to stop the job that reports to it."""


def describe_os_error(error: OSError) -> str:
    """Return the message for a file that cannot be read or written."""
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}. Mend that and try again."

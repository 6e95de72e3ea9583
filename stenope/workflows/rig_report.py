"""The file that a lab sends to have a driver mended from afar. It names no person."""

import getpass
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from stenope._version import __version__
from stenope.capture.registry import CAMERAS, RAILS
from stenope.capture.rig_check import Examination
from stenope.capture.rig_config import RigConfig
from stenope.formats.files import plain

_LIBRARIES = (
    *("numpy", "spinnaker-python", "harvesters", "genicam"),
    *("pygobject", "zaber-motion", "pyserial"),
)
_VENDORS_FILES = re.compile(r"(?i)aravis|spinnaker|\.cti")
_FOLDERS = re.compile(
    r"""(?<![\w.:/\\>-])(?:[A-Za-z]:[/\\]|\\\\|/(?!dev/|sys/))(?:[^/\\\s"']*[/\\])+"""
)
_ACCOUNT = re.compile(r"[\w.+-]+@[\w.-]+")


def rig_report(
    config: RigConfig, summary: dict[str, Any], found: Examination, folders: Iterable[Path]
) -> dict[str, Any]:
    """Return the report as plain values. ``folders`` are the user's, whose names are left out."""
    cameras = [one | {"nodes": found.cameras.get(one["name"], {})} for one in summary["cameras"]]
    rig = config.model_dump(exclude={"name", "calibrations"}, exclude_none=True)
    report = {
        "versions": _versions(config),
        "loaded_libraries": _loaded_libraries(),
        "rig": rig,
        **summary,
        "cameras": cameras,
        "rail": found.rail,
        "burst": {key: value for key, value in found.burst.items() if key != "cameras"},
        "timings_s": found.timings_s,
        "crash": found.crash,
    }
    return _anonymous(plain(report), _private_words([*folders, *_folders_in(rig)]))


def _versions(config: RigConfig) -> dict[str, str]:
    versions = {
        "stenope": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
    }
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    for group, section in ((CAMERAS, config), (RAILS, config.rail)):
        for entry in metadata.entry_points(group=group):
            if section and entry.name.lower() == section.driver and entry.dist:
                versions.setdefault(entry.dist.name, entry.dist.version)
    return versions


def _loaded_libraries() -> list[str]:
    """Aravis tells its version only by its file's name. macOS does not list these."""
    with suppress(AttributeError, psutil.Error):
        names = {Path(one.path).name for one in psutil.Process().memory_maps()}
        return sorted(filter(_VENDORS_FILES.search, names))
    return []


def _folders_in(rig: dict[str, Any]) -> list[Path]:
    """A file's own name is kept, since a producer's says whose it is."""
    values = [one for value in rig.values() for one in (value if type(value) is tuple else [value])]
    return [path if path.is_dir() else path.parent for path in values if isinstance(path, Path)]


def _private_words(folders: list[Path]) -> list[tuple[re.Pattern[str], str]]:
    """Return what to replace, and with what. Known folders go first, as they may hold spaces."""
    names = set()
    with suppress(KeyError, OSError, ImportError):  # An account may have no name.
        names.add(getpass.getuser())
    with suppress(RuntimeError):
        folders = [*folders, Path.home()]
        names.add(Path.home().name)
    paths = {str(form) for one in folders for form in (one.absolute(), one.resolve()) if form.name}
    return [
        *((re.compile(re.escape(path)), "<folder>") for path in sorted(paths, key=len)[::-1]),
        (re.compile(r"<folder>(?:[^/\\\s\"']*[/\\])+"), "<folder>/"),
        (_FOLDERS, "<folder>/"),
        (_ACCOUNT, "<account>"),
        *(
            (re.compile(rf"(?i)(?<![^\W_]){re.escape(name)}(?![^\W_])"), "<user>")
            for name in sorted(filter(None, names))
        ),
    ]


def _anonymous(value: Any, private: list[tuple[re.Pattern[str], str]]) -> Any:
    if isinstance(value, dict):
        return {key: _anonymous(item, private) for key, item in value.items()}
    if isinstance(value, list):
        return [_anonymous(item, private) for item in value]
    if isinstance(value, str):
        for pattern, stand_in in private:
            value = pattern.sub(stand_in, value)
    return value

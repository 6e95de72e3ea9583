"""The folder that a job writes to: it never harms the user's files, and has one writer."""

import hashlib
import json
import logging
import platform
import shutil
import sys
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stenope._version import __version__
from stenope.formats.files import PARTIAL_SUFFIX, plain, write_json
from stenope.formats.images import write_tiff
from stenope.formats.locks import exclusive
from stenope.model.errors import InputError

RECORD_NAME = "run.json"
RECORD_VERSION = 1

_DEEPEST_RESULT = 3
_LOCK_NAME = ".stenope-lock"
_WORK_NAME = ".stenope-unfinished"
_LIBRARIES = ("numpy", "numba", "cv2", "tifffile", "scipy", "pywt", "sklearn", "distributed")

logger = logging.getLogger(__name__)


class OutputFolder:
    """A locked output folder, which lists every file that the job puts in it.

    Nothing in the folder changes before the first file is asked for, so a job that fails on its
    input leaves an earlier result as it was.

    Attributes:
        root: the folder.
        resumed: whether it holds the unfinished work of this very job.
    """

    def __init__(self, root: Path, job: Mapping[str, Any], overwrite: bool) -> None:
        self.root = root
        self._job = job
        self._work = root / _WORK_NAME
        self._guard = threading.Lock()
        unfinished = _read_record(self._work / "job.json")
        self.resumed = bool(job["fingerprint"]) and unfinished == job
        self._names = set(self._unfinished_names()) if self.resumed else set()
        self._begun = self.resumed
        self._replacing = False
        if not (self.resumed or overwrite):
            self._check_vacant(unfinished)

    @property
    def work(self) -> Path:
        """A hidden folder for pieces that outlive an interruption. It goes when the job ends."""
        with self._guard:
            self._begin()
        return self._work

    @property
    def store(self) -> Path:
        """The absolute path under ``work`` that this job's tasks write to, and no other job's."""
        return self.work.absolute() / str(self._job["fingerprint"])

    @contextmanager
    def marker(self) -> Iterator[Path]:
        """Yield a file that exists only now, by which another machine can tell this folder."""
        path = self.root.absolute() / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
        path.touch()
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def path(self, name: str) -> Path:
        """Return the path of the result ``name``, such as ``views/a.tiff``, and list it as ours."""
        return self.paths([name])[0]

    def paths(self, names: Iterable[str]) -> list[Path]:
        """Return the paths of several results, and list them as ours."""
        names = list(names)
        self._check_inside(names)
        with self._guard:
            self._begin()
            self._remove_earlier_results()
            with (self._work / "files.jsonl").open("a", encoding="utf-8") as listing:
                # A line that a full disk cut short must not swallow the next one.
                new = (name for name in names if name not in self._names)
                listing.writelines(f"\n{json.dumps(name)}" for name in new)
            self._names.update(names)
        return [self.root / name for name in names]

    def write_tiff(self, name: str, image: np.ndarray) -> None:
        """Write one result image."""
        write_tiff(self.path(name), image)

    def finish(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Mark the job finished by writing ``run.json``, and return what that holds."""
        path = self.path(RECORD_NAME)
        self._remove_partial_files(self._names)
        whole = {
            "format_version": RECORD_VERSION,
            "command": self._job["command"],
            **plain(record),
            "versions": versions(),
            "files": sorted(name for name in self._names if name != RECORD_NAME),
        }
        write_json(path, whole)
        shutil.rmtree(self._work)
        return whole

    def close(self) -> None:
        """Leave no trace of a job that made nothing."""
        if self._begun and not (self._work / "files.jsonl").exists():
            shutil.rmtree(self._work, ignore_errors=True)

    def _check_vacant(self, unfinished: Mapping[str, Any]) -> None:
        same_input = all(unfinished.get(key) == self._job[key] for key in ("command", "input"))
        if same_input and not (self.root / RECORD_NAME).exists():
            return
        if any(not path.name.startswith(".") for path in self.root.iterdir()):
            raise InputError(
                f"{self.root} already exists and is not empty. Choose another output folder, "
                "or pass --overwrite to replace the results in it."
            )

    def _check_inside(self, names: Iterable[str]) -> None:
        """A linked folder may lead to the input, or to another job's results."""
        for folder in {(self.root / name).parent for name in names}:
            if not folder.resolve().is_relative_to(self.root.resolve()):
                raise InputError(
                    f"{folder} leads to {folder.resolve()}, outside the output folder. "
                    "Remove the link, or choose another output folder."
                )

    def _unfinished_names(self) -> Iterator[str]:
        with suppress(FileNotFoundError):
            for line in (self._work / "files.jsonl").read_bytes().splitlines():
                with suppress(ValueError):
                    yield json.loads(line)

    def _begin(self) -> None:
        if self._begun:
            return
        if self._work.exists() and self._job["fingerprint"]:
            logger.warning(
                "%s holds unfinished work for other inputs, settings or software. Starting afresh.",
                self.root,
            )
        self._remove(self._unfinished_names())
        shutil.rmtree(self._work, ignore_errors=True)
        write_json(self._work / "job.json", self._job)
        self._begun = True

    def _remove_earlier_results(self) -> None:
        if not self._replacing and (finished := _read_record(self.root / RECORD_NAME)):
            earlier = [*finished.get("files", []), RECORD_NAME]
            self._remove(name for name in earlier if name not in self._names)
        self._replacing = True

    def _remove(self, names: Iterable[str]) -> None:
        """Remove listed files, and the folders that this leaves empty."""
        root = self.root.resolve()
        inside = [name for name in names if (root / name).parent.resolve().is_relative_to(root)]
        self._remove_partial_files(inside)
        for name in inside:
            if not (root / name).is_dir():
                (root / name).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in list(Path(name).parents)[:-1]:
                    (root / folder).rmdir()

    def _remove_partial_files(self, names: Iterable[str]) -> None:
        for folder in {(self.root / name).parent for name in names}:
            for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
                partial.unlink(missing_ok=True)


@contextmanager
def output_folder(
    root: Path,
    *,
    command: str,
    inputs: Iterable[Path],
    overwrite: bool = False,
    fingerprint: str | None = None,
) -> Iterator[OutputFolder]:
    """Lock ``root`` for one job.

    Args:
        root: a new or empty folder, or one with this job's unfinished output.
        command: the job's name, for ``run.json``.
        inputs: the files and folders that the job reads, the main one first. A folder does not
            stand for its files, which may be links to anywhere.
        overwrite: accept any folder. Only an earlier run's files, and those that have the name of
            a new result, are replaced.
        fingerprint: a digest of all that decides the result, for a job that can be resumed.
    """
    sources = [source.resolve() for source in inputs]
    _check_apart(root, sources)
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file, and the output is a folder. Choose another name.")
    job = {
        "format_version": RECORD_VERSION,
        "command": command,
        "input": str(sources[0]) if sources else None,
        "fingerprint": fingerprint,
    }
    made = [folder for folder in (root, *root.parents) if not folder.exists()]
    root.mkdir(parents=True, exist_ok=True)
    busy = f"Another run is writing to {root}. Wait for it, or choose another output folder."
    try:
        with exclusive(root / _LOCK_NAME, busy), closing(OutputFolder(root, job, overwrite)) as out:
            yield out
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def check_output_file(path: Path, *, inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
    """Refuse an output file that is an input, a folder, or there already without ``overwrite``."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, and the output is a file. Give the file's name.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input, and inputs never change. Choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


def versions() -> dict[str, str]:
    """Return the versions of Stenope, Python and the numerical libraries that have been loaded."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if sys.modules.get(name)}
    return {"stenope": __version__, "python": platform.python_version(), **loaded}


def deciding_versions() -> dict[str, str]:
    """Return the versions that must be equal for two pieces of work to belong together."""
    import numba

    libraries = {"numpy": np.__version__, "numba": numba.__version__, "opencv": cv2.__version__}
    return {"stenope": __version__, **libraries}


def fingerprint(paths: Iterable[Path], settings: Any) -> str:
    """Return a digest that changes with any of the files, the settings or the software."""
    states = [(path.resolve(), path.stat()) for path in paths]
    files = [(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for path, state in states]
    described = json.dumps(plain([files, settings, deciding_versions()]))
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def is_output(folder: Path) -> bool:
    """Return whether a folder holds the finished or unfinished results of one of our jobs."""
    return (folder / _WORK_NAME).is_dir() or bool(_read_record(folder / RECORD_NAME))


def is_unfinished(folder: Path) -> bool:
    """Return whether a folder holds some of the results of a job that has not ended."""
    return (folder / _WORK_NAME).is_dir() and not (folder / RECORD_NAME).exists()


def record_above(path: Path) -> dict[str, Any]:
    """Return the ``run.json`` of the output folder that ``path`` is or lies in, if there is one."""
    folders = (path.absolute(), *list(path.absolute().parents)[:_DEEPEST_RESULT])
    return next(filter(None, (_read_record(folder / RECORD_NAME) for folder in folders)), {})


def _check_apart(root: Path, sources: Iterable[Path]) -> None:
    resolved = root.resolve()
    for source in sources:
        if resolved.is_relative_to(source) or source.is_relative_to(resolved):
            raise InputError(
                f"The output {root} and the input {source} overlap, and inputs never change. "
                "Choose an output folder beside the input."
            )


def _read_record(path: Path) -> dict[str, Any]:
    """Return a record that we wrote; nothing for a missing file or another program's."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return (
        record if isinstance(record, dict) and {"format_version", "command"} <= set(record) else {}
    )

"""The folder that a job writes to: it never harms the user's files, and has one writer."""

import hashlib
import json
import logging
import platform
import shutil
import sys
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stenope._version import __version__
from stenope.formats.files import (
    PARTIAL_SUFFIX,
    SYNC_THREADS,
    file_checksum,
    make_folder,
    plain,
    real_path,
    sync_file,
    sync_folder,
    write_json,
)
from stenope.formats.images import write_tiff
from stenope.formats.locks import exclusive
from stenope.formats.results import (
    RECORD_NAME,
    STAGING_NAME,
    WORK_NAME,
    check_places,
    finish_swap,
    read_record,
    remove_partial_files,
    remove_results,
)
from stenope.formats.session.layout import check_clear_of_recordings, holds_recordings
from stenope.formats.session.portable import portable
from stenope.jit.compiled import thread_map
from stenope.model.errors import InputError

RECORD_VERSION = 1

_DEEPEST_RESULT = 3
_LOCK_NAME = ".stenope-lock"
_LIBRARIES = ("numpy", "numba", "cv2", "tifffile", "scipy", "pywt", "sklearn", "distributed")

logger = logging.getLogger(__name__)


class OutputFolder:
    """A locked output folder, which lists every file that the job puts in it.

    In an empty folder, results appear as they are made. In any other they gather in a hidden
    folder, and replace the earlier ones only when all are on the disk.

    Attributes:
        folder: the one that the user named.
        resumed: whether it holds the unfinished work of this very job.
    """

    def __init__(
        self, folder: Path, job: Mapping[str, Any], inputs: Sequence[Path], overwrite: bool
    ) -> None:
        self.folder = folder
        self._job, self._inputs = job, inputs
        self._work = folder / WORK_NAME
        self._guard = threading.Lock()
        self._syncer = ThreadPoolExecutor(SYNC_THREADS)
        self._syncs: dict[str, Future[None]] = {}
        unfinished = read_record(self._work / "job.json")
        same_input = all(unfinished.get(key) == job[key] for key in ("command", "input"))
        swapped = finish_swap(folder)
        has_record = (folder / RECORD_NAME).exists()
        if swapped or (has_record and not unfinished.get("staged")):
            # That job had made all its results, and was cut off while it cleared up.
            shutil.rmtree(self._work, ignore_errors=True)
            unfinished = {}
        self._staged = bool(unfinished.get("staged"))
        self._stale = [] if self._staged or not unfinished else list(self._unfinished_names())
        same_job = bool(job["fingerprint"]) and unfinished.get("fingerprint") == job["fingerprint"]
        self._begun = self.resumed = same_input and same_job
        self._names = set(self._unfinished_names()) if self.resumed else set()
        goes_on = self.resumed or (same_input and (swapped or not has_record))
        if not (overwrite or goes_on or self._is_vacant()):
            raise InputError(
                f"{folder} already exists and is not empty. Choose another output folder, "
                "or pass `overwrite` to replace the results in it."
            )

    @property
    def root(self) -> Path:
        """The folder that holds this job's results until it finishes."""
        work = self.work
        return work / STAGING_NAME if self._staged else self.folder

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
        path = self.folder.absolute() / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
        path.touch()
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def path(self, name: str) -> Path:
        """Return where to write the result ``name``, such as ``views/a.tiff``, and list it."""
        return self.paths([name])[0]

    def paths(self, names: Iterable[str]) -> list[Path]:
        """Return where to write several results, and list them as ours."""
        names = list(names)
        check_places(self.folder, names)
        root = self.root
        with self._guard, (self._work / "files.jsonl").open("a", encoding="utf-8") as listing:
            # A line that a full disk cut short must not swallow the next one.
            listing.writelines(f"\n{json.dumps(name)}" for name in names if name not in self._names)
            self._names.update(names)
        return [root / name for name in names]

    def write_tiff(self, name: str, image: np.ndarray) -> None:
        """Write one result image."""
        write_tiff(self.path(name), image, sync=False)
        self.sync_soon([name])

    def sync_soon(self, names: Iterable[str]) -> None:
        """Begin to force whole results to the disk, while the job goes on. ``finish`` waits."""
        root = self.root
        self._syncs.update({name: self._syncer.submit(sync_file, root / name) for name in names})

    def portable(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Return a record as plain data with no absolute path, for files that travel."""
        own = {
            key: value.relative_to(self.root).as_posix()
            for key, value in record.items()
            if isinstance(value, Path) and value.is_relative_to(self.root)
        }
        return dict(portable({**record, **own}, near=[self.folder, *self._inputs]))

    def finish(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Mark the job finished by writing ``run.json``, and return what that holds."""
        path, root = self.path(RECORD_NAME), self.root
        remove_partial_files(root, self._names)
        names = sorted(name for name in self._names - {RECORD_NAME} if (root / name).is_file())
        self.sync_soon([name for name in names if name not in self._syncs])
        for sync in self._syncs.values():
            sync.result()
        for inner in {inner for name in names for inner in Path(name).parents}:
            sync_folder(root / inner)
        whole = {
            "format_version": RECORD_VERSION,
            "command": self._job["command"],
            **self.portable(record),
            "versions": versions(),
            "files": names,
        }
        write_json(path, whole)
        finish_swap(self.folder)
        shutil.rmtree(self._work)
        return whole

    def close(self) -> None:
        """Leave no trace of a job that made nothing, or nothing that a later run can use."""
        self._syncer.shutdown(cancel_futures=True)
        if not self._begun:
            return
        swapped = finish_swap(self.folder)
        in_vain = self._staged and not self._job["fingerprint"]
        if swapped or in_vain or not (self._work / "files.jsonl").exists():
            shutil.rmtree(self._work, ignore_errors=True)

    def _is_vacant(self) -> bool:
        return not any(self.folder.glob("[!.]*"))

    def _unfinished_names(self) -> Iterator[str]:
        with suppress(FileNotFoundError):
            for line in (self._work / "files.jsonl").read_bytes().splitlines():
                with suppress(ValueError):
                    yield str(json.loads(line))

    def _begin(self) -> None:
        if self._begun:
            return
        if self._work.exists() and self._job["fingerprint"]:
            logger.warning(
                "%s holds unfinished work for other inputs, settings or software. Starting afresh.",
                self.folder,
            )
        remove_results(self.folder, self._stale)
        shutil.rmtree(self._work, ignore_errors=True)
        self._staged = not self._is_vacant()
        write_json(self._work / "job.json", {**self._job, "staged": self._staged})
        self._begun = True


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
        overwrite: accept any folder but a session's. Only an earlier run's files, and those that
            have the name of a new result, are replaced.
        fingerprint: a digest of all that decides the result, for a job that can be resumed.
    """
    inputs = list(inputs)
    sources = [real_path(source) for source in inputs]
    _check_apart(root, sources)
    check_clear_of_recordings(root)
    if holds_recordings(root):
        raise InputError(
            f"The output {root} is a recorded session, and recordings never change. "
            "Choose an output outside the session, or in its folder 'results'."
        )
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file, and the output is a folder. Choose another name.")
    job = {
        "format_version": RECORD_VERSION,
        "command": command,
        "input": _digest(sources[:1]),
        "fingerprint": fingerprint,
    }
    made = [folder for folder in (root, *root.parents) if not folder.exists()]
    make_folder(root)
    busy = f"Another run is writing to {root}. Wait for it, or choose another output folder."
    try:
        with (
            exclusive(root / _LOCK_NAME, busy),
            closing(OutputFolder(root, job, inputs, overwrite)) as out,
        ):
            yield out
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def check_output_file(path: Path, *, inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
    """Refuse a file that is an input, a folder, a session's, or there without ``overwrite``."""
    check_clear_of_recordings(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, and the output is a file. Give the file's name.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input, and inputs never change. Choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or pass `overwrite`.")


def versions() -> dict[str, str]:
    """Return the versions of Stenope, Python and the numerical libraries that have been loaded."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if sys.modules.get(name)}
    return {"stenope": __version__, "python": platform.python_version(), **loaded}


def deciding_versions() -> dict[str, str]:
    """Return the versions that must be equal for two pieces of work to belong together."""
    import numba

    libraries = {"numpy": np.__version__, "numba": numba.__version__, "opencv": cv2.__version__}
    return {"stenope": __version__, **libraries}


def fingerprint(
    paths: Iterable[Path], settings: Any, recorded: Mapping[Path, str | None] | None = None
) -> str:
    """Return a digest that changes with the files' content, the settings or the software.

    Files with a ``recorded`` checksum are not read: the job verifies them as it reads them.
    """
    known = recorded or {}
    files = thread_map(lambda one: (real_path(one), known.get(one) or file_checksum(one)), paths)
    return _digest([files, settings, deciding_versions()])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(plain(value)).encode()).hexdigest()[:16]


def settle_results(path: Path) -> None:
    """Before results are read, finish a replacement of them that a crash has interrupted."""
    for folder in _folders_around(path):
        if (folder / WORK_NAME / STAGING_NAME / RECORD_NAME).exists():
            busy = f"Another run is replacing the results in {folder}. Wait for it."
            with exclusive(folder / _LOCK_NAME, busy):
                finish_swap(folder)
                shutil.rmtree(folder / WORK_NAME, ignore_errors=True)


def is_output(folder: Path) -> bool:
    """Return whether a folder holds the finished or unfinished results of one of our jobs."""
    return (folder / WORK_NAME).is_dir() or bool(read_record(folder / RECORD_NAME))


def is_unfinished(folder: Path) -> bool:
    """Return whether a folder holds some of the results of a job that has not ended."""
    return (folder / WORK_NAME).is_dir() and not (folder / RECORD_NAME).exists()


def record_above(path: Path) -> dict[str, Any]:
    """Return the ``run.json`` of the output folder that ``path`` is or lies in, if there is one."""
    return next(filter(None, (read_record(one / RECORD_NAME) for one in _folders_around(path))), {})


def _folders_around(path: Path) -> tuple[Path, ...]:
    return path.absolute(), *path.absolute().parents[:_DEEPEST_RESULT]


def _check_apart(root: Path, sources: Iterable[Path]) -> None:
    resolved = real_path(root)
    for source in sources:
        if resolved.is_relative_to(source) or source.is_relative_to(resolved):
            raise InputError(
                f"The output {root} and the input {source} overlap, and inputs never change. "
                "Choose an output folder beside the input."
            )

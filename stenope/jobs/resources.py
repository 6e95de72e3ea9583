"""What a job may use, what it needs, and so how much of it runs at once."""

import ctypes
import logging
import re
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from stenope.formats.outputs import OutputFolder
from stenope.model.errors import InputError

PROCESS_BYTES = 380 * 10**6
"""Python, its libraries and what compiling the kernels leaves behind: all but the pictures."""

_MACHINE_SHARE = 0.8
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's names and numbers
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_LONG_RUN_S = 20

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resources:
    """Where a job runs. None of this changes its result.

    Attributes:
        memory_bytes: the budget for this machine; None for most of what it has.
        workers: start a Dask cluster of this many processes on this machine.
        scheduler: the address of a running Dask scheduler.
    """

    memory_bytes: int | None = None
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise InputError("`workers` starts a cluster and `scheduler` joins one. Give only one.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"`workers` is {self.workers}. Give 1 or more.")

    @property
    def is_local(self) -> bool:
        """Whether the tasks run in this process."""
        return self.workers is None and self.scheduler is None

    @property
    def budget_bytes(self) -> int:
        """The memory that the job may hold on this machine."""
        return self.memory_bytes or int(_MACHINE_SHARE * _machine_bytes())

    def check_fits(self, needed_bytes: float, purpose: str, remedy: str = "") -> None:
        """Refuse a job that needs more memory than the budget."""
        if needed_bytes > self.budget_bytes:
            raise InputError(
                f"{purpose} needs about {describe_bytes(needed_bytes)} of memory, and the budget "
                f"is {describe_bytes(self.budget_bytes)}. Raise `memory_bytes`{remedy}."
            )


@dataclass(frozen=True)
class Needs:
    """What a job's tasks take.

    Attributes:
        task_bytes: the most memory that one holds while it computes.
        waiting_bytes: the most that one holds while it only reads or writes.
        cpu_s: all of them together, on one core.
        disk_bytes: all their files.
    """

    task_bytes: float
    waiting_bytes: float
    cpu_s: float
    disk_bytes: float


def parse_memory(text: str | None) -> int | None:
    """Return the bytes in ``4GB``, ``1.5 GiB`` or ``800M``."""
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt])(i?)b?\s*", text.lower())
    if not match or not 0 < float(match[1]) < 1e18:
        raise InputError(
            f"`memory_bytes` is '{text}'. Give a size with its unit, such as 4GB or 1.5GB."
        )
    return max(
        int(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1)), 1
    )


def describe_bytes(count: float) -> str:
    """Return a size such as ``1.25 GB``."""
    units = ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"))
    size, unit = next((pair for pair in units if count >= 0.9995 * pair[0]), (1e3, "kB"))
    return f"{count / size:.3g} {unit}"


def describe_seconds(seconds: float) -> str:
    """Return a rough duration such as ``12 min``."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def check_space(out: OutputFolder, needed_bytes: float) -> None:
    """Refuse a job whose results the disk cannot hold beside those that they will replace."""
    free_bytes = shutil.disk_usage(out.work).free  # By now, work that is of no use has gone.
    if needed_bytes > free_bytes:
        earlier = " Earlier results stay until the new ones are whole." * (out.root != out.folder)
        raise InputError(
            f"The results need about {describe_bytes(needed_bytes)}, and the disk of {out.folder} "
            f"has {describe_bytes(free_bytes)} free.{earlier} "
            "Make room, or choose an output folder on another disk."
        )


def announce(*, tasks: int, seconds: float, memory_bytes: float, disk_bytes: float) -> None:
    """Say what a long job will take."""
    if tasks > 1 or seconds > _LONG_RUN_S:
        logger.info(
            "Expected time about %s, memory %s, disk %s.",
            describe_seconds(max(seconds, 1)),
            describe_bytes(memory_bytes),
            describe_bytes(disk_bytes),
        )


def release_freed_memory() -> None:
    """Give freed arrays back to the system. glibc keeps each thread's, up to gigabytes in all.

    From then on large arrays stay out of its heaps too, whose gaps would grow over a long job.
    """
    if sys.platform == "linux" and hasattr(glibc := ctypes.CDLL(None), "malloc_trim"):
        glibc.mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        glibc.mallopt(_M_TRIM_THRESHOLD, 16 * 2**20)
        glibc.malloc_trim(0)


def _machine_bytes() -> int:
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_bytes()))
    return min(limits)

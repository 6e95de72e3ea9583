"""What a benchmark is given, and what it gives back."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POLL_S = 0.005


class Skipped(Exception):
    """Something that a benchmark needs is missing. Its table in the docs stays as it was."""


@dataclass(frozen=True)
class Table:
    """A benchmark's result. Floats are shown with two decimals, and None as a dash.

    ``files`` are put beside the pages, by name.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    plot: "Figure | None" = None
    files: Mapping[str, bytes] = field(default_factory=dict)

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _cell(value: object) -> str:
    if value is None:
        return "–"
    fractional = isinstance(value, Real) and not isinstance(value, Integral)
    return f"{value:.2f}" if fractional else str(value)


@dataclass(frozen=True)
class Run:
    """A whole process: its wall time, its greatest resident memory and its standard output."""

    seconds: float
    peak_mb: float
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


@dataclass(frozen=True)
class Bench:
    """The setting of one benchmark.

    Attributes:
        data: the folder of public data sets.
        work: a folder that is deleted after the benchmark.
        cache: a folder that is kept between runs, for slow peers' scores.
        peer_python: the interpreter that has V-BM3D.
        quick: use small inputs, only to see that the benchmark still runs.
    """

    data: Path | None
    work: Path
    cache: Path
    peer_python: Path | None = None
    quick: bool = False

    def dataset(self, name: str) -> Path:
        """A path under the data folder. The benchmark is skipped if it is not there."""
        if self.data is None or not (self.data / name).exists():
            raise Skipped(f"it needs --data to name a folder that holds {name}")
        return self.data / name

    def folder(self) -> Path:
        """A new, empty folder."""
        return Path(tempfile.mkdtemp(dir=self.work))

    @contextmanager
    def passing_folder(self) -> Iterator[Path]:
        """A new, empty folder that is deleted on leaving, for what is too large to let pile up."""
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            yield Path(folder)

    def stenope(self, *arguments: object) -> Run:
        """Run and measure the ``stenope`` command."""
        return self.process(sys.executable, "-m", "stenope", *arguments)

    def process(self, *command: object) -> Run:
        """Run and measure a program, which must succeed."""
        words = [str(word) for word in command]
        with (
            tempfile.TemporaryFile("w+", encoding="utf-8") as output,
            tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors,
        ):
            started, peak_bytes = time.perf_counter(), 0
            process = psutil.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak_bytes = max(peak_bytes, process.memory_info().rss)
                time.sleep(_POLL_S)
            seconds = time.perf_counter() - started
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                raise RuntimeError(f"{' '.join(words)} failed:\n{errors.read()}")
            return Run(seconds, peak_bytes / 2**20, output.read())


Benchmark = Callable[[Bench], Table]

BENCHMARKS: dict[str, Benchmark] = {}
"""Every benchmark of the modules imported so far, as ``<module>.<function>``."""


def benchmark(function: Benchmark) -> Benchmark:
    """Register a function as a benchmark."""
    BENCHMARKS[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function

"""What commands share: options, progress and warnings on standard error, results on output."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from stenope.cli.option_names import with_options
from stenope.formats.files import to_json
from stenope.model.progress import Progress


def option(metavar: str, text: str, *names: str, panel: str | None = None) -> Any:
    """Declare an option that takes a value. By default it is named after its parameter."""
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


OutputFolder = Annotated[Path, option("OUT", "A new folder for the results.", "--output", "-o")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace earlier results. Other files stay.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Take = Annotated[str | None, option("NAME", "A session's take. By default, the latest that fits.")]

LARGE_JOBS = "Large jobs"
Instants = Annotated[
    str | None,
    option(
        "LIST", "Only these instants: names, or positions from 0 such as 0:10,50.", panel=LARGE_JOBS
    ),
]
Memory = Annotated[
    str | None,
    option(
        "SIZE", "Memory budget, such as 4GB. By default, 80% of the machine's.", panel=LARGE_JOBS
    ),
]
Workers = Annotated[
    int | None, option("N", "Start N Dask workers on this machine.", panel=LARGE_JOBS)
]
Scheduler = Annotated[
    str | None, option("ADDRESS", "Run on this Dask scheduler's workers.", panel=LARGE_JOBS)
]

_LOG_LINE_EVERY_S = 5.0


def note(text: str) -> None:
    """Tell the user something, on standard error."""
    print(with_options(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    """Warn the user, on standard error."""
    note(f"Warning: {text}")


class _TerminalHandler(logging.Handler):
    """Shows each message once, however many steps of a job have cause to log it."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._shown:
            self._shown.add(text)
            (warn if record.levelno >= logging.WARNING else note)(text)


@contextmanager
def _messages_shown() -> Iterator[None]:
    logger, handler = logging.getLogger("stenope"), _TerminalHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def progress_bar(live: bool = True) -> Iterator[Progress]:
    """Show a job's progress, and the notes and warnings that it logs.

    A terminal gets a bar, unless ``live`` is off because the job asks questions. Anything else
    gets a line every few seconds.
    """
    with _messages_shown():
        if live and sys.stderr.isatty():
            with _live_bar() as progress:
                yield progress
        else:
            yield _log_lines()


@contextmanager
def _live_bar() -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description:<28}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1.0)
        yield lambda step, share: bar.update(task, description=step, completed=share)


def _log_lines() -> Progress:
    last_s = -_LOG_LINE_EVERY_S

    def progress(step: str, share: float) -> None:
        nonlocal last_s
        if time.monotonic() - last_s >= _LOG_LINE_EVERY_S:
            last_s = time.monotonic()
            note(f"{share:4.0%}  {step}")

    return progress


def counted(count: int, noun: str) -> str:
    """Return "1 frame" or "2 frames"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def print_json(document: Any) -> None:
    """Print a command's one JSON document."""
    print(with_options(to_json(document)))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose cells are shown as they are, never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False).print(table)

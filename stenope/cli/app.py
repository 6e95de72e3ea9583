"""The ``stenope`` command: gathers the command modules and turns faults into exit statuses."""

import gc
import importlib
import io
import pkgutil
import sys
from typing import Annotated

import typer

from stenope._version import __version__
from stenope.cli import commands
from stenope.cli.terminal import note
from stenope.model.errors import StenopeError, describe_os_error

BAD_INPUT_STATUS = 2


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"stenope {__version__}")
        raise typer.Exit


def build_app() -> typer.Typer:
    """Return the application, with every module of ``commands`` registered."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def stenope(
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, help="Print the version.")
        ] = False,
    ) -> None:
        """Sharp pictures in little light: capture, calibrate and denoise with many cameras."""

    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit with its status."""
    try:
        build_app()(arguments, prog_name="stenope")
    except (StenopeError, OSError) as error:
        note(f"Error: {describe_os_error(error) if isinstance(error, OSError) else error}")
        sys.exit(BAD_INPUT_STATUS)


def run_program() -> None:
    """``main``, as a whole process.

    Numba's many small objects live to the end. Left to its defaults, the collector would spend
    most of a second walking them, while they load and again on exit.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows, it has a code page that lacks κ and many letters of file names.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(20_000)
    try:
        main()
    finally:
        gc.freeze()

"""``stenope demo``."""

from pathlib import Path
from typing import Annotated

import typer

from stenope.cli.terminal import AsJson, Overwrite, print_json, print_table, progress_bar


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="A new folder, or an earlier demo's.")
    ] = Path("stenope-demo"),
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run a whole day on simulated rigs, and set the results beside the planted truth."""
    from stenope.report.page import number
    from stenope.workflows.demo import run_demo

    with progress_bar() as progress:
        result = run_demo(folder, overwrite=overwrite, progress=progress)
    if as_json:
        print_json(result.summary())
        return
    rows = [
        [
            one.name,
            *(number(v, 4) for v in (one.before, one.recovered, one.planted)),
            one.reference or "",
        ]
        for stage in result.stages
        for one in stage.figures
    ]
    print_table(["", "Recorded", "Recovered", "Planted", "Against"], rows)
    print(f"\nOpen {result.page.absolute()}")

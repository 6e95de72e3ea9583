"""``stenope rig init`` and ``stenope rig check``."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stenope.cli.terminal import (
    AsJson,
    counted,
    note,
    option,
    print_json,
    print_table,
    progress_bar,
)

if TYPE_CHECKING:
    from stenope.workflows.rigs import RigCheck

FAULTS_FOUND_STATUS = 1


class Kind(str, Enum):
    array = "array"
    rail = "rail"
    tof = "tof"


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Describe a rig, and test it.")
    group.command()(init)
    group.command()(check)
    app.add_typer(group, name="rig")


def init(
    kind: Annotated[Kind, typer.Argument(metavar="KIND", help="array, rail or tof.")],
    output: Annotated[Path, option("RIG.yaml", "The file to write.", "--output", "-o")] = Path(
        "rig.yaml"
    ),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
) -> None:
    """Write a commented rig file to start from, listing the cameras that are connected."""
    from stenope.workflows.rigs import init_rig

    discovery = init_rig(kind.value, output, overwrite)
    for camera in discovery.cameras:
        print(f"Found {camera.model}, serial {camera.serial}")
    if not discovery.cameras:
        note(
            "\n- ".join(["No camera was found, so the serials are made up.", *discovery.obstacles])
        )
    print(f"Wrote {output}. Edit it, then run: stenope rig check {output}")


def check(
    rig: Annotated[Path, typer.Argument(metavar="RIG.yaml", help="The rig file.")],
    disk: Annotated[Path, option("DIR", "Where you will record; its disk is tested.")] = Path(),
    move: Annotated[bool, typer.Option(help="Home the rail, and go to its first stop.")] = True,
    report: Annotated[
        Path | None, option("FILE", "Write a JSON report to send with a driver's fault.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that report.")] = False,
    as_json: AsJson = False,
) -> None:
    """Test a rig and list every fault. The status is 1 if there is any."""
    from stenope.workflows.rigs import check_rig

    with progress_bar() as progress:
        result = check_rig(rig, disk, move, progress, report, overwrite)
    if as_json:
        print_json(result.summary())
    else:
        _print_cameras(result)
        _print_findings(result)
    if report is not None:
        note(f"Wrote {report}.")
    if result.faults:
        raise typer.Exit(FAULTS_FOUND_STATUS)


def _print_cameras(result: "RigCheck") -> None:
    rows = [
        (
            name,
            state.model,
            f"{state.pixel_format} {state.region.width}x{state.region.height}",
            _beside(state.exposure_us, result.asked[name].exposure_us),
            f"raw {state.details['GainRaw']}"
            if state.gain_db is None and "GainRaw" in state.details
            else _beside(state.gain_db, result.asked[name].gain_db),
            _beside(state.temperature_c),
        )
        for name, state in result.read_back.items()
    ]
    if rows:
        print_table(("Camera", "Model", "Frames", "Exposure µs", "Gain dB", "°C"), rows)
        print()


def _beside(read_back: float | None, asked: float | None = None) -> str:
    shown = "-" if read_back is None else f"{round(read_back, 1):g}"
    return (
        shown if asked is None or shown == f"{round(asked, 1):g}" else f"{shown} (asked {asked:g})"
    )


def _print_findings(result: "RigCheck") -> None:
    for finding in result.findings:
        status = finding.status.upper() if finding.status == "fault" else finding.status
        print(f"{status:<8}{finding.check:<11}{finding.message}")
    count = len(result.faults)
    print(f"\n{counted(count, 'fault')} to mend." if count else "\nThe rig is ready.")

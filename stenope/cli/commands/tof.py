"""``stenope tof truth`` and ``stenope tof denoise``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stenope.cli.inputs import with_depth_input
from stenope.cli.terminal import (
    AsJson,
    Instants,
    Memory,
    OutputFolder,
    Overwrite,
    Scheduler,
    Workers,
    counted,
    option,
    print_json,
    progress_bar,
)
from stenope.tof.options import METHODS, TRUTH_FRAMES, WAVELETS, TofOptions

if TYPE_CHECKING:
    from stenope.formats.depth_series import DepthInput


Source = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="A session; or a .npy, TIFF, PNG or SwissRanger file, or their folder.",
    ),
]


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Average and denoise time-of-flight depth.")
    group.command()(truth)
    group.command()(denoise)
    app.add_typer(group, name="tof")


@with_depth_input
def truth(
    source: Source,
    output: OutputFolder,
    frames: Annotated[int, option("N", "How many to average.")] = TRUTH_FRAMES,
    allow_motion: Annotated[
        bool, typer.Option("--allow-motion", help="Average a scene that is not still, and say so.")
    ] = False,
    *,
    given: "DepthInput",
    instants: Instants = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Average the frames of a still scene into a ground truth."""
    from stenope.workflows.tof.truth import average_depth_files

    with progress_bar() as progress:
        record = average_depth_files(
            source,
            output,
            given,
            frames=frames,
            instants=instants,
            allow_motion=allow_motion,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_json(record)
        return
    print(
        f"Averaged {counted(record['frames'], 'frame')}, "
        f"with a drift of {record['drift_px']:.2f} px. "
        f"Typical noise: {1000 * record['deviation_m']:.3g} mm in a frame, "
        f"{1000 * record['uncertainty_m']:.3g} mm in the mean, "
        f"which covers {record['valid_share']:.1%} of the picture."
    )
    print(_depth_and_unit(record))
    print(f"Report: {output / 'report.html'}")


@with_depth_input
def denoise(
    source: Source,
    output: OutputFolder,
    method: Annotated[str, option("NAME", ", ".join(METHODS))] = METHODS[0],
    wavelet: Annotated[
        str, option("NAME", "db4 or db8, for every method but the default.")
    ] = WAVELETS[0],
    neighbours: Annotated[int, option("N", "Also use N frames either side, following motion.")] = 0,
    fill_holes: Annotated[int, option("PX", "Fill holes up to this radius, and mark them.")] = 0,
    truth: Annotated[
        Path | None, option("DIR", "An output of 'tof truth' to score against.")
    ] = None,
    *,
    given: "DepthInput",
    instants: Instants = None,
    memory: Memory = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Denoise depth and amplitude, frame by frame. The noise is learnt from each frame."""
    from stenope.jobs.resources import Resources, parse_memory
    from stenope.workflows.tof.denoise import denoise_depth_files

    with progress_bar() as progress:
        record = denoise_depth_files(
            source,
            output,
            given,
            TofOptions(method, wavelet, fill_holes),
            neighbours=neighbours,
            truth=truth,
            instants=instants,
            resources=Resources(parse_memory(memory), workers, scheduler),
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_json(record)
        return
    print(
        f"Denoised {counted(len(record['frames']), 'frame')} with typical noise of "
        f"{1000 * record['noise_m']:.3g} mm. {record['flying_share']:.2%} of the pixels are flying."
    )
    if truth:
        before_mm, after_mm = 1000 * record["input_rmse_m"], 1000 * record["rmse_m"]
        print(f"RMS error against the truth: {before_mm:.3g} mm before, {after_mm:.3g} mm after.")
    print(_depth_and_unit(record))
    print(f"Report: {output / 'report.html'}")


def _depth_and_unit(record: dict[str, Any]) -> str:
    typical = f"The typical depth is {record['typical_depth_m']:.2f} m"
    if (unit_m := record["assumed_unit_m"]) is None:
        return f"{typical}."
    unit = "metres" if unit_m == 1 else "millimetres"
    return f"{typical}. The file states no unit, so {unit} were assumed; if wrong, give --unit-m."

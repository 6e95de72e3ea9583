"""``stenope tof truth`` and ``stenope tof denoise``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from stenope.cli.terminal import (
    AsJson,
    Instants,
    Memory,
    OutputFolder,
    Overwrite,
    Scheduler,
    Take,
    Workers,
    print_json,
    progress_bar,
)
from stenope.tof.options import METHODS, TRUTH_FRAMES, WAVELETS, TofOptions


def _input_option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="What the input holds")


Source = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="A session; or a .npy, TIFF, PNG or SwissRanger file, or their folder.",
    ),
]
Amplitude = Annotated[
    Path | None, _input_option("--amplitude", "FILE", "The amplitude: a file, or a folder.")
]
Wrap = Annotated[
    float | None,
    _input_option("--wrap-m", "X", "Wrap distance. By default the recording's, else inferred."),
]
Unit = Annotated[
    float | None,
    _input_option("--unit-m", "X", "Metres per unit. By default 1 for floats, 0.001 for integers."),
]
Invalid = Annotated[
    float | None, _input_option("--invalid", "VALUE", "A further stored value that marks a hole.")
]
Kind = Annotated[
    str | None,
    _input_option("--depth-kind", "KIND", "radial (along the ray) or z (along the optical axis)."),
]
Intrinsics = Annotated[
    Path | None, _input_option("--intrinsics", "FILE", "A camera file, for point clouds.")
]
Layout = Annotated[
    str | None,
    _input_option("--layout", "NAME", "Of a 3-axis array: frames-first, frames-last or xyz."),
]
CameraName = Annotated[
    str | None, _input_option("--camera", "NAME", "Which, if a take or camera file has several.")
]


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Average and denoise time-of-flight depth.")
    group.command()(truth)
    group.command()(denoise)
    app.add_typer(group, name="tof")


def truth(
    source: Source,
    output: OutputFolder,
    frames: Annotated[int, typer.Option(metavar="N", help="How many to average.")] = TRUTH_FRAMES,
    allow_motion: Annotated[
        bool, typer.Option("--allow-motion", help="Average a scene that is not still, and say so.")
    ] = False,
    take: Take = None,
    amplitude: Amplitude = None,
    wrap_m: Wrap = None,
    unit_m: Unit = None,
    invalid: Invalid = None,
    kind: Kind = None,
    intrinsics: Intrinsics = None,
    layout: Layout = None,
    camera: CameraName = None,
    instants: Instants = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Average the frames of a still scene into a ground truth."""
    from stenope.formats.depth_series import DepthInput
    from stenope.workflows.tof.truth import average_depth_files

    with progress_bar() as progress:
        record = average_depth_files(
            source,
            output,
            DepthInput(amplitude, take, camera, unit_m, invalid, kind, wrap_m, intrinsics, layout),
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
        f"Averaged {_frames(record['frames'])}, with a drift of {record['drift_px']:.2f} px. "
        f"Typical noise: {1000 * record['deviation_m']:.3g} mm in a frame, "
        f"{1000 * record['uncertainty_m']:.3g} mm in the mean, "
        f"which covers {record['valid_share']:.1%} of the picture."
    )
    print(_depth_and_unit(record))
    print(f"Report: {output / 'report.html'}")


def denoise(
    source: Source,
    output: OutputFolder,
    method: Annotated[str, typer.Option(metavar="NAME", help=", ".join(METHODS))] = METHODS[0],
    wavelet: Annotated[
        str, typer.Option(metavar="NAME", help="db4 or db8, for every method but the default.")
    ] = WAVELETS[0],
    neighbours: Annotated[
        int, typer.Option(metavar="N", help="Also use N frames either side, where nothing moved.")
    ] = 0,
    fill_holes: Annotated[
        int, typer.Option(metavar="PX", help="Fill holes up to this radius, and mark them.")
    ] = 0,
    truth: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An output of 'tof truth' to score against.")
    ] = None,
    take: Take = None,
    amplitude: Amplitude = None,
    wrap_m: Wrap = None,
    unit_m: Unit = None,
    invalid: Invalid = None,
    kind: Kind = None,
    intrinsics: Intrinsics = None,
    layout: Layout = None,
    camera: CameraName = None,
    instants: Instants = None,
    memory: Memory = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Denoise depth and amplitude, frame by frame. The noise is learnt from each frame."""
    from stenope.formats.depth_series import DepthInput
    from stenope.jobs.resources import Resources, parse_memory
    from stenope.workflows.tof.denoise import denoise_depth_files

    with progress_bar() as progress:
        record = denoise_depth_files(
            source,
            output,
            DepthInput(amplitude, take, camera, unit_m, invalid, kind, wrap_m, intrinsics, layout),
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
        f"Denoised {_frames(len(record['frames']))} with typical noise of "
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


def _frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"

"""``stenope calibrate noise`` and ``calibrate poses``."""

import math
from pathlib import Path
from typing import Annotated

import typer

from stenope.cli.inputs import Raw
from stenope.cli.terminal import (
    AsJson,
    Overwrite,
    Take,
    note,
    option,
    print_json,
    print_table,
    progress_bar,
)

OutputFile = Annotated[
    Path, option("FILE", "A new YAML file. The report goes beside it.", "--output", "-o")
]
AlwaysUse = Annotated[
    bool,
    typer.Option("--use", help="Put the result to use in the session, even if its own is better."),
]


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Measure sensors' noise and cameras' poses.")
    group.command()(noise)
    group.command()(poses)
    app.add_typer(group, name="calibrate")


def noise(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="A session, a folder of frames of a still scene, one such folder for each "
            "camera, or an EMVA 1288 descriptor.",
        ),
    ],
    output: OutputFile = Path("noise.yaml"),
    dark: Annotated[
        Path | None, option("DIR", "Frames with the lens capped, laid out as INPUT is.")
    ] = None,
    flat: Annotated[
        Path | None, option("DIR", "Frames of an evenly lit surface, for the response map.")
    ] = None,
    take: Take = None,
    bayer: Annotated[str | None, option("RGGB", "A mosaic's pattern, to fit each colour.")] = None,
    black_level: Annotated[
        float | None, option("B", "The value of no light, if there are no darks.")
    ] = None,
    raw: Raw = None,
    always_use: AlwaysUse = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fit variance = tau2 + kappa * (value - black level) for each camera, gain and colour."""
    from stenope.workflows.calibrating.noise import calibrate_noise

    with progress_bar() as progress:
        result = calibrate_noise(
            source,
            output,
            dark=dark,
            flat=flat,
            take=take,
            bayer=bayer,
            black_level=black_level,
            raw=raw,
            always_use=always_use,
            overwrite=overwrite,
            progress=progress,
        )
    if result.kept_in_use:
        _say_how_to_use("noise", output)
    if as_json:
        return print_json(result.summary())
    entries = result.summary()["profiles"]
    rows = (
        [
            *(one["camera"], one["channel"], _figure(one["gain_db"])),
            *(_with_interval(one[key], one[f"{key}_interval"]) for key in ("tau2", "kappa")),
            _figure(one["black_level"]),
        ]
        for one in entries
    )
    print_table(["Camera", "Channel", "Gain, dB", "tau2", "kappa", "Black level"], rows)
    if any(one["black_level"] is None for one in entries):
        print(
            "The black level is unknown, so tau2 is only the line's value at 0. "
            "Dark frames (--dark) would settle both."
        )
    return print(f"Wrote {result.file} and {result.report}.")


def poses(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="A session, a folder for each camera, one camera's folder, or an earlier "
            "cameras.yaml to solve again.",
        ),
    ],
    output: OutputFile = Path("cameras.yaml"),
    board: Annotated[
        str | None,
        option(
            "BOARD",
            "chessboard:9x6:25mm (inner corners), charuco:8x6:40mm:30mm (squares, square, "
            "marker), circles:7x5:20mm, acircles:4x11:20mm or aprilgrid:6x6:88mm:0.3 (tags, tag, "
            "gap). With none, the scene's own features are used.",
            "--board",
        ),
    ] = None,
    intrinsics: Annotated[
        Path | None, option("FILE", "Keep this camera file's lenses. Its poses are ignored.")
    ] = None,
    take: Take = None,
    fisheye: Annotated[
        bool, typer.Option("--fisheye", help="Fit the equidistant model, for very wide lenses.")
    ] = False,
    raw: Raw = None,
    always_use: AlwaysUse = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the cameras' lenses and poses, from a board or from the scene."""
    from stenope.workflows.calibrating.poses import calibrate_poses

    with progress_bar() as progress:
        result = calibrate_poses(
            source,
            output,
            board=board,
            intrinsics=intrinsics,
            take=take,
            fisheye=fisheye,
            raw=raw,
            always_use=always_use,
            overwrite=overwrite,
            progress=progress,
        )
    if result.files["kept_in_use"]:
        _say_how_to_use("cameras", output)
    if as_json:
        return print_json(result.summary())
    solution = result.solution
    scale, unit = (1000, "mm") if solution.metric else (1, "arbitrary")
    nearest = {view: [other, _figure(scale * gap)] for other, view, gap in solution.baselines()}
    rows = (
        [
            name,
            _figure(camera.intrinsics[0, 0]),
            _share(result.focal_uncertainties.get(name)),
            _figure(solution.fits[name].rms_px if name in solution.fits else None, 2),
            *nearest.get(name, ["", ""]),
        ]
        for name, camera in solution.cameras.items()
    )
    print_table(
        ["View", "Focal, px", "Within", "RMS, px", "Nearest view", f"Baseline, {unit}"], rows
    )
    held_out = f", {solution.held_out_rms_px:.3f} px held out" if solution.held_out_rms_px else ""
    print(f"RMS error {solution.rms_px:.3f} px{held_out}.")
    return print(f"Wrote {result.files['file']} and {result.files['report']}.")


def _figure(value: float | None, digits: int = 5) -> str:
    return "-" if value is None else f"{value:.{digits}g}"


def _with_interval(value: float, interval: tuple[float, float]) -> str:
    return f"{_figure(value)} ±{_figure(max(abs(end - value) for end in interval), 2)}"


def _share(uncertainty: float | None) -> str:
    if uncertainty is None:
        return "given"
    return "unknown" if math.isinf(uncertainty) else f"±{uncertainty:.2%}"


def _say_how_to_use(kind: str, output: Path) -> None:
    note(
        f"To choose otherwise, give 'stenope denoise' --{kind} {output}, "
        "or calibrate again with --use."
    )

"""``stenope export``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from stenope.cli.terminal import (
    AsJson,
    OutputFolder,
    Overwrite,
    counted,
    option,
    print_json,
    progress_bar,
)


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    result: Annotated[
        Path, typer.Argument(metavar="RESULT", help="The output folder of 'stenope denoise'.")
    ],
    output: OutputFolder,
    kind: Annotated[str, option("KIND", "png8, png16, video, colmap, nerfstudio or ply.", "--as")],
    views: Annotated[
        str | None, option("LIST", "Only these: names, patterns or positions.")
    ] = None,
    instants: Annotated[str | None, option("LIST", "Only these: names or positions.")] = None,
    cameras: Annotated[Path | None, option("FILE", "For a result that holds none.")] = None,
    curve: Annotated[str | None, option("srgb|none", "By default sRGB, if linear.")] = None,
    white_balance: Annotated[
        str | None, option("auto|none|R,G,B", "By default auto, for a sensor's own counts.")
    ] = None,
    black_level: Annotated[float | None, option("B", "The count to show as black.")] = None,
    white_level: Annotated[float | None, option("W", "The count to show as white.")] = None,
    frame_rate: Annotated[
        float | None, option("HZ", "Of videos. By default the input's, or 10.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a denoised result as pictures, videos, a COLMAP or nerfstudio scene, or a cloud."""
    from stenope.workflows.export import export_result

    with progress_bar() as progress:
        record = export_result(
            result,
            output,
            kind.lower(),
            views=views,
            instants=instants,
            cameras=cameras,
            curve=curve and curve.lower(),
            white_balance=white_balance and white_balance.lower(),
            black_level=black_level,
            white_level=white_level,
            frame_rate=frame_rate,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_json(record)
    else:
        print(_summary(record, output))


def _summary(record: dict[str, Any], output: Path) -> str:
    lines = [f"Wrote {counted(len(record['files']), 'file')} in {output}."]
    if "scale" in record:
        lines.append(f"Scale: each sample is the count times {record['scale']:.12g}, rounded.")
    if rendering := record.get("rendering"):
        gains = ",".join(f"{gain:.3g}" for gain in rendering["white_balance"])
        lines.append(
            f"White is {rendering['white']:.5g} counts above black; "
            f"white balance {gains}; curve {rendering['curve']}."
        )
    if "points" in record:
        lines.append(f"Points: {record['points']:,}")
    return "\n".join(lines)

"""``stenope add-noise``, ``average`` and ``evaluate``: what it takes to measure a denoiser."""

from pathlib import Path
from typing import Annotated

import typer

from stenope.cli.inputs import Pages, Raw
from stenope.cli.terminal import (
    AsJson,
    Instants,
    OutputFolder,
    Overwrite,
    Take,
    option,
    print_json,
    print_table,
    progress_bar,
)

_SCORES = {
    "psnr_db": ("PSNR, dB", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "rmse": ("RMSE", ".4g"),
    "median_error": ("Median error", ".4g"),
    "compared_share": ("Compared", ".1%"),
    "missing_share": ("Missing", ".1%"),
}


def register(app: typer.Typer) -> None:
    app.command()(add_noise)
    app.command()(average)
    app.command()(evaluate)


def add_noise(
    source: Annotated[Path, typer.Argument(metavar="CLEAN", help="A folder of clean views.")],
    output: OutputFolder,
    kappa: Annotated[
        float | None, option("K", "Counts per photon. With no --tau2 either, the thesis's 38.")
    ] = None,
    tau2: Annotated[float | None, option("X", "Variance of added Gaussian noise.")] = None,
    black_level: Annotated[float, option("B", "The value of no light.")] = 0.0,
    seed: Annotated[int, option("N", "Another gives other noise.")] = 0,
    pages: Pages = None,
    raw: Raw = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Add the thesis's noise, K × Poisson(value / K), to clean views. Nothing is clipped."""
    from stenope.workflows.add_noise import add_noise_to_files

    with progress_bar() as progress:
        record = add_noise_to_files(
            source,
            output,
            tau2=tau2,
            kappa=kappa,
            black_level=black_level,
            seed=seed,
            pages=pages,
            raw=raw,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_json(record)
    else:
        noise = "--tau2 {tau2:g} --kappa {kappa:g} --black-level {black_level:g}"
        print(f"Wrote {len(record['files'])} noisy views to {output}.")
        print(f"Their noise is {noise.format(**record['noise'])}")


def average(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT", help="A session, a folder per camera, or one camera's frames."
        ),
    ],
    output: OutputFolder,
    take: Take = None,
    instants: Instants = None,
    raw: Raw = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Average a still take for each view: a reference for real noise."""
    from stenope.workflows.average import average_files

    with progress_bar() as progress:
        record = average_files(
            source,
            output,
            take=take,
            instants=instants,
            raw=raw,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_json(record)
        return
    deviations = ("noise_deviation", "mean_deviation")
    rows = [
        [view["name"], view["frames"]]
        + ["unknown" if view[key] is None else f"{view[key]:.3g}" for key in deviations]
        for view in record["views"]
    ]
    print_table(["View", "Frames", "Noise of a frame", "Noise of the mean"], rows)
    print(f"Results: {output / 'views'}")


def evaluate(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="An output, folder or image.")],
    reference: Annotated[
        Path, typer.Argument(metavar="REFERENCE", help="The truth, under the same names.")
    ],
    peak: Annotated[
        float | None, option("X", "Full scale. By default, that of the reference's bit depth.")
    ] = None,
    clip: Annotated[bool, typer.Option("--clip", help="Cut results to 0..peak first.")] = False,
    depth: Annotated[bool, typer.Option("--depth", help="Score depth maps, with holes.")] = False,
    reference_scale: Annotated[
        float | None, option("X", "Multiply the reference. Integer depth is mm by default.")
    ] = None,
    pages: Pages = None,
    as_json: AsJson = False,
) -> None:
    """Score results against a reference: PSNR and SSIM, or the error of depth with holes."""
    from stenope.workflows.evaluate import evaluate_files

    with progress_bar() as progress:
        scores = evaluate_files(
            result,
            reference,
            depth=depth,
            peak=peak,
            clip=clip,
            reference_scale=reference_scale,
            pages=pages,
            progress=progress,
        )
    if as_json:
        print_json(scores)
        return
    keys = [key for key in _SCORES if key in scores]
    rows = [
        [row["name"], *(format(row[key], _SCORES[key][1]) for key in keys)]
        for row in [*scores["views"], scores | {"name": "Mean"}]
    ]
    print_table(["View", *(_SCORES[key][0] for key in keys)], rows)
    if scores["peak"]:
        print(f"Peak: {scores['peak']:g}")

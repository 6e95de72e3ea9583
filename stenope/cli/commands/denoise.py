"""``stenope denoise``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stenope.cli.inputs import Pages, Raw
from stenope.cli.terminal import (
    LARGE_JOBS,
    AsJson,
    Instants,
    Memory,
    OutputFolder,
    Overwrite,
    Scheduler,
    Take,
    Workers,
    counted,
    note,
    option,
    print_json,
    progress_bar,
)
from stenope.model.errors import InputError

if TYPE_CHECKING:
    from stenope.denoise.options import DenoiseOptions

_SAMPLED_DEPTHS = 3


_noise = partial(option, panel="Noise: measured from the views unless it is given")
_geometry = partial(option, panel="Geometry: found from the names and pictures unless it is given")
_thesis = partial(option, panel="For the methods pca and tensor")
_large = partial(option, panel=LARGE_JOBS)


def register(app: typer.Typer) -> None:
    app.command()(denoise)


def denoise(
    source: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help="Pictures, stacks, videos or a session."),
    ],
    output: OutputFolder,
    method: Annotated[str, option("NAME", "refined, or the thesis's pca or tensor.")] = "refined",
    fast: Annotated[bool, typer.Option("--fast", help="Less effort, for a test shot.")] = False,
    neighbours: Annotated[
        int | None,
        option("N", "Also use N instants either side, following motion; 3, and 0 for none."),
    ] = None,
    take: Take = None,
    pages: Pages = None,
    raw: Raw = None,
    backend: Annotated[str, option("NAME", "cpu, the only one so far.")] = "cpu",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    noise: Annotated[Path | None, _noise("FILE", "From 'stenope calibrate noise'.")] = None,
    tau2: Annotated[float | None, _noise("X", "Variance in the dark, in counts².")] = None,
    kappa: Annotated[float | None, _noise("Y", "Variance added by each count of signal.")] = None,
    black_level: Annotated[float | None, _noise("B", "The value that no light gives.")] = None,
    white_level: Annotated[float | None, _noise("W", "Where the sensor saturates.")] = None,
    bayer: Annotated[str | None, _noise("RGGB", "The files are mosaics of this pattern.")] = None,
    cameras: Annotated[
        Path | None, _geometry("FILE", "A camera file or folder, in any of the known formats.")
    ] = None,
    grid: Annotated[str | None, _geometry("RxC", "Rows and columns, filled row by row.")] = None,
    patch_size: Annotated[int | None, _thesis("PX", "A patch's side; 8 by default.")] = None,
    stride: Annotated[int | None, _thesis("PX", "Between reference patches; 4.")] = None,
    group_size: Annotated[int | None, _thesis("K", "Locations in a group; 28.")] = None,
    search_radius: Annotated[int | None, _thesis("PX", "Half the search window; 10.")] = None,
    depth: Annotated[str | None, _thesis("best|sampled", "Winner takes all, or drawn.")] = None,
    depth_samples: Annotated[
        int | None, _thesis("N", f"Drawn depth maps to average over; {_SAMPLED_DEPTHS}.")
    ] = None,
    seed: Annotated[int | None, _thesis("N", "Of those draws; 0.")] = None,
    views: Annotated[
        str | None, _large("LIST", "Only these views: names, patterns such as cam0*, or positions.")
    ] = None,
    instants: Instants = None,
    memory: Memory = None,
    tile_size: Annotated[
        int | None, _large("PX", "A tile's side. By default only large jobs are tiled.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Denoise all views together, and write them with depth maps and a report."""
    from stenope.formats.view_names import parse_grid
    from stenope.jobs.resources import Resources, parse_memory
    from stenope.workflows.denoising import DenoiseSettings, denoise_files

    if backend.lower() != "cpu":
        raise InputError(
            f"--backend is '{backend}', and this version of Stenope has only the cpu back end. "
            "Leave the option out."
        )
    subspace = {
        "patch_px": patch_size,
        "stride_px": stride,
        "group_size": group_size,
        "search_radius_px": search_radius,
        "depth_samples": _depth_samples(depth, depth_samples),
    }
    settings = DenoiseSettings(
        options=_options(method.lower(), fast, neighbours, subspace, seed),
        noise=noise,
        tau2=tau2,
        kappa=kappa,
        black_level=black_level,
        white_level=white_level,
        cameras=cameras,
        grid=None if grid is None else parse_grid(grid),
        bayer=None if bayer is None else bayer.upper(),
        take=take,
        views=views,
        instants=instants,
        tile_px=tile_size,
        pages=pages,
        raw=raw,
    )
    resources = Resources(parse_memory(memory), workers, scheduler)
    try:
        with progress_bar() as progress:
            record = denoise_files(
                source,
                output,
                settings,
                resources=resources,
                overwrite=overwrite,
                progress=progress,
            )
    except KeyboardInterrupt:
        note("Stopped. The same command goes on from the finished work.")
        raise
    if as_json:
        print_json(record)
    else:
        print(_summary(record, output))


def _depth_samples(depth: str | None, samples: int | None) -> int | None:
    if depth not in (None, "best", "sampled"):
        raise InputError(f"--depth is '{depth}'. Give best or sampled.")
    if depth is None:
        return samples
    if samples is not None and bool(samples) != (depth == "sampled"):
        raise InputError(f"--depth {depth} and --depth-samples {samples} disagree. Leave one out.")
    return (samples or _SAMPLED_DEPTHS) if depth == "sampled" else 0


def _options(
    method: Any, fast: bool, neighbours: int | None, subspace: dict[str, Any], seed: int | None
) -> "DenoiseOptions":
    from stenope.denoise.options import DenoiseOptions
    from stenope.denoise.thesis.options import SubspaceOptions

    given = {name: value for name, value in subspace.items() if value is not None}
    # Made first, so that a choice which does not fit the method is refused before its values.
    options = DenoiseOptions(method, fast, SubspaceOptions() if given else None, neighbours)
    if method == "refined":
        return options
    given.setdefault("stride_px", min(SubspaceOptions.stride_px, given.get("patch_px", 8)))
    return DenoiseOptions(method, subspace=SubspaceOptions(**given, method=method, seed=seed or 0))


def _summary(record: dict[str, Any], output: Path) -> str:
    from stenope.report.page import number

    views, instants, noise = (
        len(record["views"]),
        len(record["inputs"]["instants"]),
        record["noise"],
    )
    what = counted(views, "view") + f" at {instants} instants" * (instants > 1)
    return (
        f"Denoised {what} in {record['timings_s']['total']:.1f} s.\n"
        f"Noise ({noise['source']}): tau2 {number(noise['tau2'])}; kappa {number(noise['kappa'])}\n"
        f"Results: {output / 'views'}\n"
        f"Report:  {output / 'report.html'}"
    )

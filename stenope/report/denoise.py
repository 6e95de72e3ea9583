"""The report of ``stenope denoise``."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from markupsafe import Markup

from stenope.report.layers import DENOISED, RECORDED, Layers, Window
from stenope.report.page import number, write_page
from stenope.report.pictures import colour_map
from stenope.report.plots import CHANNEL_COLOURS, PALETTE, PlotSeries, plot
from stenope.report.viewer import embedded_viewer

_CURVE_BINS = 12
_CURVE_SAMPLES = 30_000
_LEAST_IN_BIN = 50
_RIGHT_RESIDUAL = (0.7, 1.3)
_COLUMNS = {
    "name": "View",
    "tau2": "τ²",
    "kappa": "κ",
    "bayer": "Mosaic",
    "gain": "Gain",
    "vignetting": "Vignetting",
    "hot_pixels": "Hot pixels",
    "row_noise": "Row noise",
    "correction_px": "Moved by, px",
    "rotation_deg": "Turned by, °",
    "helping_views": "Helping views",
    "helping_instants": "Helping instants",
    "residual_ratio": "Removed ÷ expected",
    "fault": "Fault",
}
_HUNDREDTHS = (
    "vignetting",
    "correction_px",
    "rotation_deg",
    "helping_views",
    "helping_instants",
    "residual_ratio",
)


@dataclass(frozen=True, eq=False)
class ShownView:
    """The view that the report looks at closely, thinned if it is large.

    Attributes:
        close_up: the part of it to show with every pixel.
        level, removed, variance: (row, column, channel) at each recorded sample: the result, the
            input less the result (NaN where that means nothing), and the noise model's variance.
        helping_views: (row, column).
    """

    name: str
    instant: str
    close_up: Window
    level: np.ndarray
    removed: np.ndarray
    variance: np.ndarray
    helping_views: np.ndarray | None


def write_denoise_report(
    path: Path,
    record: Mapping[str, Any],
    shown: ShownView,
    layers: Mapping[str, Callable[[], Layers]],
    places: np.ndarray,
) -> None:
    """Write the page for a run's ``record``, as ``run.json`` holds it.

    Args:
        layers: of each view at the shown instant, made when they are called for.
        places: the (view, 2) pinholes, to the right of the middle one and below it.
    """
    views, helping, own = record["views"], shown.helping_views, layers[shown.name]().layers
    write_page(
        path,
        "denoise.html",
        title="Denoised views",
        subtitle=str(record["inputs"]["folder"]),
        record=record,
        name=shown.name,
        instant=shown.instant,
        outcome=_outcome(views),
        facts=_facts(record),
        notices=record["warnings"],
        viewer=embedded_viewer(layers, shown.name),
        close_up=[own[name].picture(shown.close_up, True) for name in (RECORDED, DENOISED)],
        helping=None if helping is None else colour_map(helping, 1, None, cv2.COLORMAP_VIRIDIS),
        residual_plot=_residual_plot(shown),
        places_plot=_places_plot(views, places) if len(views) > 1 else None,
        found=_found(record),
        view_table=_view_table(record),
    )


def _outcome(views: Sequence[Mapping[str, Any]]) -> str:
    alone = sum(view["fault"] is not None for view in views)
    if len(views) == 1:
        how = "One view was denoised."
    elif alone:
        how = f"{len(views)} views were denoised, {alone} of them without the others' help."
    else:
        how = f"All {len(views)} views were denoised together."
    if instants := _median_of(views, "helping_instants"):
        cameras = _median_of(views, "helping_views") or 1
        how += f" A typical pixel drew on {instants:.1f} instants"
        how += f" of each of {cameras:.1f} cameras." if len(views) > 1 else "."
    ratio = _median_of(views, "residual_ratio")
    return how if ratio is None else f"{how} {_on_removed(ratio)}"


def _facts(record: Mapping[str, Any]) -> list[tuple[str, Any]]:
    views, noise = record["views"], record["noise"]
    sizes = {"{}×{}".format(*view["size_px"]) for view in views}
    instants = len(record["inputs"]["instants"])
    fast = ", fast" if record["settings"]["options"]["fast"] else ""
    return [
        ("Views", f"{len(views)} of {sizes.pop() if len(sizes) == 1 else 'several sizes'}"),
        *([("Instants", instants)] if instants > 1 else []),
        ("Method", record["method"] + fast),
        (
            f"Noise, {noise['source']}",
            f"τ² {_typical(noise['tau2'])}, κ {_typical(noise['kappa'])}",
        ),
        ("Removed ÷ expected", _median_of(views, "residual_ratio")),
        ("Time", f"{record['timings_s']['total']:.1f} s"),
    ]


def _typical(values: Any) -> str:
    return number(float(np.median(values)))


def _median_of(views: Sequence[Mapping[str, Any]], key: str) -> float | None:
    values = [view[key] for view in views if view[key] is not None]
    return float(np.median(values)) if values else None


def _on_removed(ratio: float) -> str:
    if _RIGHT_RESIDUAL[0] <= ratio <= _RIGHT_RESIDUAL[1]:
        return "What was removed is as strong as the noise."
    meaning = (
        "The noise is weaker than the model says, or some of it is left."
        if ratio < 1
        else "The noise is stronger than the model says, or detail went with it."
    )
    return f"What was removed has {ratio:.2f} times the variance of the noise model. {meaning}"


def _residual_plot(shown: ShownView) -> Markup:
    channels = shown.level.shape[2]
    step = int(np.sqrt(shown.level[..., 0].size / _CURVE_SAMPLES)) | 1
    styles = (
        zip(("red", "green", "blue"), CHANNEL_COLOURS, strict=True)
        if channels == 3
        else [("removed", PALETTE[0])]
    )
    series = []
    for channel, (label, colour) in enumerate(styles):
        parts = (
            part[::step, ::step, channel] for part in (shown.level, shown.removed, shown.variance)
        )
        level, removed, expected = _binned(*parts)
        series.append(PlotSeries(label, level, removed, "dots", colour))
        series.append(
            PlotSeries(
                "noise model" if channel == channels - 1 else "",
                level,
                expected,
                "dashes",
                PALETTE[-1],
            )
        )
    return plot(series, "Brightness, counts", "Variance", y_from_zero=True)


def _binned(level: np.ndarray, removed: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return (3, bin) means of brightness, of the squared residual and of the model's variance."""
    usable = np.isfinite(removed)
    level = level[usable].astype(np.float64)
    if not level.size:
        return np.zeros((3, 0))
    darkest, brightest = np.percentile(level, [0.5, 99.5])
    edges = np.linspace(darkest, brightest, _CURVE_BINS + 1)[1:-1]
    bins = np.searchsorted(edges, level)
    counts = np.bincount(bins)
    values = (level, np.square(removed[usable], dtype=np.float64), variance[usable])
    filled = counts >= _LEAST_IN_BIN
    return np.array([np.bincount(bins, value)[filled] / counts[filled] for value in values])


def _places_plot(views: Sequence[Mapping[str, Any]], places: np.ndarray) -> Markup:
    across, down = places.T
    labels = ("Right of the middle view", "Below it")
    alone = np.array([view["fault"] is not None for view in views])
    groups = [("denoised together", ~alone, PALETTE[0]), ("alone", alone, CHANNEL_COLOURS[0])]
    series = [
        PlotSeries(name, across[at], down[at], "dots", hue) for name, at, hue in groups if at.any()
    ]
    return plot(series, *labels, y_downward=True, equal_scales=True)


def _found(record: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Return the figures of the noise and geometry, without those that do not apply."""
    noise, geometry = record["noise"], record["geometry"]
    least, most = geometry["disparity_range"]
    if not geometry["calibrated"]:
        searched = ("Disparity searched, px a step", f"{least:.3g} to {most:.3g}")
    else:
        near, far = (f"{1 / end:.3g}" if end > 0 else "infinity" for end in (most, least))
        searched = ("Depth searched", f"{near} to {far}")
    rows = [
        ("τ², counts²", noise["tau2"]),
        ("κ, counts", noise["kappa"]),
        ("Black level", noise["black_level"]),
        ("Cut off below", noise["floor_level"]),
        ("Cut off above", noise["white_level"]),
        *([searched, ("Tie points", geometry["tie_points"])] if len(record["views"]) > 1 else []),
    ]
    return [(label, value) for label, value in rows if value is not None]


def _view_table(record: Mapping[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """Return headers and rows, without the columns that say nothing of any view."""
    placed = {view["name"]: view for view in record["geometry"]["views"]}
    views = [placed.get(view["name"], {}) | view for view in record["views"]]
    keys = [key for key in _COLUMNS if any(view.get(key) for view in views)]
    rows = [
        [
            f"{round(value, 2) + 0.0:.2f}" if key in _HUNDREDTHS and value is not None else value
            for key, value in zip(keys, map(view.get, keys), strict=True)
        ]
        for view in views
    ]
    return [_COLUMNS[key] for key in keys], rows

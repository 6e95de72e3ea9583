"""The pages of ``stenope tof truth`` and ``stenope tof denoise``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from markupsafe import Markup

from stenope.model.depth import DenoisedDepth, DepthFrame, DepthTruth, Pixel
from stenope.report.layers import Layers, range_layers
from stenope.report.page import number, write_page
from stenope.report.pictures import Display, colour_map, picture_uri, thinned
from stenope.report.plots import PALETTE, PlotSeries, plot
from stenope.report.viewer import embedded_viewer

_DOTS = 1500
_BINS = 16
_MASK_RGB = {
    Pixel.HOLE: (40, 42, 48),
    Pixel.VALID: (205, 210, 218),
    Pixel.FLYING: (217, 69, 61),
    Pixel.FILLED: (47, 111, 222),
    Pixel.WRAPPED: (232, 163, 61),
}


def write_truth_report(
    path: Path, name: str, first: DepthFrame, truth: DepthTruth, record: Mapping[str, Any]
) -> None:
    """Write the page on a mean of frames, of which ``first`` is shown beside it."""
    depth_m, amplitude, motion = truth.frame.depth_m, truth.frame.amplitude, truth.motion
    deviation_mm, frames = 1000 * truth.deviation_m, np.arange(record["frames"])
    shifts = [PlotSeries(axis, frames, motion.shifts_px[:, i]) for i, axis in enumerate("xy")]
    facts = [
        ("Frames", record["frames"]),
        ("Still", "yes" if record["still"] else "no"),
        ("Noise of a frame", _millimetres(record["deviation_m"])),
        ("Uncertainty of the mean", _millimetres(record["uncertainty_m"])),
        ("Drift", f"{motion.drift_px:.2f} px, {_millimetres(motion.drift_m)}"),
        ("Valid", f"{record['valid_share']:.1%}"),
        *_scale_facts(record),
    ]
    write_page(
        path,
        "tof_truth.html",
        title="Time-of-flight ground truth" if record["still"] else "The mean of a moving scene",
        subtitle=name,
        facts=facts,
        notices=record["warnings"],
        outcome=f"The mean of {len(frames)} frames is typically good to "
        f"{_millimetres(record['uncertainty_m'])}, in {record['valid_share']:.0%} of the pixels.",
        after=colour_map(depth_m),
        relief=_reliefs(first.depth_m, depth_m, truth.deviation_m),
        amplitude=None if amplitude is None else picture_uri(_grey(amplitude), lossless=True),
        deviation=colour_map(deviation_mm, low=0, palette=cv2.COLORMAP_VIRIDIS),
        count=colour_map(truth.count.astype(np.float32), 0, len(frames), cv2.COLORMAP_VIRIDIS),
        by_amplitude=None
        if amplitude is None
        else _noise_plot(amplitude, deviation_mm, "Amplitude"),
        by_range=_noise_plot(depth_m, deviation_mm, "Depth, m"),
        shifts=plot(shifts, "Frame", "Shift, px"),
        offsets=plot(
            [PlotSeries("", frames, 1000 * motion.offsets_m)], "Frame", "Change of range, mm"
        ),
    )


def write_denoise_report(
    path: Path,
    name: str,
    noisy: DepthFrame,
    result: DenoisedDepth,
    truth_m: np.ndarray | None,
    errors_m: tuple[np.ndarray, np.ndarray] | None,
    record: Mapping[str, Any],
) -> None:
    """Write the page on a run. ``errors_m`` are the shown frame's, before and after."""
    depth_m, frames = result.frame.depth_m, record["frames"]
    facts = [
        ("Frames", len(frames)),
        ("Method", record["method"]),
        ("Noise of the input", _millimetres(record["noise_m"])),
        ("Valid", f"{record['valid_share']:.1%}"),
        ("Flying", f"{record['flying_share']:.2%}"),
        *_scale_facts(record),
    ]
    reference = record["truth"] and record["truth"]["reference"]
    layers = range_layers(noisy.depth_m, depth_m, result.noise_m, errors_m, reference)
    size_px = depth_m.shape[1], depth_m.shape[0]
    outcome = (
        f"{len(frames)} frames were filtered." if len(frames) > 1 else "One frame was filtered."
    )
    if record.get("gain_db") is None:
        outcome += " No truth was given, so the error is not known."
    else:
        outcome += (
            f" The RMS error went from {_millimetres(record['input_rmse_m'])} to "
            f"{_millimetres(record['rmse_m'])}, against {reference}."
        )
        facts.append(("Gain on the truth", f"{record['gain_db']:.1f} dB"))
    write_page(
        path,
        "tof_denoise.html",
        title="Time-of-flight denoising",
        subtitle=name,
        record=record,
        facts=facts,
        notices=record["warnings"],
        outcome=outcome,
        viewer=embedded_viewer({name: lambda: Layers(size_px, layers)}, name),
        relief=_reliefs(noisy.depth_m, depth_m, result.noise_m),
        section=_cross_section(noisy.depth_m, depth_m, truth_m),
        noise=colour_map(1000 * result.noise_m, low=0, palette=cv2.COLORMAP_VIRIDIS),
        contexts=colour_map(result.contexts.astype(np.float32), 0, max(result.contexts.max(), 1)),
        mask=picture_uri(np.array(list(_MASK_RGB.values()), np.uint8)[thinned(result.mask)], True),
        history=_history(frames) if len(frames) > 1 else None,
    )


def _millimetres(length_m: float) -> str:
    return f"{number(1000 * length_m)} mm"


def _scale_facts(record: Mapping[str, Any]) -> list[tuple[str, str]]:
    facts = [("Typical depth", f"{record['typical_depth_m']:.2f} m")]
    if unit_m := record["assumed_unit_m"]:
        facts.append(("Unit", f"{'metres' if unit_m == 1 else 'millimetres'} were assumed"))
    facts.append(
        ("Wrap distance", f"{record['wrap_m']:.3g} m" if record["wrap_m"] else "none seen")
    )
    if record["wrapped_share"]:
        facts.append(("Past the wrap", f"{record['wrapped_share']:.1%}"))
    return facts


def _grey(image: np.ndarray) -> np.ndarray:
    return Display.fit(image).show(thinned(image))


def _reliefs(before_m: np.ndarray, after_m: np.ndarray, noise_m: np.ndarray) -> list[str]:
    """Return two depth maps as relief, in which noise is plain to see."""
    steep_m = 3 * float(np.nanmedian(noise_m)) or 1.0
    return [_relief(depth_m, steep_m) for depth_m in (before_m, after_m)]


def _relief(depth_m: np.ndarray, steep_m: float) -> str:
    down, across = np.gradient(depth_m)
    return picture_uri(Display(-1, 1).show(thinned(np.tanh((down + across) / steep_m))))


def _noise_plot(cause: np.ndarray, deviation_mm: np.ndarray, label: str) -> Markup:
    """Plot a sample of the pixels, and the median of each of a few equal groups of them."""
    known = np.isfinite(cause + deviation_mm)
    order = np.argsort(cause[known])
    x, y = cause[known][order], deviation_mm[known][order]
    groups = zip(*(np.array_split(v, _BINS) for v in (x, y)), strict=True)
    medians = np.array([np.median(pair, axis=1) for pair in groups if len(pair[0])]).reshape(-1, 2)
    shown = np.flatnonzero(y <= 2.5 * medians[:, 1].max(initial=0))[: int(0.995 * len(x))]
    shown = shown[:: len(shown) // _DOTS + 1]
    series = [
        PlotSeries("Pixels", x[shown], y[shown], "dots", PALETTE[-1]),
        PlotSeries("Median", medians[:, 0], medians[:, 1], colour=PALETTE[0]),
    ]
    return plot(series, label, "Deviation of a frame, mm", y_from_zero=True)


def _cross_section(
    before_m: np.ndarray, after_m: np.ndarray, truth_m: np.ndarray | None
) -> tuple[int, Markup]:
    """Return the row nearest the middle among the fuller ones, and its plot."""
    counts = np.isfinite(before_m).sum(axis=1)
    full = np.flatnonzero(counts >= 0.8 * counts.max())
    row = int(full[np.argmin(np.abs(full - len(counts) // 2))])
    columns = np.arange(before_m.shape[1])
    series = [
        PlotSeries("Input", columns, before_m[row], "dots", PALETTE[-1]),
        PlotSeries("Result", columns, after_m[row], colour=PALETTE[0]),
    ]
    if truth_m is not None:
        series.append(PlotSeries("Truth", columns, truth_m[row], "dashes", PALETTE[1]))
    return row, plot(series, "Column", "Depth, m")


def _history(frames: Sequence[Mapping[str, Any]]) -> Markup:
    labels = {"noise_m": "Typical noise", "input_rmse_m": "RMS error before", "rmse_m": "and after"}
    series = [
        PlotSeries(label, range(len(frames)), [1000 * frame.get(key, np.nan) for frame in frames])
        for key, label in labels.items()
        if any(key in frame for frame in frames)
    ]
    return plot(series, "Frame", "mm", y_from_zero=True)

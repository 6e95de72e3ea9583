"""The report of a noise calibration: each camera's curve, fit, residuals and maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from markupsafe import Markup

from stenope.model.profile import ChannelNoise, FixedPattern, Interval, NoiseProfile
from stenope.report.page import number, write_page
from stenope.report.pictures import ColourMap, Display, colour_map, picture_uri, thinned
from stenope.report.plots import CHANNEL_COLOURS, PALETTE, PlotSeries, plot

_LEFT_OUT_COLOURS = {
    "clipped": (255, 196, 0),
    "hot": (255, 60, 0),
    "moving": (230, 40, 140),
    "erratic": (0, 200, 255),
}
_GREY = PALETTE[-1]


@dataclass(frozen=True, eq=False)
class ChannelCurve:
    """(point,) means, variances, their standard errors, and whether each was fitted."""

    mean: np.ndarray
    variance: np.ndarray
    error: np.ndarray
    fitted: np.ndarray


@dataclass(frozen=True, eq=False)
class Evidence:
    """The mean picture, the masks of the pixels left out of the fit, and the lamp's flicker."""

    picture: np.ndarray
    left_out: Mapping[str, np.ndarray]
    flicker: float
    frame_count: int


@dataclass(frozen=True, eq=False)
class CameraSection:
    """One camera's part of the page, drawn already so that its pixels need not be kept."""

    name: str
    rows: list[list[object]]
    facts: list[tuple[str, object]]
    curve: Markup
    residuals: Markup
    picture_uri: str
    maps: list[tuple[ColourMap, str]]
    defect_count: int | None


def section(
    name: str,
    profile: NoiseProfile,
    curves: Sequence[ChannelCurve],
    evidence: Evidence,
    pattern: FixedPattern | None,
    section_count: int,
) -> CameraSection:
    """Draw one camera's part. Pictures are smaller where there are many parts."""
    side_px = 640 if section_count <= 4 else 240
    defect_count = int(pattern.defects.sum()) if pattern else None
    facts: list[tuple[str, object]] = [
        ("Settings", profile.readout.describe_settings()),
        ("Serial", profile.readout.serial),
        ("Frames", evidence.frame_count),
        ("White level", profile.white_level),
        ("Flicker taken out", f"{evidence.flicker:.2%}"),
        *((key.capitalize(), f"{mask.mean():.2%}") for key, mask in evidence.left_out.items()),
        ("Defective pixels", defect_count),
    ]
    return CameraSection(
        name,
        [_row(name, channel) for channel in profile.channels],
        [fact for fact in facts if fact[1] is not None],
        *_plots(profile.channels, curves),
        _marked_picture(evidence, side_px),
        _maps(pattern, side_px) if pattern else [],
        defect_count,
    )


def write_report(
    path: Path, source: str, sections: Sequence[CameraSection], warnings: Sequence[str]
) -> None:
    """Write the page."""
    write_page(
        path,
        "noise_calibration.html",
        title="Noise calibration",
        subtitle=source,
        sections=sections,
        rows=[row for one in sections for row in one.rows],
        warnings=warnings,
    )


def _row(name: str, noise: ChannelNoise) -> list[object]:
    def within(value: float, interval: Interval | None) -> str:
        doubt = f" ± {number((interval[1] - interval[0]) / 2, 2)}" if interval else ""
        return number(value, 4) + doubt

    linear = noise.linear_range and " to ".join(number(end) for end in noise.linear_range)
    return [
        *(name, noise.channel, within(noise.tau2, noise.tau2_interval)),
        *(within(noise.kappa, noise.kappa_interval), number(noise.black_level, 4), linear),
        None if noise.bend is None else f"{noise.bend:+.1%}",
    ]


def _plots(
    channels: Sequence[ChannelNoise], curves: Sequence[ChannelCurve]
) -> tuple[Markup, Markup]:
    colours = CHANNEL_COLOURS if len(channels) == 3 else PALETTE
    points, residuals = [], []
    for noise, curve, colour in zip(channels, curves, colours, strict=False):
        line = noise.tau2 + noise.kappa * (curve.mean - (noise.black_level or 0))
        percent = 100 / np.where(line > 0, line, np.nan)
        off = (curve.variance - line) * percent
        for chosen, label, shade in (
            (curve.fitted, noise.channel, colour),
            (~curve.fitted, "", _GREY),
        ):
            points.append(
                PlotSeries(label, curve.mean[chosen], curve.variance[chosen], "dots", shade)
            )
            residuals.append(PlotSeries(label, curve.mean[chosen], off[chosen], "dots", shade))
        points.append(PlotSeries("", curve.mean, line, "line", colour))
    for sign, label in ((2, "twice the standard error"), (-2, "")):
        residuals.append(
            PlotSeries(label, curve.mean, sign * curve.error * percent, "dashes", _GREY)
        )
    return (
        plot(points, "Mean, counts", "Variance, counts²", y_from_zero=True),
        plot(residuals, "Mean, counts", "Variance off the line, %", y_from_zero=True),
    )


def _marked_picture(evidence: Evidence, side_px: int) -> str:
    picture = thinned(evidence.picture, side_px).mean(axis=2, keepdims=True)
    shown = np.repeat(Display.fit(picture).show(picture), 3, axis=2)
    for key, mask in evidence.left_out.items():
        marked = thinned(mask, side_px)
        shown[marked] = shown[marked] // 4 + np.array(_LEFT_OUT_COLOURS[key]) * 3 // 4
    return picture_uri(shown)


def _maps(pattern: FixedPattern, side_px: int) -> list[tuple[ColourMap, str]]:
    def drawn(values: np.ndarray) -> ColourMap:
        return colour_map(thinned(values, side_px).mean(axis=2), palette=cv2.COLORMAP_VIRIDIS)

    maps = [
        (drawn(counts), "Dark signal, counts" + ("" if us is None else f", at {us:g} µs"))
        for us, counts in pattern.darks.items()
    ]
    if pattern.response is not None:
        maps.append((drawn(100 * (pattern.response - 1)), "Response against the neighbours, %"))
    return maps

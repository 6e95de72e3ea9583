"""Small plots as inline SVG. Importing matplotlib would take longer than a test shot does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

PALETTE = ("#2f6fde", "#e0762b", "#2a9d6a", "#c2417a", "#7b5cd6", "#8a8f98")
CHANNEL_COLOURS = ("#d9453d", "#2a9d6a", "#2f6fde")

_WIDTH, _HEIGHT = 520, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 504, 12, 274


@dataclass(frozen=True, eq=False)
class PlotSeries:
    """Points of one colour. Those that are not finite are left out, and break a line."""

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dashes", "dots"] = "line"
    colour: str | None = None


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start_px: float
    end_px: float

    @classmethod
    def around(cls, values: np.ndarray, start_px: float, end_px: float) -> "_Axis":
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        margin = 0.05 * (high - low) if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 1.0
        return cls(low - margin, high + margin, start_px, end_px)

    @property
    def px_per_unit(self) -> float:
        return (self.end_px - self.start_px) / (self.high - self.low)

    def widened(self, px_per_unit: float) -> "_Axis":
        middle = (self.low + self.high) / 2
        half = abs(self.end_px - self.start_px) / px_per_unit / 2
        return _Axis(middle - half, middle + half, self.start_px, self.end_px)

    def place(self, values: ArrayLike) -> np.ndarray:
        return self.start_px + (np.asarray(values, float) - self.low) * self.px_per_unit

    def ticks(self) -> np.ndarray:
        rough = (self.high - self.low) / 6
        decade = 10.0 ** math.floor(math.log10(rough))
        step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= rough)
        return np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step


def plot(
    series: Sequence[PlotSeries],
    x_label: str,
    y_label: str,
    *,
    y_from_zero: bool = False,
    y_downward: bool = False,
    equal_scales: bool = False,
) -> Markup:
    """Return a plot and its legend, ready for a template. Series with no label are not listed."""
    xs = np.concatenate([[], *(np.ravel(one.x) for one in series)])
    ys = np.concatenate([[0.0] if y_from_zero else [], *(np.ravel(one.y) for one in series)])
    y_ends_px = (_TOP, _BOTTOM) if y_downward else (_BOTTOM, _TOP)
    x_axis, y_axis = _Axis.around(xs, _LEFT, _RIGHT), _Axis.around(ys, *y_ends_px)
    if equal_scales:
        scale = min(x_axis.px_per_unit, abs(y_axis.px_per_unit))
        x_axis, y_axis = x_axis.widened(scale), y_axis.widened(scale)
    marks, legend = [_frame(x_axis, y_axis, x_label, y_label)], []
    for index, one in enumerate(series):
        colour = escape(one.colour or PALETTE[index % len(PALETTE)])
        path = _path(x_axis.place(one.x).ravel(), y_axis.place(one.y).ravel(), one.style == "dots")
        dense = " dense" if np.size(one.x) > 300 else ""
        marks.append(f'<path class="{one.style}{dense}" stroke="{colour}" d="{path}"/>')
        if one.label:
            key = f'<i class="{one.style}" style="color:{colour}"></i>'
            legend.append(f"<span>{key}{escape(one.label)}</span>")
    return Markup(
        f'<svg class="plot" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="{escape(y_label)} against {escape(x_label)}">{"".join(marks)}</svg>'
        f'<div class="legend">{"".join(legend)}</div>'
    )


def _path(x_px: np.ndarray, y_px: np.ndarray, dots: bool) -> str:
    commands, joined = [], False
    for x, y in zip(x_px.tolist(), y_px.tolist(), strict=True):
        finite = math.isfinite(x + y)
        if finite:
            commands.append(f"{'L' if joined else 'M'}{x:.1f} {y:.1f}{'h0' if dots else ''}")
        joined = finite and not dots
    return "".join(commands)


def _frame(x_axis: _Axis, y_axis: _Axis, x_label: str, y_label: str) -> str:
    parts = []
    for tick in x_axis.ticks():
        x = f"{x_axis.place(tick):.1f}"
        parts.append(f'<path class="rule" d="M{x} {_TOP}V{_BOTTOM}"/>')
        parts.append(f'<text x="{x}" y="{_BOTTOM + 17}">{tick:g}</text>')
    for tick in y_axis.ticks():
        y = f"{y_axis.place(tick):.1f}"
        parts.append(f'<path class="rule" d="M{_LEFT} {y}H{_RIGHT}"/>')
        parts.append(f'<text class="end" x="{_LEFT - 6}" y="{y}" dy="4">{tick:g}</text>')
    parts.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 8}">{escape(x_label)}</text>')
    turned = f"translate(13 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
    parts.append(f'<text transform="{turned}">{escape(y_label)}</text>')
    return "".join(parts)

"""The layers of a result, as the viewer shows them in the console and in the reports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from stenope.formats.images import Window
from stenope.imaging.bayer import to_mosaic
from stenope.model.views import shifted_pattern
from stenope.report.pictures import Display, coloured, gradient_of, picture_uri

Read = Callable[[Window], np.ndarray]
"""Returns the (row, column, channel) values in a window. Nothing is read until it is shown."""

RECORDED, DENOISED = "Recorded", "Denoised"
REMOVED_DEVIATIONS = 3

# OpenCV names a pattern by its second row and column.
_DEMOSAIC = {
    "RGGB": cv2.COLOR_BayerBG2RGB,
    "BGGR": cv2.COLOR_BayerRG2RGB,
    "GRBG": cv2.COLOR_BayerGB2RGB,
    "GBRG": cv2.COLOR_BayerGR2RGB,
}


@dataclass(frozen=True, eq=False)
class Layer:
    """One picture of a view.

    Attributes:
        note: how to read it. A layer with none is only ever shown beside another.
        palette: one of OpenCV's, for false colour.
        beside: the name of the layer that it is compared with.
    """

    read: Read
    display: Display
    unit: str = ""
    note: str = ""
    palette: int | None = None
    bayer: str | None = None
    beside: str = RECORDED

    def picture(self, window: Window, lossless: bool) -> str:
        """Return the ``data:`` address of a window, whose step must be odd in a mosaic."""
        values = self.read(window)
        if self.palette is not None:
            return picture_uri(coloured(values[..., 0], self.display, self.palette), lossless)
        samples = self.display.show(values)
        if (pattern := _pattern_in(window, self.bayer)) and min(values.shape[:2]) > 2:
            samples = cv2.cvtColor(samples, _DEMOSAIC[pattern])
        return picture_uri(samples, lossless)

    def legend(self) -> dict[str, Any]:
        """Return what the viewer says under it."""
        scale = {"low": self.display.black, "high": self.display.white, "unit": self.unit}
        colours = None if self.palette is None else scale | {"gradient": gradient_of(self.palette)}
        return {"note": self.note, "beside": self.beside, "scale": colours}


@dataclass(frozen=True, eq=False)
class Layers:
    """All layers of one view at one instant, by name. ``size_px`` is (width, height)."""

    size_px: tuple[int, int]
    layers: Mapping[str, Layer]

    def shown(
        self,
        step: int,
        box: tuple[int, int, int, int] | None = None,
        only: str | None = None,
        lossless: bool = False,
    ) -> dict[str, Any]:
        """Return the viewer's document for every ``step``-th pixel of (x, y, width, height).

        It holds the pictures of all layers, or ``only`` of one and of the one beside it. Pixels
        are picked and not averaged, which would hide the noise.
        """
        x, y, width, height = box or (0, 0, *self.size_px)
        step |= any(layer.bayer for layer in self.layers.values())
        window = np.s_[y : y + height : step, x : x + width : step]
        choices = [name for name, layer in self.layers.items() if layer.note]
        names = list(self.layers)
        if only is not None:
            only = only if only in choices else choices[0]
            names = [name for name in names if name in (only, self.layers[only].beside)]
        return {
            "size_px": self.size_px,
            "origin_px": (x, y),
            "step": step,
            "legends": [{"name": name} | self.layers[name].legend() for name in choices],
            "pictures": {name: self.layers[name].picture(window, lossless) for name in names},
        }

    def values_at(self, x: int, y: int) -> list[dict[str, Any]]:
        """Return each layer's name, unit and channels at one pixel."""
        window = np.s_[y : y + 1, x : x + 1]
        return [
            {"name": name, "unit": layer.unit, "values": layer.read(window)[0, 0]}
            for name, layer in self.layers.items()
        ]


def held(values: np.ndarray) -> Read:
    """Return the reader of an array that is in memory."""
    return lambda window: np.atleast_3d(values)[window]


def view_layers(
    before: Read | None,
    after: Read,
    *,
    display: Display,
    bayer: str | None,
    variance: Callable[[np.ndarray], np.ndarray],
) -> dict[str, Layer]:
    """Return a view as recorded and denoised, and what was removed.

    ``variance`` gives that of the noise at the result's values. ``before`` is None if the
    recording is no longer there.
    """
    if before is None:
        return {DENOISED: Layer(after, display, "counts", "The recording is not in this session.")}

    def removed(window: Window) -> np.ndarray:
        noisy, clean = before(window), after(window)
        spread = np.broadcast_to(np.sqrt(variance(clean)), clean.shape)
        if noisy.shape != clean.shape and (pattern := _pattern_in(window, bayer)):
            clean, spread = (to_mosaic(one, pattern)[..., None] for one in (clean, spread))
        return _in_deviations(noisy - clean, spread)

    return {
        RECORDED: Layer(before, display, "counts", bayer=bayer),
        DENOISED: Layer(after, display, "counts", "Both sides are brightened alike."),
        "Removed": _removed_layer(removed),
    }


def depth_layers(
    depth: Read, confidence: Read | None, span: Display, unit: str
) -> dict[str, Layer]:
    """Return a view's depth, in ``unit``, and how sure it is. A unit of px makes it a disparity."""
    meaning = "Disparity, the shift from one view to the next." if unit == "px" else "Depth z."
    note = f"{meaning} Dark grey is unknown."
    layers = {"Depth": Layer(depth, span, unit, note, cv2.COLORMAP_TURBO, beside=DENOISED)}
    if confidence is not None:
        note = "How sure the depth is, from 0 to 1."
        layers["Confidence"] = Layer(
            confidence, Display(0, 1), "", note, cv2.COLORMAP_VIRIDIS, beside=DENOISED
        )
    return layers


def range_layers(
    before_m: np.ndarray | None,
    after_m: np.ndarray,
    noise_m: np.ndarray | float,
    errors_m: tuple[np.ndarray, np.ndarray] | None = None,
    reference: str = "",
) -> dict[str, Layer]:
    """Return the layers of a (row, column) ToF frame, with its errors against a ``reference``."""
    span, turbo = Display.spanning(after_m if before_m is None else before_m), cv2.COLORMAP_TURBO
    note = "Depth, on one scale for both sides. Dark grey is a hole."
    layers = {DENOISED: Layer(held(after_m), span, "m", note, turbo)}
    if before_m is not None:
        layers = {RECORDED: Layer(held(before_m), span, "m", palette=turbo)} | layers
        layers["Removed"] = _removed_layer(held(_in_deviations(before_m - after_m, noise_m)))
    if errors_m is not None:
        before_mm, after_mm = (1000 * np.abs(error_m) for error_m in errors_m)
        sizes, inferno = Display(0, Display.spanning(before_mm, 5).white), cv2.COLORMAP_INFERNO
        note = f"The distance from {reference}."
        layers["Error before"] = Layer(held(before_mm), sizes, "mm", palette=inferno)
        layers["Error"] = Layer(held(after_mm), sizes, "mm", note, inferno, beside="Error before")
    return layers


def _removed_layer(removed: Read) -> Layer:
    note = (
        f"What was removed, from −{REMOVED_DEVIATIONS} to {REMOVED_DEVIATIONS} deviations of the "
        "noise. It should show no trace of the scene."
    )

    def known(window: Window) -> np.ndarray:
        values = removed(window)
        return np.where(np.isnan(values), 0, values)

    return Layer(known, Display(-REMOVED_DEVIATIONS, REMOVED_DEVIATIONS), "deviations", note)


def _in_deviations(removed: np.ndarray, deviation: np.ndarray | float) -> np.ndarray:
    """In units of the noise, shadows count as much as highlights."""
    return np.divide(removed, deviation, out=np.zeros_like(removed), where=np.greater(deviation, 0))


def _pattern_in(window: Window, bayer: str | None) -> str | None:
    return shifted_pattern(bayer, window[1].start or 0, window[0].start or 0)

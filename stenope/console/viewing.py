"""What the page's viewer shows: a stored result, read a window at a time, or a test shot."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stenope.formats.footage import result_name
from stenope.formats.images import read_header, read_image
from stenope.formats.results import RECORD_NAME, read_record
from stenope.formats.session import Session, Take
from stenope.model.depth import DepthFrame
from stenope.model.errors import InputError
from stenope.model.noise import NoiseModel
from stenope.report.layers import (
    DENOISED,
    Layer,
    Layers,
    depth_layers,
    held,
    range_layers,
    view_layers,
)
from stenope.report.pictures import LONGEST_SIDE_PX, Display
from stenope.tof.scores import depth_error
from stenope.workflows.denoising.outcome import depth_unit
from stenope.workflows.export.result import open_result

VIEWABLE_COMMANDS = ("denoise", "tof denoise", "tof truth")

_SAMPLED_PX = 256


@dataclass(frozen=True, eq=False)
class Viewable:
    """Some views at some instants.

    Attributes:
        first: the view to begin with.
        layers: returns those of a view and an instant.
        facts: whatever else the page shows of it.
    """

    instants: Mapping[str, Sequence[str]]
    first: str
    layers: Callable[[str, str], Layers]
    subject: str = "Camera"
    facts: Mapping[str, Any] = field(default_factory=dict)

    def index(self) -> dict[str, Any]:
        """Return what the viewer can choose from."""
        instants = [{"name": name, "views": views} for name, views in self.instants.items()]
        return {"subject": self.subject, "instants": instants, "first": self.first, **self.facts}

    def pictures(
        self, view: str, instant: str, layer: str, box: tuple[int, int, int, int] | None
    ) -> dict[str, Any]:
        """Return a layer and the one beside it: whole, or the part (x, y, width, height)."""
        layers = self._layers_at(view, instant, *(box or (0, 0))[:2])
        step = math.ceil(
            max(map(min, layers.size_px, box[2:] if box else layers.size_px)) / LONGEST_SIDE_PX
        )
        return layers.shown(step, box, only=layer, lossless=True)

    def values(self, view: str, instant: str, x: int, y: int) -> list[dict[str, Any]]:
        """Return every layer's values at a pixel."""
        return self._layers_at(view, instant, x, y).values_at(x, y)

    def _layers_at(self, view: str, instant: str, x: int, y: int) -> Layers:
        if view not in self.instants.get(instant, ()):
            raise InputError(f"{view} has no picture at this instant.")
        layers = self.layers(view, instant)
        if not (0 <= x < layers.size_px[0] and 0 <= y < layers.size_px[1]):
            raise InputError(f"The pixel ({x}, {y}) lies outside {view}.")
        return layers


def viewable_result(session: Path, folder: Path) -> Viewable:
    """Return a finished result of one of the ``VIEWABLE_COMMANDS``."""
    return _opened(session, folder, (folder / RECORD_NAME).stat().st_mtime_ns)


def middle_view(take: Take, names: Sequence[str]) -> str:
    """Return the one of some views that is nearest their middle."""
    places = np.array([take.views[name].grid_position or (0, i) for i, name in enumerate(names)])
    return names[int(np.square(places - places.mean(axis=0)).sum(axis=1).argmin())]


@lru_cache(maxsize=4)
def _opened(session: Path, folder: Path, written_ns: int) -> Viewable:
    record = read_record(folder / RECORD_NAME)
    if record.get("command") not in VIEWABLE_COMMANDS:
        raise InputError(f"{folder.name} holds no pictures to show. Open its report.")
    takes = (one.take for one in Session(session).listed_takes())
    take = next((one for one in takes if one and one.name == record["inputs"]["take"]), None)
    opener = {"denoise": _views, "tof denoise": _depth_frames, "tof truth": _truth}
    return opener[record["command"]](folder, record, take)


def _views(folder: Path, record: Mapping[str, Any], take: Take | None) -> Viewable:
    result, figures = open_result(folder), {one["name"]: one for one in record["views"]}
    instant, names = next(iter(result.instants.items()))
    first = middle_view(take, names) if take and take.views.keys() >= set(names) else names[0]
    # One scale serves all views and instants, so that one that is darker looks it.
    step = math.ceil(max(result.views[first].size_px) / _SAMPLED_PX)
    display = Display.fit(result.image(first, instant, np.s_[::step, ::step]))
    span = Display.spanning(result.depth(first, instant))

    def layers_of(view: str, instant: str) -> Layers:
        name, own = result_name(view, instant), figures[view]
        frame = take and take.instants.get(instant, {}).get(view)
        path = take.path(frame) if take and frame else None
        after, depth, confidence = (
            partial(read_image, folder / kind / name) for kind in ("views", "depth", "confidence")
        )
        noise = NoiseModel(own["tau2"], own["kappa"], own["black_level"])
        is_colour = read_header(folder / "views" / name).shape[2] == 3
        layers = view_layers(
            partial(read_image, path) if path and path.exists() else None,
            after,
            display=display,
            bayer=own["bayer"] if is_colour else None,
            variance=(noise if is_colour else noise.averaged()).variance,
        )
        known = confidence if f"confidence/{name}" in result.files else None
        layers |= depth_layers(depth, known, span, depth_unit(record))
        return Layers(result.views[view].size_px, layers)

    return Viewable(result.instants, first, layers_of)


def _depth_frames(folder: Path, record: Mapping[str, Any], take: Take | None) -> Viewable:
    frames = {tuple(one["name"].rpartition("/")[::2]): one for one in record["frames"]}
    about = record.get("truth") or {}
    truth = folder.parent / Path(about.get("name", "")).name / "depth.tiff"

    @lru_cache(maxsize=2)
    def layers_of(view: str, instant: str) -> Layers:
        figures = frames[view, instant]
        after_m = read_image(folder / "depth" / f"{figures['name']}.tiff")[..., 0]
        before_m, errors_m = _recorded_range(take, view, instant), None
        if before_m is not None and about and truth.exists():
            errors_m = errors_of(
                before_m, after_m, read_image(truth)[..., 0], figures.get("wrap_m")
            )
        noise_m = figures.get("noise_m", 0.0)
        layers = range_layers(before_m, after_m, noise_m, errors_m, about.get("reference", ""))
        return Layers(size_of(after_m), layers)

    return Viewable({instant: [view] for view, instant in frames}, next(iter(frames))[0], layers_of)


def _truth(folder: Path, record: Mapping[str, Any], take: Take | None) -> Viewable:
    view, _, instant = record["inputs"]["frames"][0].rpartition("/")
    mean_m, deviation_m, uncertainty_m = (
        read_image(folder / f"{name}.tiff")[..., 0]
        for name in ("depth", "deviation", "uncertainty")
    )
    layers = range_layers(_recorded_range(take, view, instant), mean_m, deviation_m)
    mean = replace(layers.pop(DENOISED), note="The first frame, and the mean of them all.")
    scale = Display(0, 1000 * Display.spanning(uncertainty_m).white)
    note = "The expected error of the mean."
    doubt = Layer(
        held(1000 * uncertainty_m), scale, "mm", note, cv2.COLORMAP_VIRIDIS, beside="Mean"
    )
    shown = Layers(size_of(mean_m), {"Mean": mean, **layers, "Uncertainty": doubt})
    return Viewable({"": [view]}, view, lambda view, instant: shown)


def errors_of(
    before_m: np.ndarray, after_m: np.ndarray, truth_m: np.ndarray, wrap_m: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (row, column) errors of a ToF frame before and after."""
    before, after = (depth_error(DepthFrame(one), truth_m, wrap_m) for one in (before_m, after_m))
    return before, after


def size_of(image: np.ndarray) -> tuple[int, int]:
    """Return (width, height)."""
    return image.shape[1], image.shape[0]


def _recorded_range(take: Take | None, view: str, instant: str) -> np.ndarray | None:
    frame = take and take.instants.get(instant, {}).get(view)
    return take.read_tof(frame).range_m if take and frame else None

"""What a finished denoising job has to show for itself."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from stenope.formats.images import read_image
from stenope.formats.outputs import OutputFolder
from stenope.jobs.tasks import Receipt
from stenope.report.denoise import ShownView, write_denoise_report
from stenope.report.layers import Layers, Read, Window, depth_layers, view_layers
from stenope.report.pictures import Display
from stenope.workflows.denoising.parts import CONFIDENCE, DEPTH, HELP, VIEWS, JobPlan
from stenope.workflows.denoising.residuals import Residual
from stenope.workflows.denoising.sources import DenoiseInputs, Source

_SHOWN_PX = 1024
_CLOSE_UP_PX = 256
_CLOSE_UP_SHARE = 0.4


def describe_views(
    surveyed: Sequence[Mapping[str, Any]], sources: Sequence[Source], receipts: Iterable[Receipt]
) -> list[dict[str, Any]]:
    """Return what the survey found of each view, with how its denoising went over all instants."""
    sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for receipt in receipts:
        for name, figures in receipt.figures.items():
            sums[name].update(figures)
    return [
        {
            **found,
            "size_px": source.size_px,
            "grid_position": source.grid_position,
            "residual_ratio": _ratio(sums[source.name], "removed", "expected"),
            "helping_views": _ratio(sums[source.name], "helping_views", "pixels"),
            "helping_instants": _ratio(sums[source.name], "helping_instants", "pixels"),
        }
        for found, source in zip(surveyed, sources, strict=True)
    ]


def write_report(
    out: OutputFolder, plan: JobPlan, material: DenoiseInputs, record: Mapping[str, Any]
) -> None:
    """Write ``report.html`` from samples of the finished files."""
    instant, middle = plan.shown
    shown, sample = _shown(out, plan, material), _sample(plan, middle)

    def result(kind: str, view: int) -> Read | None:
        path = out.root / plan.file_name(kind, view, instant)
        return _last_kept(partial(read_image, path)) if path.exists() else None

    display = Display.fit(shown.level)
    span = Display.spanning(read_image(out.root / plan.file_name(DEPTH, middle, instant), sample))

    def layers_of(view: int) -> Layers:
        sensor, frame = plan.survey.sensors[view], material.instants[instant][view]
        after, depth = result(VIEWS, view), result(DEPTH, view)
        assert after and depth
        before = _last_kept(partial(frame.read, verify=False))
        bayer = sensor.bayer if sensor.bayer and after(np.s_[:1, :1]).shape[2] == 3 else None
        layers = view_layers(before, after, display=display, bayer=bayer, variance=sensor.variance)
        layers |= depth_layers(depth, result(CONFIDENCE, view), span, depth_unit(record))
        return Layers(plan.sources[view].size_px, layers)

    views = {
        plan.sources[view].name: partial(layers_of, view) for view in material.instants[instant]
    }
    write_denoise_report(out.path("report.html"), record, shown, views, _places(plan))


def depth_unit(record: Mapping[str, Any]) -> str:
    """Return the unit of the depth in a result that has this ``run.json``."""
    if not record["geometry"]["calibrated"]:
        return "px"
    return "m" if record["calibrations"].get("cameras", {}).get("metric") else "units"


def _last_kept(read: Read) -> Read:
    """Several layers show one window of a file, which may be slow to decode."""
    last: list[Any] = [None, None]

    def reading(window: Window) -> np.ndarray:
        if last[0] != window:
            last[:] = window, read(window)
        return last[1]

    return reading


def _sample(plan: JobPlan, view: int) -> Window:
    step = -(-max(plan.sources[view].size_px) // _SHOWN_PX)
    step |= bool(plan.survey.sensors[view].bayer)  # An odd step keeps a mosaic's pattern.
    return np.s_[::step, ::step]


def _places(plan: JobPlan) -> np.ndarray:
    """Return (view, 2) pinholes in the middle view's axes: calibrated, or in measured steps."""
    middle, geometry = len(plan.sources) // 2, plan.survey.geometry
    if cameras := [source.camera for source in plan.sources if source.camera]:
        centres = np.array([[*camera.centre_world, 1] for camera in cameras])
        return centres @ cameras[middle].cam_from_world[:2].T
    views = range(len(plan.sources))
    return -np.array([geometry.pixel_from_pixel(view, middle)[:2, 3] for view in views])


def _shown(out: OutputFolder, plan: JobPlan, material: DenoiseInputs) -> ShownView:
    instant, view = plan.shown
    source, sensor = plan.sources[view], plan.survey.sensors[view]
    help_path, sample = out.store / plan.file_name(HELP, view, instant), _sample(plan, view)
    noisy = source.read(material.instants[instant][view], verify=False).image
    result = read_image(out.root / plan.file_name(VIEWS, view, instant), sample)
    residual = Residual.of(noisy[sample], result, sensor, sensor.bayer)
    return ShownView(
        name=source.name,
        instant=instant,
        close_up=_busiest_part(result, sample[0].step),
        level=residual.clean,
        removed=residual.removed,
        variance=residual.variance,
        helping_views=read_image(help_path, sample)[..., 0] if help_path.exists() else None,
    )


def _busiest_part(result: np.ndarray, step: int) -> tuple[slice, slice]:
    """Return the close-up's place in the whole view: where its thinned result has most detail."""
    share = min(_CLOSE_UP_PX / step / max(result.shape[:2]), _CLOSE_UP_SHARE)
    height, width = (math.ceil(side * share) for side in result.shape[:2])
    detail = np.abs(np.diff(result[..., result.shape[2] // 2], axis=1))
    tops = np.linspace(0, result.shape[0] - height, 5).astype(int)
    lefts = np.linspace(0, result.shape[1] - width, 5).astype(int)
    top, left = max(
        product(tops, lefts), key=lambda at: detail[at[0] :, at[1] :][:height:4, :width].sum()
    )
    top, left = top * step & ~1, left * step & ~1  # An even start keeps a mosaic's pattern.
    return np.s_[top : top + height * step, left : left + width * step]


def _ratio(sums: Mapping[str, float], above: str, below: str) -> float | None:
    return round(sums[above] / sums[below], 4) if above in sums and sums[below] else None

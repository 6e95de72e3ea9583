"""Test shots: a part of a recorded take, denoised while the scene still stands."""

import time
import timeit
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stenope.console.pictures import developed
from stenope.console.viewing import Viewable, errors_of, middle_view, size_of
from stenope.console.wording import for_page
from stenope.denoise.survey import Survey
from stenope.formats.depth_series import DepthInput, open_depth
from stenope.formats.images import read_image
from stenope.formats.session import Session, Take
from stenope.model.errors import InputError, StenopeError
from stenope.model.progress import Progress
from stenope.model.views import View
from stenope.report.layers import Layers, depth_layers, held, range_layers, view_layers
from stenope.report.pictures import Display, picture_uri, thinned
from stenope.tof.denoise import check_frame, denoise_depth
from stenope.tof.options import METHODS, TofOptions
from stenope.tof.scores import score_depth
from stenope.workflows.denoising import DenoiseSettings, denoise_crop, read_views
from stenope.workflows.status.calibrations import CalibrationsInUse
from stenope.workflows.tof.sources import truth_warnings

_KEPT_SHOTS = 8


@dataclass(frozen=True)
class Truth:
    """A result of ``average_depth_files``, and what errors against it are said to be against."""

    folder: Path
    reference: str


@dataclass
class _Prepared:
    """A take's first instant under one set of calibrations, and its survey once there is one."""

    key: tuple[DenoiseSettings, CalibrationsInUse]
    views: list[View]
    survey: Survey | None = None


class TestShots:
    """Keeps the last take's views and survey, so that only its first crop waits for them."""

    def __init__(self, session: Path) -> None:
        self._session = session
        self._prepared: _Prepared | None = None
        self._shots: dict[int, Viewable] = {}

    def keep(self, number: int, shot: Viewable) -> None:
        """Keep a shot under its job's number. Several are kept, since each tab shows its own."""
        self._shots = dict([*self._shots.items(), (number, shot)][-_KEPT_SHOTS:])

    def kept(self, number: int) -> Viewable:
        """Return a shot that was kept."""
        if (shot := self._shots.get(number)) is None:
            raise InputError("That test shot is no longer kept. Press Denoise now.")
        return shot

    def overview(self, take: str, view: str | None) -> dict[str, Any]:
        """Return a view to choose a crop in; by default the one nearest the rig's middle."""
        recorded = Session(self._session).take(take)
        frames = next(iter(recorded.instants.values()), {})
        if not frames or (view or next(iter(frames))) not in frames or recorded.kind == "tof":
            raise InputError(f"The take {recorded.name} has no such picture. Choose another.")
        shown = recorded.read_view(frames[view or middle_view(recorded, list(frames))])
        image = thinned(developed(shown.image, shown.bayer))
        return {
            "views": list(frames),
            "view": shown.name,
            "size_px": shown.image.shape[1::-1],
            "picture": picture_uri(Display.fit(image).show(image)),
        }

    def of_crop(
        self,
        take: Take,
        settings: DenoiseSettings,
        view: str,
        crop_px: tuple[int, int, int, int],
        progress: Progress,
    ) -> Viewable:
        """Denoise (x, y, width, height) of a view."""
        started_s, in_use = time.perf_counter(), CalibrationsInUse.of(Session(self._session))
        if (prepared := self._prepared) is None or prepared.key != (settings, in_use):
            progress("Reading", 0.0)
            views = read_views(self._session, settings)
            prepared = self._prepared = _Prepared((settings, in_use), views)
        shot = denoise_crop(
            prepared.views, view, crop_px, survey=prepared.survey, progress=progress
        )
        prepared.survey, before, after = shot.survey, shot.before, shot.after
        layers = view_layers(
            held(before.image),
            held(after.image),
            display=Display.fit(after.image),
            bayer=before.bayer,
            variance=shot.survey.sensors[shot.survey.names.index(view)].variance,
        )
        used = {k: v for k, v in in_use.names.items() if k not in settings.ignored_calibrations}
        poses = in_use.poses if "cameras" in used else None
        unit = "px" if poses is None else "m" if poses.metric else "units"
        confidence = None if after.confidence is None else held(after.confidence)
        layers |= depth_layers(held(after.depth), confidence, Display.spanning(after.depth), unit)
        facts = {
            "title": f"{take.name}, from x {crop_px[0]}, y {crop_px[1]}",
            "helping_views": None if after.helping_views is None else after.helping_views.mean(),
            "calibrations": list(used.values()),
            "warnings": shot.survey.warnings,
            "seconds": time.perf_counter() - started_s,
            "full_run_s": shot.seconds + (shot.full_run_s - shot.seconds) * len(take.instants),
        }
        shown = Layers(size_of(after.image), layers)
        return Viewable({"": [view]}, view, lambda view, instant: shown, facts=facts)

    def of_depth(self, take: Take, truth: Truth | None, progress: Progress) -> Viewable:
        """Denoise a ToF take's first frame by every method, and score each against the truth."""
        started_s = time.perf_counter()
        series = open_depth(self._session, DepthInput(take=take.name))
        frame = series.reader.read(series.frames[0])
        check_frame(frame, TofOptions())
        truth_m = read_image(truth.folder / "depth.tiff")[..., 0] if truth else None
        reference = truth.reference if truth else ""
        shown, scores, warnings = {}, {}, []
        for done, method in enumerate(METHODS):
            progress(f"Denoising by {method}", done / len(METHODS))
            try:
                result = denoise_depth(frame, TofOptions(method))
            except StenopeError as error:
                warnings.append(for_page(f"{method}: {error}"))
                continue
            after_m, errors_m = result.frame.depth_m, None
            if truth_m is not None:
                noise_m = float(np.nanmedian(result.noise_m))
                scores[method] = score_depth(frame, result.frame, truth_m) | {"noise_m": noise_m}
                errors_m = errors_of(frame.depth_m, after_m, truth_m, result.frame.wrap_m)
            layers = range_layers(frame.depth_m, after_m, result.noise_m, errors_m, reference)
            shown[method] = Layers(size_of(after_m), layers)
        # Timed again, since the first time may have loaded or compiled the filter.
        frame_s = timeit.timeit(lambda: denoise_depth(frame), number=1)
        facts: dict[str, Any] = {
            "title": f"{take.name}, first frame",
            "reference": reference,
            "scores": scores,
            "warnings": warnings + truth_warnings(scores.get(METHODS[0], {})),
            "seconds": time.perf_counter() - started_s,
            "full_run_s": frame_s * len(series.frames),
        }
        return Viewable(
            {"": list(shown)}, METHODS[0], lambda method, _: shown[method], "Method", facts
        )

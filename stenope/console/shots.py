"""Test shots: a part of a recorded take, denoised while the scene still stands."""

import time
import timeit
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stenope.console import comparisons
from stenope.console.pictures import developed
from stenope.denoise.survey import Survey
from stenope.formats.depth_series import DepthInput, open_depth
from stenope.formats.session import Session
from stenope.model.errors import InputError
from stenope.model.progress import Progress
from stenope.model.views import View
from stenope.report.pictures import Display, picture_uri, thinned
from stenope.tof.denoise import denoise_depth
from stenope.workflows.denoising import DenoiseSettings, denoise_crop, read_views
from stenope.workflows.denoising.residuals import Residual


@dataclass
class _Prepared:
    """A take's first instant under one set of calibrations, and its survey once there is one."""

    key: tuple[str, dict[str, Path]]
    views: list[View]
    survey: Survey | None = None


class TestShots:
    """Keeps the last take's views and survey, so that only its first crop waits for them."""

    def __init__(self, session: Path) -> None:
        self._session = session
        self._prepared: _Prepared | None = None

    def overview(self, take: str, view: str | None) -> dict[str, Any]:
        """Return a view to choose a crop in; by default the one nearest the rig's middle."""
        recorded = Session(self._session).take(take)
        frames = next(iter(recorded.instants.values()), {})
        if not frames or (view or next(iter(frames))) not in frames or recorded.kind == "tof":
            raise InputError(f"The take {recorded.name} has no such picture. Choose another.")
        shown = recorded.read_view(frames[view or comparisons.middle_view(recorded, list(frames))])
        image = thinned(developed(shown.image, shown.bayer))
        return {
            "views": list(frames),
            "view": shown.name,
            "size_px": shown.image.shape[1::-1],
            "picture": picture_uri(Display.fit(image).show(image)),
        }

    def of_crop(
        self, take: str, view: str, crop_px: tuple[int, int, int, int], progress: Progress
    ) -> dict[str, Any]:
        """Denoise (x, y, width, height) of a view, and return pictures of it on one scale."""
        started_s, session = time.perf_counter(), Session(self._session)
        recorded, prepared = session.take(take), self._prepared
        key = (recorded.name, session.calibrations())
        if prepared is None or prepared.key != key:
            progress("Reading", 0.0)
            views = read_views(self._session, DenoiseSettings(take=recorded.name))
            prepared = self._prepared = _Prepared(key, views)
        shot = denoise_crop(
            prepared.views, view, crop_px, survey=prepared.survey, progress=progress
        )
        prepared.survey, after, helping = shot.survey, shot.after, shot.after.helping_views
        before, sensor = shot.before, shot.survey.sensors[shot.survey.names.index(view)]
        residual = Residual.of(before.image, after.image, sensor, before.bayer)
        unit = comparisons.depth_unit(session)
        return comparisons.of_view(before.image, before.bayer, after.image, after.depth, unit) | {
            "title": f"{recorded.name}, {view}",
            "removed": comparisons.of_removed(residual.removed, np.sqrt(residual.variance)),
            "helping_views": None if helping is None else float(helping.mean()),
            "calibrations": list(key[1]),
            "warnings": shot.survey.warnings,
            "seconds": time.perf_counter() - started_s,
            "full_run_s": shot.seconds + (shot.full_run_s - shot.seconds) * len(recorded.instants),
        }

    def of_depth(self, take: str, progress: Progress) -> dict[str, Any]:
        """Denoise a ToF take's first frame, and return pictures of it on one scale."""
        progress("Denoising", 0.1)
        started_s, series = time.perf_counter(), open_depth(self._session, DepthInput(take=take))
        frame = series.reader.read(series.frames[0])
        result = denoise_depth(frame)
        # Timed again, since the first time may have loaded or compiled the filter.
        frame_s = timeit.timeit(lambda: denoise_depth(frame), number=1)
        after_m = result.frame.depth_m
        return comparisons.of_range(frame.depth_m, after_m) | {
            "title": take,
            "removed": comparisons.of_removed(frame.depth_m - after_m, result.noise_m),
            "seconds": time.perf_counter() - started_s,
            "full_run_s": frame_s * len(series.frames),
        }

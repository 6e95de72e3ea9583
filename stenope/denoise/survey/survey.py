"""Measure once all that holds for a whole take: noise, geometry, gains and faults."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stenope.denoise.checks import checked_views
from stenope.denoise.radiometry.scale import SharedScale, shared_scale
from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.survey.alignment import align_views
from stenope.denoise.survey.comparison import compare_views
from stenope.denoise.survey.distances import view_distances
from stenope.denoise.survey.findings import (
    commonest_noise,
    noise_figures,
    sensor_figures,
    write_notes,
    write_warnings,
)
from stenope.denoise.survey.geometry import GeometrySurvey
from stenope.denoise.survey.noise.sensors import LaterFrames, NoiseEvidence
from stenope.denoise.survey.row_offsets import Rows, measure_row_offsets
from stenope.denoise.survey.view_summary import summarise_views, thumbnail_factor
from stenope.jit.threads import library_limits
from stenope.model.geometry import Geometry
from stenope.model.progress import Progress, silent
from stenope.model.views import View, ViewSet


@dataclass(frozen=True, eq=False)
class Survey:
    """What denoising needs to know of a rig. With it, a tile gives the values that the whole does.

    Attributes:
        names: the views', in order.
        sensors: one for each view.
        geometry: of those views, or of their crops.
        distances: (view, view), between their places in the rig.
        scale: the brightness scale and noise that the views are brought to.
        disagreement: the variance by which matched views may differ, over the modelled one.
        found_variance: the noise's variance as the pictures show it, over the stated one.
        geometry_survey: the evidence for the geometry of all the whole views.
        noise_measured: whether any view's noise came from the pictures.
        warnings: sentences on what a user may want to act on.
        notes: sentences on what was found and dealt with.
    """

    names: tuple[str, ...]
    sensors: tuple[SensorModel, ...]
    geometry: Geometry
    distances: np.ndarray
    scale: SharedScale
    disagreement: float
    found_variance: float
    geometry_survey: GeometrySurvey
    noise_measured: bool
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def findings(self) -> tuple[str, ...]:
        """All the sentences, warnings first."""
        return self.warnings + self.notes

    @property
    def varies_by_instant(self) -> bool:
        """Whether other instants need ``at_instant``."""
        return any(sensor.row_noise for sensor in self.sensors)

    def at_instant(self, views: Iterable[View]) -> "Survey":
        """The survey for the whole views of another instant, whose row offsets are their own.

        The views are taken one at a time, so a generator need not hold them all.
        """
        return self.with_row_offsets(self.row_offsets(views)) if self.varies_by_instant else self

    def with_row_offsets(self, offsets: Sequence[np.ndarray]) -> "Survey":
        """The survey with each view's (row,) offsets, as ``row_offsets`` gives them."""
        pairs = zip(self.sensors, offsets, strict=True)
        return replace(self, sensors=tuple(replace(one, row_offsets=own) for one, own in pairs))

    def row_offsets(self, views: Iterable[View]) -> list[np.ndarray]:
        """Measure what row noise added to each row of each whole view of one instant."""
        offsets: dict[int, np.ndarray] = {}
        sensors = [replace(sensor, row_offsets=None) for sensor in self.sensors]
        factor = thumbnail_factor(sensors)
        rows = [
            Rows.of(checked_views([view])[0], sensor, factor)
            for view, sensor in zip(views, sensors, strict=True)
        ]
        for group in self.groups():
            part, chosen = self.select(group), [rows[view] for view in group]
            found = measure_row_offsets(chosen, part.geometry, part.distances, factor)
            offsets.update(zip(group, found, strict=True))
        return [offsets[view] for view in range(len(sensors))]

    def groups(self) -> list[list[int]]:
        """The views that are denoised together: the sound ones, then each bad one alone."""
        sound = [view for view, sensor in enumerate(self.sensors) if not sensor.fault]
        alone = [[view] for view, sensor in enumerate(self.sensors) if sensor.fault]
        return [sound, *alone] if sound else alone

    def select(self, views: Sequence[int]) -> "Survey":
        """The survey of some of the views, in the order given."""
        return replace(
            self,
            names=tuple(self.names[view] for view in views),
            sensors=tuple(self.sensors[view] for view in views),
            geometry=self.geometry.select(views),
            distances=self.distances[np.ix_(views, views)],
        )

    def cropped(self, origins_px: np.ndarray) -> "Survey":
        """The survey of crops whose first pixels are at the (view, 2) points (x, y)."""
        origins = np.asarray(origins_px, int).tolist()
        sensors = (
            sensor.cropped(*origin) for sensor, origin in zip(self.sensors, origins, strict=True)
        )
        return replace(self, sensors=tuple(sensors), geometry=self.geometry.cropped(origins_px))

    def summary(self) -> dict[str, Any]:
        """The findings as JSON's types."""
        return {
            "noise": {
                "source": "measured" if self.noise_measured else "given",
                **noise_figures(commonest_noise(self.sensors)),
                "correlated": self.scale.spectrum is not None,
            },
            "views": [
                {"name": name, **sensor_figures(sensor)}
                for name, sensor in zip(self.names, self.sensors, strict=True)
            ],
            "geometry": self.geometry_survey.summary(),
            "findings": list(self.findings),
        }


@library_limits()
def survey_views(
    views: ViewSet,
    progress: Progress = silent,
    *,
    black_level: float | None = None,
    white_level: float | None = None,
    later: LaterFrames | None = None,
) -> Survey:
    """Survey the whole views of one instant.

    Views with no noise model have theirs measured, given the two levels if they are known.
    Where no view has another to be compared with, its ``later`` frames serve.

    Raises:
        InputError: for views that cannot be denoised together.
    """
    views = checked_views(views)
    progress("Measuring noise", 0.0)
    evidence = NoiseEvidence.of(views, black_level, white_level)

    progress("Finding the geometry", 0.15)
    found, evidence = align_views(evidence)

    progress("Comparing the cameras", 0.7)
    noise = evidence.measured(found, later)
    summaries = summarise_views(views, noise)
    compared = compare_views(views, noise, summaries, found)
    names, sensors = tuple(view.name for view in views), tuple(compared.sensors)
    return Survey(
        names,
        sensors,
        found.geometry,
        view_distances(views),
        shared_scale(
            sensors,
            [summary.thumbnail for summary in summaries],
            noise.spectrum and noise.spectrum.scaled(noise.strength),
        ),
        noise.disagreement,
        noise.found_over_told,
        found,
        any(noise.measured),
        tuple(write_warnings(names, sensors, noise, found, compared.moved)),
        tuple(write_notes(names, sensors, noise, found)),
    ).at_instant(views)

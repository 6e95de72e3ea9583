"""The tasks of a denoising job: denoise one tile of one instant, and join an instant's tiles."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from stenope.denoise.options import DenoiseOptions
from stenope.denoise.pipeline import denoise_views
from stenope.denoise.survey import Survey
from stenope.denoise.tiles import Box, Tile, Tiler
from stenope.formats.footage import StoredFrame, result_name
from stenope.formats.images import read_image, write_tiff
from stenope.jit.compiled import thread_map
from stenope.jobs.tasks import BaseTask, Receipt, Task
from stenope.model.progress import Progress
from stenope.model.views import DenoisedView, View
from stenope.workflows.denoising.residuals import residual_sums
from stenope.workflows.denoising.sources import Source

VIEWS, DEPTH, CONFIDENCE, HELP = "views", "depth", "confidence", "help"

Layers = dict[tuple[str, int], np.ndarray]
"""Result arrays by their kind and the index of their view."""


@dataclass(frozen=True, eq=False)
class JobPlan:
    """What every task of a job shares.

    Attributes:
        surveyed: the instant that the survey was made on.
        shown: the instant and view in the report, the only one whose map of help is kept.
    """

    sources: Sequence[Source]
    survey: Survey
    options: DenoiseOptions
    tiles: Sequence[Tile]
    surveyed: str | None
    shown: tuple[str, int]

    def tasks(self, instant: str, frames: Mapping[int, StoredFrame]) -> list[BaseTask]:
        """Return an instant's tasks, in order."""
        parts = [
            TileTask(self, instant, frames, number)
            for number, tile in enumerate(self.tiles)
            if tile.cores.keys() & frames.keys()
        ]
        return [*parts] if len(self.tiles) == 1 else [*parts, JoinTask(self, instant, parts)]

    def file_name(self, kind: str, view: int, instant: str) -> str:
        """Return where a whole result goes."""
        return f"{kind}/{result_name(self.sources[view].name, instant)}"


@dataclass(frozen=True, eq=False)
class TileTask(Task):
    """Denoises one tile of one instant. A job's only tile writes the results themselves.

    Attributes:
        loaded: the whole views, where the caller still holds them and they are the only tile.
    """

    plan: JobPlan
    instant: str
    frames: Mapping[int, StoredFrame]
    number: int
    loaded: Sequence[View] = field(default=(), repr=False)

    @property
    def name(self) -> str:
        return f"{self.instant} tile {self.number}".strip()

    @property
    def tile(self) -> Tile:
        """The tile, without the views that this instant lacks."""
        tile = self.plan.tiles[self.number]
        cores = {view: box for view, box in tile.cores.items() if view in self.frames}
        return Tile(cores, {view: box for view, box in tile.windows.items() if view in self.frames})

    def piece_name(self, kind: str, view: int) -> str:
        """Return where a core's result waits to be joined."""
        return f"pieces/{self.instant}-{self.number}/{kind}-{view}.tiff"

    def read(self, store: Path) -> tuple[Sequence[View], Survey]:
        windows = self.tile.windows
        if self.loaded:
            return self.loaded, self.plan.survey
        views = thread_map(lambda item: self._read(*item), windows.items())
        present = list(self.frames)
        survey = self.plan.survey.select(present)
        if self.instant != self.plan.surveyed and survey.varies_by_instant:
            survey = survey.with_row_offsets(self._row_offsets(survey, store))
        survey = survey.select([present.index(view) for view in windows])
        return views, cropped_survey(survey, windows.values())

    def compute(
        self, data: tuple[Sequence[View], Survey], progress: Progress
    ) -> tuple[Layers, dict[str, Any]]:
        views, survey = data
        layers: Layers = {}
        tile, figures = self.tile, {}
        places = {view: place for place, view in enumerate(tile.windows) if view in tile.cores}
        targets = list(places.values())
        results = denoise_views(views, survey, self.plan.options, progress, targets=targets)
        for (view, place), result in zip(places.items(), results, strict=True):
            core = tile.cores[view].within(tile.windows[view])
            figures[result.name] = residual_sums(views[place], result, survey.sensors[place], core)
            layers |= self._layers(view, result, core)
        return layers, figures

    def write(self, result: tuple[Layers, dict[str, Any]], store: Path) -> Receipt:
        layers, figures = result
        whole = len(self.plan.tiles) == 1
        names = {
            key: self.plan.file_name(*key, self.instant) if whole else self.piece_name(*key)
            for key in layers
        }
        thread_map(lambda key: write_tiff(store / names[key], layers[key], sync=False), layers)
        files = [name for (kind, _), name in names.items() if whole and kind != HELP]
        return Receipt(files, [name for name in names.values() if name not in files], figures)

    def _row_offsets(self, survey: Survey, store: Path) -> list[np.ndarray]:
        """These take all views' whole rows to measure, so the first tile stores them."""
        path = store / f"pieces/{self.instant}-rows.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
                return list(stored.values())
            sources, frames = self.plan.sources, self.frames.items()
            offsets = survey.row_offsets(
                sources[v].read(frame, verify=False) for v, frame in frames
            )
            np.savez(path, *offsets)
            return offsets

    def _read(self, view: int, window: Box) -> View:
        # A checksum covers the whole file, so only the tile that owns its first pixel checks it.
        core = self.plan.tiles[self.number].cores.get(view)
        verify = core is not None and core.left == core.top == 0
        return self.plan.sources[view].read(self.frames[view], window, verify)

    def _layers(self, view: int, result: DenoisedView, core: Box) -> Layers:
        layers = {(VIEWS, view): result.image, (DEPTH, view): result.depth}
        if result.confidence is not None:
            layers[CONFIDENCE, view] = result.confidence
        if self.plan.shown == (self.instant, view) and result.helping_views is not None:
            layers[HELP, view] = result.helping_views
        return {key: layer[core.slices] for key, layer in layers.items()}


@dataclass(frozen=True, eq=False)
class JoinTask(BaseTask):
    """Puts an instant's cores together, holding one picture at a time."""

    plan: JobPlan
    instant: str
    parts: Sequence[TileTask]

    @property
    def name(self) -> str:
        return f"{self.instant} joined".strip()

    @property
    def needs(self) -> list[str]:
        return [part.name for part in self.parts]

    def run(self, store: Path, turn: AbstractContextManager, progress: Progress) -> Receipt:
        views = list(self.parts[0].frames)
        wanted = ((kind, view) for kind in (VIEWS, DEPTH, CONFIDENCE) for view in views)
        files = [self._join(store, *key) for key in wanted if self._has(store, *key)]
        instant, shown = self.plan.shown
        helped = instant == self.instant and self._has(store, HELP, shown)
        return Receipt(files, [self._join(store, HELP, shown)] if helped else [])

    def _has(self, store: Path, kind: str, view: int) -> bool:
        """Not every method gives a confidence or counts its helpers."""
        pieces = (store / part.piece_name(kind, view) for part in self.parts)
        return kind in (VIEWS, DEPTH) or any(piece.exists() for piece in pieces)

    def _join(self, store: Path, kind: str, view: int) -> str:
        width, height = self.plan.sources[view].size_px
        whole = None
        for part in self.parts:
            if core := self.plan.tiles[part.number].cores.get(view):
                piece = read_image(store / part.piece_name(kind, view))
                if whole is None:
                    whole = np.empty((height, width, piece.shape[2]), np.float32)
                whole[core.slices] = piece
        assert whole is not None, "the cores cover every view"
        name = self.plan.file_name(kind, view, self.instant)
        write_tiff(store / name, whole, sync=False)
        return name


def cropped_survey(survey: Survey, windows: Iterable[Box]) -> Survey:
    """Return the survey of one window in each of its views."""
    return survey.cropped(np.array([(window.left, window.top) for window in windows]))


def tiler(survey: Survey) -> Tiler:
    """Return the maker of tiles for the surveyed views."""
    alone = {index for index, sensor in enumerate(survey.sensors) if sensor.fault}
    return Tiler(survey.geometry, [sensor.size_px for sensor in survey.sensors], alone)

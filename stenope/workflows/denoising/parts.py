"""The tasks of a denoising job: denoise one tile of a run of instants, and join the tiles."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from stenope.denoise.instants import Instant, denoise_run
from stenope.denoise.options import DenoiseOptions
from stenope.denoise.survey import Survey
from stenope.denoise.tiles import Box, Tile, Tiler
from stenope.formats.footage import StoredFrame, result_name
from stenope.formats.images import read_image, write_tiff
from stenope.jit.compiled import thread_map
from stenope.jobs.tasks import BaseTask, Receipt, Task
from stenope.model.progress import Progress
from stenope.model.views import DenoisedView, View
from stenope.workflows.denoising.residuals import residual_sums
from stenope.workflows.denoising.sources import Run, Source

VIEWS, DEPTH, CONFIDENCE, HELP = "views", "depth", "confidence", "help"

Layers = dict[tuple[str, int, str], np.ndarray]
"""Result arrays by their kind, the index of their view, and their instant."""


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

    def tasks(self, run: Run) -> list[BaseTask]:
        """Return a run's tasks, in order."""
        present = {view for frames in run.chosen.values() for view in frames}
        parts = [
            TileTask(self, run, number)
            for number, tile in enumerate(self.tiles)
            if tile.cores.keys() & present
        ]
        return [*parts] if len(self.tiles) == 1 else [*parts, JoinTask(self, run, parts)]

    def file_name(self, kind: str, view: int, instant: str) -> str:
        """Return where a whole result goes."""
        return f"{kind}/{result_name(self.sources[view].name, instant)}"


@dataclass(frozen=True, eq=False)
class TileTask(Task):
    """Denoises one tile of one run. A job's only tile writes the results themselves.

    Attributes:
        loaded: the whole views, where the caller still holds them and they are all there is.
    """

    plan: JobPlan
    instants: Run
    number: int
    loaded: Sequence[View] = field(default=(), repr=False)

    @property
    def name(self) -> str:
        return f"{next(iter(self.instants.chosen))} tile {self.number}".strip()

    @property
    def tile(self) -> Tile:
        return self.plan.tiles[self.number]

    def piece_name(self, kind: str, view: int, instant: str) -> str:
        """Return where a core's result waits to be joined."""
        return f"pieces/{instant}-{self.number}/{kind}-{view}.tiff"

    def read(self, store: Path) -> list[Instant]:
        if self.loaded:
            return [(self.loaded, self.plan.survey)]
        return [self._read_instant(*instant, store) for instant in self.instants.instants]

    def compute(self, data: list[Instant], progress: Progress) -> tuple[Layers, dict[str, Any]]:
        run, tile = self.instants, self.tile
        owners = {self.plan.sources[view].name: view for view in tile.cores}
        wanted = [at for at in run.wanted if tile.cores.keys() & run.instants[at][1].keys()]
        layers: Layers = {}
        figures: defaultdict[str, Counter[str]] = defaultdict(Counter)
        denoised = denoise_run(data, run.owned, wanted, self.plan.options, progress, owners)
        for at, results in zip(wanted, denoised, strict=True):
            views, survey = data[at]
            for result in results:
                view, place = owners[result.name], survey.names.index(result.name)
                core, sensor = tile.cores[view].within(tile.windows[view]), survey.sensors[place]
                figures[result.name].update(residual_sums(views[place], result, sensor, core))
                layers |= self._layers(view, run.instants[at][0], result, core)
        return layers, figures

    def write(self, result: tuple[Layers, dict[str, Any]], store: Path) -> Receipt:
        layers, figures = result
        whole = len(self.plan.tiles) == 1
        names = {key: (self.plan.file_name if whole else self.piece_name)(*key) for key in layers}
        thread_map(lambda key: write_tiff(store / names[key], layers[key], sync=False), layers)
        files = [name for (kind, *_), name in names.items() if whole and kind != HELP]
        return Receipt(files, [name for name in names.values() if name not in files], figures)

    def _read_instant(self, name: str, frames: Mapping[int, StoredFrame], store: Path) -> Instant:
        windows = {view: box for view, box in self.tile.windows.items() if view in frames}
        views = thread_map(lambda view: self._read(view, frames[view]), windows)
        present = list(frames)
        survey = self.plan.survey.select(present)
        if name != self.plan.surveyed and survey.varies_by_instant:
            survey = survey.with_row_offsets(self._row_offsets(name, frames, survey, store))
        survey = survey.select([present.index(view) for view in windows])
        return views, cropped_survey(survey, windows.values())

    def _row_offsets(
        self, instant: str, frames: Mapping[int, StoredFrame], survey: Survey, store: Path
    ) -> list[np.ndarray]:
        """These take all views' whole rows to measure, so the first tile stores them."""
        path = store / f"pieces/{instant}-rows.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
                return list(stored.values())
            offsets = survey.row_offsets(
                self.plan.sources[view].read(frame, verify=False) for view, frame in frames.items()
            )
            np.savez(path, *offsets)
            return offsets

    def _read(self, view: int, frame: StoredFrame) -> View:
        # A checksum covers the whole file, so only the tile that owns its first pixel checks it.
        core = self.tile.cores.get(view)
        verify = core is not None and core.left == core.top == 0
        return self.plan.sources[view].read(frame, self.tile.windows[view], verify)

    def _layers(self, view: int, instant: str, result: DenoisedView, core: Box) -> Layers:
        layers = {VIEWS: result.image, DEPTH: result.depth, CONFIDENCE: result.confidence}
        if self.plan.shown == (instant, view) and (cameras := result.helping_views) is not None:
            time = result.helping_instants
            layers[HELP] = cameras if time is None else cameras * time
        return {
            (kind, view, instant): layer[core.slices]
            for kind, layer in layers.items()
            if layer is not None
        }


@dataclass(frozen=True, eq=False)
class JoinTask(BaseTask):
    """Puts a run's cores together, holding one picture at a time."""

    plan: JobPlan
    instants: Run
    parts: Sequence[TileTask]

    @property
    def name(self) -> str:
        return f"{next(iter(self.instants.chosen))} joined".strip()

    @property
    def needs(self) -> list[str]:
        return [part.name for part in self.parts]

    def run(self, store: Path, turn: AbstractContextManager, progress: Progress) -> Receipt:
        frames = [(view, name) for name, views in self.instants.chosen.items() for view in views]
        files, pieces = (
            [
                self._join(store, kind, *frame)
                for kind, frame in product(kinds, frames)
                if self._has(store, kind, *frame)
            ]
            for kinds in ((VIEWS, DEPTH, CONFIDENCE), (HELP,))
        )
        return Receipt(files, pieces)

    def _has(self, store: Path, kind: str, view: int, instant: str) -> bool:
        """Not every method gives a confidence, and only one view's help is kept."""
        pieces = (store / part.piece_name(kind, view, instant) for part in self.parts)
        return kind in (VIEWS, DEPTH) or any(piece.exists() for piece in pieces)

    def _join(self, store: Path, kind: str, view: int, instant: str) -> str:
        width, height = self.plan.sources[view].size_px
        whole = None
        for part in self.parts:
            if core := part.tile.cores.get(view):
                piece = read_image(store / part.piece_name(kind, view, instant))
                if whole is None:
                    whole = np.empty((height, width, piece.shape[2]), np.float32)
                whole[core.slices] = piece
        assert whole is not None, "the cores cover every view"
        name = self.plan.file_name(kind, view, instant)
        write_tiff(store / name, whole, sync=False)
        return name


def cropped_survey(survey: Survey, windows: Iterable[Box]) -> Survey:
    """Return the survey of one window in each of its views."""
    return survey.cropped(np.reshape([(window.left, window.top) for window in windows], (-1, 2)))


def tiler(survey: Survey, moving: bool = False) -> Tiler:
    """Return the maker of tiles for the surveyed views."""
    alone = {index for index, sensor in enumerate(survey.sensors) if sensor.fault}
    return Tiler(survey.geometry, [sensor.size_px for sensor in survey.sensors], alone, moving)

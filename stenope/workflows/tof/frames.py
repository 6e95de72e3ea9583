"""One frame of ``stenope tof denoise``, as a task."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.depth_series import DepthInput, DepthReader, Stored
from stenope.formats.files import atomic_path
from stenope.formats.images import write_tiff
from stenope.formats.ply import write_cloud
from stenope.jit.compiled import sharing_threads
from stenope.jobs.tasks import Receipt, Task
from stenope.model.depth import DenoisedDepth, DepthFrame, Pixel
from stenope.model.progress import Progress
from stenope.tof.denoise import denoise_depth
from stenope.tof.options import TofOptions
from stenope.tof.scores import score_depth
from stenope.workflows.tof.sources import errors_naming

_SHOWN_PIECE = "shown.npz"

_Read = tuple[DepthFrame, list[DepthFrame], np.ndarray | None]
_Computed = tuple[DenoisedDepth, dict[str, Any]]


@dataclass(frozen=True)
class FrameTask(Task):
    """Filters one frame and writes its files.

    Attributes:
        neighbours: the frames just before and after, if they are to be used.
        truth: the depth to score against.
        shown: whether the report shows this frame. The others may be without a valid pixel.
    """

    reader: DepthReader
    stored: Stored
    neighbours: Sequence[Stored]
    options: TofOptions
    truth: Stored | None
    shown: bool

    @property
    def name(self) -> str:
        return self.stored.name

    def run(self, store: Path, turn: AbstractContextManager, progress: Progress) -> Receipt:
        # A third of a frame's work is on one thread, so the next frame does not wait for it.
        return super().run(store, sharing_threads(), progress)

    def read(self, store: Path) -> _Read:
        frame, *neighbours = map(self.reader.read, (self.stored, *self.neighbours))
        return frame, neighbours, self.truth.read(DepthInput()).depth_m if self.truth else None

    def compute(self, data: _Read, progress: Progress) -> _Computed:
        frame, neighbours, truth_m = data
        progress("Denoising", 0.0)
        # One dark frame does not stop a long recording.
        if not self.shown and np.isnan(frame.depth_m).all():
            holes = np.full(frame.depth_m.shape, Pixel.HOLE, np.uint8)
            return DenoisedDepth(frame, holes, frame.depth_m, holes), {"valid_share": 0.0}
        with errors_naming(self.stored):
            result = denoise_depth(frame, self.options, neighbours)
            scores = {} if truth_m is None else score_depth(frame, result.frame, truth_m)
        shares = np.bincount(result.mask.ravel(), minlength=len(Pixel)) / result.mask.size
        return result, {
            "valid_share": shares[Pixel.VALID],
            "flying_share": shares[Pixel.FLYING],
            "filled_share": shares[Pixel.FILLED],
            "wrapped_share": shares[Pixel.WRAPPED],
            "noise_m": float(np.nanmedian(result.noise_m)),
            "wrap_m": result.frame.wrap_m,
            **scores,
        }

    def write(self, result: _Computed, store: Path) -> Receipt:
        denoised, figures = result
        frame, mask = denoised.frame, denoised.mask
        files = []
        for folder, image in (
            ("depth", frame.depth_m),
            ("amplitude", frame.amplitude),
            ("mask", mask),
        ):
            if image is not None:
                files.append(f"{folder}/{self.name}.tiff")
                write_tiff(store / files[-1], image, sync=False)
        if frame.rays is not None:
            files.append(f"cloud/{self.name}.ply")
            filled = mask == Pixel.FILLED
            write_cloud(store / files[-1], frame, filled | (mask == Pixel.VALID), filled=filled)
        if not self.shown:
            return Receipt(files, figures=figures)
        with atomic_path(store / _SHOWN_PIECE) as partial, partial.open("wb") as file:
            np.savez(
                file,
                depth_m=frame.depth_m,
                mask=mask,
                noise_m=denoised.noise_m,
                contexts=denoised.contexts,
            )
        return Receipt(files, [_SHOWN_PIECE], figures)


def read_shown(store: Path) -> DenoisedDepth:
    """Return the result that the shown frame's task left for the report, without its amplitude."""
    with np.load(store / _SHOWN_PIECE) as piece:
        frame = DepthFrame(piece["depth_m"])
        return DenoisedDepth(frame, piece["mask"], piece["noise_m"], piece["contexts"])

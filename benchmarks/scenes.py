"""Clean scenes, noisy copies of them, and the scores of what a denoiser makes of those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Run
from stenope.formats.images import list_images, read_image, write_tiff
from stenope.formats.view_names import grid_positions
from stenope.imaging import metrics
from stenope.model.noise import NoiseModel
from stenope.model.views import View
from stenope.workflows.add_noise import with_noise

SCENES = ("tsukuba", "cones", "toys", "tarot", "chess", "bicycle", "temple")
PHOTON_NOISE = {"tarot": 18, "tsukuba": 38}
"""κ for the scenes of the thesis, as it chose them."""

_WHITE = 255
_QUICK_PX = 96


def psnr(result: np.ndarray, clean: np.ndarray) -> float:
    """In dB, over the whole frame, with the result clipped to 8 bits' range."""
    if result.shape != clean.shape or not np.isfinite(result).all():
        raise ValueError("A result has the wrong shape, or is not finite.")
    return metrics.psnr(np.clip(result, 0, _WHITE), clean, _WHITE)


@dataclass(frozen=True)
class Scores:
    """Each view's PSNR in dB. As text, the centre view's and the mean."""

    views_db: Sequence[float]

    @property
    def centre_db(self) -> float:
        return self.views_db[len(self.views_db) // 2]

    @property
    def mean_db(self) -> float:
        return float(np.mean(self.views_db))

    def __str__(self) -> str:
        return f"{self.centre_db:.2f} / {self.mean_db:.2f}"


@dataclass(frozen=True, eq=False)
class Scene:
    """Clean views as (view, row, column, 3) from 0 to 255, with their camera file if any."""

    names: list[str]
    images: np.ndarray
    cameras: Path | None = None

    def select(self, views: Sequence[int]) -> "Scene":
        return Scene([self.names[view] for view in views], self.images[list(views)], self.cameras)

    def middle(self, side_px: int) -> "Scene":
        """The central square of every view. Calibrated views stay whole, to fit their file."""
        if self.cameras:
            return self
        top, left = (max(side - side_px, 0) // 2 for side in self.images.shape[1:3])
        return replace(self, images=self.images[:, top : top + side_px, left : left + side_px])

    def noisy(self, *, sigma: float = 0, kappa: float = 0) -> "Shot":
        """One seeded draw of Gaussian or photon noise, neither clipped nor rounded."""
        images = with_noise(self.images, np.random.default_rng(0), tau2=sigma**2, kappa=kappa)
        return Shot(self, images, NoiseModel(float(sigma**2), float(kappa)))

    def score(self, results: Sequence[np.ndarray]) -> Scores:
        return Scores([psnr(*pair) for pair in zip(results, self.images, strict=True)])

    def score_files(self, folder: Path) -> Scores:
        return self.score([read_image(folder / f"{name}.tiff") for name in self.names])


@dataclass(frozen=True, eq=False)
class Shot:
    """Noisy views of a scene."""

    scene: Scene
    images: np.ndarray
    noise: NoiseModel

    def views(self) -> list[View]:
        """Those of a row or grid, as the library takes them."""
        names = self.scene.names
        return [
            View(name, image, self.noise, grid_position=position)
            for name, image, position in zip(names, self.images, grid_positions(names), strict=True)
        ]

    def write(self, folder: Path) -> Path:
        for name, image in zip(self.scene.names, self.images, strict=True):
            write_tiff(folder / f"{name}.tiff", image)
        return folder


def load_scene(bench: Bench, name: str) -> Scene:
    """A scene of the data folder; only its middle in a quick run."""
    folder = bench.dataset(f"views/{name}")
    paths = list_images(folder)
    images = np.stack([read_image(path) for path in paths])
    scene = Scene([path.stem for path in paths], images, next(folder.glob("*_par.txt"), None))
    return scene.middle(_QUICK_PX) if bench.quick else scene


def denoise(bench: Bench, shot: Shot, *options: str, blind: bool = False) -> tuple[Scores, Run]:
    """Score ``stenope denoise``, told the noise unless blind, and no geometry but a camera file."""
    told: list[object] = [] if blind else ["--tau2", shot.noise.tau2, "--kappa", shot.noise.kappa]
    if shot.scene.cameras:
        told += ["--cameras", shot.scene.cameras]
    with bench.passing_folder() as work:
        run = bench.stenope("denoise", shot.write(work / "in"), "-o", work / "out", *told, *options)
        return shot.scene.score_files(work / "out" / "views"), run

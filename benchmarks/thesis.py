"""The thesis's methods, and its own experiments on them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from benchmarks import peers
from benchmarks.comparisons import by_view_count, side_by_side
from benchmarks.harness import Bench, Table, benchmark
from benchmarks.scenes import PHOTON_NOISE, Scores, Shot, denoise, load_scene
from stenope.denoise.options import DenoiseOptions
from stenope.denoise.pipeline import denoise_views
from stenope.denoise.survey import survey_views
from stenope.denoise.thesis import SubspaceOptions, denoise_by_subspace
from stenope.denoise.thesis.depth import match_disparities
from stenope.denoise.thesis.stack import stack_views
from stenope.formats.images import read_image
from stenope.imaging.transfer import transfer
from stenope.model.geometry import Geometry
from stenope.model.views import ViewSet

_TAROT_CROP_PX = 192
_PLANES = 12
_VIEW_WITH_TRUTH = "view_00_02"
_TRUTH_PER_PX = 16


@benchmark
def cost(bench: Bench) -> Table:
    """PSNR, whole-process time and memory of pca and tensor on tarot, beside V-BM3D."""
    peers.require(bench, vbm3d=True)
    shot = load_scene(bench, "tarot").noisy(kappa=PHOTON_NOISE["tarot"])
    contenders = {"V-BM3D": partial(peers.run_vbm3d, bench, shot)}
    for method in ("pca", "tensor"):
        contenders[f"`{method}`"] = partial(denoise, bench, shot, "--method", method)
    return side_by_side(bench, contenders)


@benchmark
def experiments(bench: Bench) -> Table:
    """Each choice of the thesis against its alternatives, and synthetic-aperture averaging."""
    tarot = load_scene(bench, "tarot").middle(_TAROT_CROP_PX).noisy(kappa=PHOTON_NOISE["tarot"])
    tsukuba = load_scene(bench, "tsukuba").noisy(kappa=PHOTON_NOISE["tsukuba"])
    first, second = _experiments(tarot), _experiments(tsukuba)
    rows = [[name, first[name], second[name]] for name in first]
    return Table(["Variant", "tarot's middle, 25 views", "tsukuba, 5 views"], rows)


@benchmark
def view_count(bench: Bench) -> Table:
    """PSNR of pca against the number of views, from 1 to 49."""
    table = by_view_count(bench, (256, 192), "--method", "pca")
    return Table(table.header[:3], [row[:3] for row in table.rows], table.plot)


@benchmark
def disparity(bench: Bench) -> Table:
    """The share of disparities over one pixel wrong, from noisy and from denoised views."""
    first, second = (_wrong_shares(bench, name) for name in ("tsukuba", "cones"))
    rows = [[name, f"{first[name]:.1%}", f"{second[name]:.1%}"] for name in first]
    return Table(["Disparities", "tsukuba", "cones"], rows)


def _experiments(shot: Shot) -> dict[str, Scores]:
    views = shot.views()
    geometry = survey_views(views).geometry
    variance = float(shot.noise.variance(shot.scene.images).mean())
    variants: dict[str, dict[str, Any]] = {
        "**PCA with the defaults**": {},
        "Grouping from one view": {"grouping": "one view"},
        "Fixed variance: half the mean": {"fixed_variance": variance / 2},
        "Fixed variance: the mean": {"fixed_variance": variance},
        "Fixed variance: twice the mean": {"fixed_variance": variance * 2},
        **{f"Fixed rank {rank}": {"fixed_rank": rank} for rank in (1, 4, 16)},
        "Weights by residual": {"weighting": "residual"},
        "One sampled depth": {"depth_samples": 1},
        "Mean over three sampled depths": {"depth_samples": 3},
        "Tensor": {"method": "tensor"},
        "Tensor, weights by residual": {"method": "tensor", "weighting": "residual"},
    }
    scores = {"Noisy views": shot.scene.score(shot.images)}
    for name, changes in variants.items():
        results = denoise_by_subspace(views, geometry, SubspaceOptions(**changes))
        scores[name] = shot.scene.score([result.image for result in results])

    def averaged(disparities: Sequence[Any]) -> Scores:
        pairs = enumerate(disparities)
        return shot.scene.score([_aperture_mean(shot.images, geometry, *pair) for pair in pairs])

    planes = np.linspace(*geometry.disparity_range[len(views) // 2], _PLANES)
    focused = [averaged([plane] * len(views)) for plane in planes]
    scores["Synthetic aperture, the best plane"] = max(focused, key=lambda each: each.mean_db)
    scores["Synthetic aperture, each pixel's matched depth"] = averaged(_matched(views, geometry))
    return scores


def _aperture_mean(images: np.ndarray, geometry: Geometry, view: int, disparity: Any) -> np.ndarray:
    """The mean of what all views record where a view's pixels, at these disparities, lie."""
    rows, columns = np.indices(images.shape[1:3])
    points = np.stack(np.broadcast_arrays(columns, rows, np.nan_to_num(disparity)), axis=-1)
    sums = np.zeros((*rows.shape, 4), np.float32)
    for other, image in enumerate(images):
        there = transfer(geometry, other, view, points)[..., :2].astype(np.float32)
        counted = np.dstack([image, np.ones(rows.shape, np.float32)])
        sums += cv2.remap(counted, there, None, cv2.INTER_LINEAR)
    return sums[..., :3] / sums[..., 3:]


def _matched(views: ViewSet, geometry: Geometry) -> list[np.ndarray]:
    window_px = SubspaceOptions.patch_px
    return match_disparities(stack_views(views, window_px), geometry, window_px)


def _wrong_shares(bench: Bench, name: str) -> dict[str, float]:
    # Not load_scene's crop: the truth is of the whole view.
    shot = load_scene(replace(bench, quick=False), name).noisy(kappa=PHOTON_NOISE["tsukuba"])
    truth = read_image(bench.dataset(f"depth/{name}_{_VIEW_WITH_TRUTH}.pgm"))[..., 0]
    view, views = shot.scene.names.index(_VIEW_WITH_TRUTH), shot.views()
    survey = survey_views(views)
    by_pca = denoise_views(views, survey, DenoiseOptions("pca"))
    by_default = denoise_views(views, survey)
    pictures = {
        "noisy views": shot.images,
        "views denoised by `pca`": [result.image for result in by_pca],
        "views denoised by the default method": [result.image for result in by_default],
        "clean views": shot.scene.images,
    }
    found = {
        f"Matched on {source}": _matched(replace(shot, images=images).views(), survey.geometry)[
            view
        ]
        for source, images in pictures.items()
    }
    found["The default method's own depth map"] = by_default[view].depth
    return {source: _wrong_share(each, truth) for source, each in found.items()}


def _wrong_share(disparities: np.ndarray, truth: np.ndarray) -> float:
    # Tsukuba's truth is in whole pixels, so an estimate is rounded to the truth's own steps.
    step = int(np.gcd.reduce(truth.ravel()))
    rounded = np.round(disparities * _TRUTH_PER_PX / step) * step
    return 1 - float(np.mean((np.abs(rounded - truth) <= _TRUTH_PER_PX)[truth > 0]))

"""What noise does to the geometry that is found, and what finding it costs."""

import math
import time
from dataclasses import replace

import numpy as np

from benchmarks.harness import Bench, Table, benchmark
from benchmarks.scenes import SCENES, Scene, Shot, load_scene
from stenope.denoise.refined import refine_views
from stenope.denoise.stabilised import StabilisedView
from stenope.denoise.survey.geometry import GeometrySurvey, find_geometry
from stenope.model.geometry import Geometry

_SIGMA, _FAINT_SIGMA = 50, 3


def _survey(shot: Shot) -> GeometrySurvey:
    deviation = math.sqrt(3 * shot.noise.tau2)
    greys = [(image.sum(axis=2) / deviation).astype(np.float32) for image in shot.images]
    return find_geometry(shot.views(), greys)


def _mean_db(scene: Scene, shot: Shot, geometry: Geometry) -> float:
    views = [StabilisedView((image / _SIGMA).astype(np.float32)) for image in shot.images]
    estimates = refine_views(views, geometry, fast=True)
    return scene.score([estimate.image * _SIGMA for estimate in estimates]).mean_db


def _regular(survey: GeometrySurvey, shot: Shot) -> Geometry:
    """The upright grid that a user might state: the right flip and range, and no more."""
    positions = np.array([view.grid_position for view in shot.views()])
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    flipped = survey.grid is not None and survey.grid.row_flipped
    matrices[:, :2, 3] = (positions - positions.mean(axis=0))[:, ::-1] * [-1, 1 if flipped else -1]
    return replace(survey.geometry, pixel_from_world=matrices)


@benchmark
def grids(bench: Bench) -> Table:
    """Mean PSNR of --fast with a regular grid, and with geometry from noisy and clean views."""
    rows: list[list[object]] = []
    for name in SCENES[: 1 if bench.quick else None]:
        scene = load_scene(bench, name)
        if scene.cameras:
            continue
        shot = scene.noisy(sigma=_SIGMA)
        clean = _survey(scene.noisy(sigma=_FAINT_SIGMA))
        started = time.process_time()
        found = _survey(shot)
        seconds = time.process_time() - started
        low, high = found.geometry.disparity_range[0]
        geometries = (_regular(found, shot), found.geometry, clean.geometry)
        scores = [_mean_db(scene, shot, geometry) for geometry in geometries]
        rows.append([name, f"{low:.1f} to {high:.1f}", *scores, seconds])
    return Table(
        ["Scene", "Range found", "Regular grid, dB", "Found, dB", "From clean views, dB", "CPU s"],
        rows,
    )

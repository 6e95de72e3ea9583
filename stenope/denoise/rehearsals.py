"""The default method on tiny pictures, to have its kernels compiled before a job needs them."""

import cv2
import numpy as np

from stenope.denoise.effort import choose_effort
from stenope.denoise.fusion.merge import merge_views
from stenope.denoise.fusion.samples import Samples, gather_samples
from stenope.denoise.fusion.stack_filter import make_pilot
from stenope.denoise.matching.matches import Matches, match_by_depth
from stenope.denoise.matching.neighbours import find_neighbours
from stenope.denoise.matching.refinement import refine_disparity
from stenope.denoise.spatial.ridge import regress
from stenope.denoise.stabilised import StabilisedView
from stenope.model.geometry import LENS_SIZE, Geometry
from stenope.model.progress import silent
from stenope.model.views import View


def _lone_view() -> tuple[Samples, Matches]:
    samples = gather_samples([StabilisedView(np.zeros((16, 16, 1), np.float32))], 1.0)
    return samples, match_by_depth(samples.planes, samples.spectrum, Geometry.single(), 1.0)


def rehearse_pilot() -> None:
    make_pilot(*_lone_view(), (1,), silent)


def rehearse_merge() -> None:
    samples, matches = _lone_view()
    merge_views(samples, samples.planes, matches, [0], 1)


def rehearse_finish() -> None:
    samples, _ = _lone_view()
    planes, image = samples.planes, samples.to_rgb(samples.planes.inner(0))
    regress(planes, planes, samples.precision, choose_effort(1, fast=True).passes[0], 0)
    matrices = np.array([np.eye(4), np.eye(4) + np.eye(4, k=3)])
    pair = Geometry(matrices, np.array([[0.0, 1.0]] * 2), np.zeros((2, LENS_SIZE)), False)
    neighbours = find_neighbours(pair, planes.sizes[[0, 0]])
    refine_disparity([image, image], {0: image[..., 0]}, pair, neighbours)


REHEARSALS = (rehearse_pilot, rehearse_finish, rehearse_merge)
"""In this order, a lone helper compiles the last stages while the job compiles the merge."""


def rehearse_all() -> None:
    """A whole job: three views of a wall, with their noise and places to be found."""
    from stenope.denoise.pipeline import denoise_views

    rng = np.random.default_rng(0)
    wall = cv2.GaussianBlur(rng.normal(100, 200, (96, 104, 3)), (0, 0), 1.5)
    pictures = (rng.normal(wall[:, shift:][:, :96], 5).astype(np.float32) for shift in (0, 3, 6))
    denoise_views([View(str(index), picture) for index, picture in enumerate(pictures)])

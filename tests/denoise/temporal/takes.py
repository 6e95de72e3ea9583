"""Small moving takes with their truth."""

from functools import cache

import numpy as np

import stenope
from stenope.simulation.motion import Motion
from stenope.simulation.rigs import render_grid

SIGMA = 25.0
MOVING = Motion(objects_mm=10, rig_mm=(5, 1, 0))


@cache
def rendered(cameras=1, instants=7, motion=MOVING):
    """[instant][camera] rendered views."""
    return [render_grid(1, cameras, (160, 120), motion=motion, instant=n) for n in range(instants)]


def pictures(*take):
    """(instant, camera, row, column, channel) in counts."""
    return 255 * np.array([[view.image for view in views] for views in rendered(*take)])


def with_noise(clean, sigma=SIGMA, seed=0):
    return (clean + np.random.default_rng(seed).normal(0, sigma, clean.shape)).astype(np.float32)


def as_instants(noisy, sigma=SIGMA, **known):
    noise = sigma and stenope.NoiseModel(sigma**2)
    return [
        [
            stenope.View(f"cam{column}", image, noise, grid_position=(0, column), **known)
            for column, image in enumerate(images)
        ]
        for images in noisy
    ]


def denoised(noisy, sigma=SIGMA, neighbours=None, **known):
    """The results' pictures, laid out as ``noisy`` is."""
    options = stenope.DenoiseOptions(fast=True, neighbours=neighbours)
    results = stenope.denoise_instants(as_instants(noisy, sigma, **known), options=options)
    return np.array([[view.image for view in views] for views in results])


def psnr_db(images, clean):
    """Of each instant."""
    return 10 * np.log10(255**2 / np.mean((images - clean) ** 2, axis=(1, 2, 3, 4)))


def gains_db(clean, noisy, sigma=SIGMA, **known):
    """What each instant gains from its neighbours."""
    helped, alone = (denoised(noisy, sigma, neighbours, **known) for neighbours in (None, 0))
    return psnr_db(helped, clean) - psnr_db(alone, clean)

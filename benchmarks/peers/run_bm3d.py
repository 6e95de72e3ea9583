"""Colour BM3D, both stages, on one picture from 0 to 255: TAU2 KAPPA NOISY.tiff RESULT.tiff."""

import math
import sys

import bm3d
import numpy as np
import tifffile


def denoise(image: np.ndarray, sigma: float, white: float) -> np.ndarray:
    return white * bm3d.bm3d_rgb(image / white, sigma / white)


def denoise_photons(photons: np.ndarray, read_variance: float, white: float) -> np.ndarray:
    """Between Anscombe's transform and Mäkitalo and Foi's closed form of its unbiased inverse."""
    offset = 3 / 8 + read_variance
    level = denoise(2 * np.sqrt(np.maximum(photons + offset, 0)), 1, 2 * math.sqrt(white + offset))
    root = math.sqrt(3 / 2)
    level = np.maximum(level, root)  # what no light gives
    inverse = level**2 / 4 + root / 4 / level - 11 / 8 / level**2 + 5 / 8 * root / level**3
    return inverse - 1 / 8 - read_variance


def main(tau2: float, kappa: float, source: str, target: str) -> None:
    noisy = tifffile.imread(source)
    if kappa:
        result = kappa * denoise_photons(noisy / kappa, tau2 / kappa**2, 255 / kappa)
    else:
        result = denoise(noisy, math.sqrt(tau2), 255)
    tifffile.imwrite(target, result.astype(np.float32), photometric="rgb")


if __name__ == "__main__":
    main(float(sys.argv[1]), float(sys.argv[2]), *sys.argv[3:])

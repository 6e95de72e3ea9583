"""Colour BM3D, both stages, on one picture from 0 to 255: SIGMA NOISY.tiff RESULT.tiff."""

import sys

import bm3d
import numpy as np
import tifffile

if __name__ == "__main__":
    sigma, source, target = sys.argv[1:]
    result = bm3d.bm3d_rgb(tifffile.imread(source) / 255, float(sigma) / 255) * 255
    tifffile.imwrite(target, result.astype(np.float32), photometric="rgb")

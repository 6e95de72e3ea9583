"""Small rendered scenes on disk, and their results."""

from functools import cache

import numpy as np
import tifffile

from stenope.formats.images import write_tiff
from stenope.simulation.rigs import render_grid

SIGMA = 25.0
TOLD = ("--tau2", SIGMA**2)
QUICK = (*TOLD, "--fast")


@cache
def rendered(rows=2, columns=2, size_px=(96, 72)):
    return render_grid(rows, columns, size_px, spacing_m=0.03 * 96 / size_px[0])


def clean_views(*shape):
    return {view.name: 255 * view.image for view in rendered(*shape)}


def noisy_views(*shape, seed=0):
    rng = np.random.default_rng(seed)
    return {
        name: (image + rng.normal(0, SIGMA, image.shape)).astype(np.float32)
        for name, image in clean_views(*shape).items()
    }


def write_flat(folder, views):
    for name, image in views.items():
        write_tiff(folder / f"{name}.tiff", image)
    return folder


def write_take(folder, instants, *shape):
    """A folder per camera, with fresh noise at each instant."""
    for instant in range(instants):
        for name, image in noisy_views(*shape, seed=instant).items():
            write_tiff(folder / name / f"t{instant}.tiff", image)
    return folder


def results(out, kind="views"):
    paths = sorted((out / kind).rglob("*.tiff"))
    return {
        path.relative_to(out / kind).with_suffix("").as_posix(): tifffile.imread(path)
        for path in paths
    }


def error_db(images, clean):
    """The error of results against the noise's, in dB: lower is better."""
    squares = [np.mean((image - clean[name.split("/")[0]]) ** 2) for name, image in images.items()]
    return 10 * np.log10(np.mean(squares) / SIGMA**2)


def assert_same_pixels(out, expected):
    for kind in ("views", "depth"):
        found, wanted = results(out, kind), results(expected, kind)
        assert wanted
        assert list(found) == list(wanted)
        for name in wanted:
            np.testing.assert_array_equal(found[name], wanted[name], err_msg=f"{kind}/{name}")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

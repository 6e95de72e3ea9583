import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope import DenoiseOptions
from stenope.denoise.refined import refine_views
from stenope.denoise.stabilised import StabilisedView
from stenope.denoise.tiles import Tiler
from stenope.formats.images import write_tiff
from stenope.imaging.transfer import transfer
from stenope.jit.compiled import THREADS_VARIABLE
from stenope.model.geometry import LENS_SIZE, Geometry
from stenope.workflows.denoising.costs import Rates
from tests.denoise.scenes import grid_geometry
from tests.workflows.scenes import TOLD, clean_views, error_db, noisy_views, results, write_take


def turned_rig(rolls, size_px, spacing):
    """Converging cameras in a row, each rolled about its axis."""
    matrices = []
    for index, roll in enumerate(rolls):
        rotation = cv2.Rodrigues(np.array([0.0, 0, roll]))[0]
        rotation = rotation @ cv2.Rodrigues(np.array([0, index * spacing / 3, 0]))[0]
        intrinsics = np.array([[400, 0, size_px[0] / 2], [0, 400, size_px[1] / 2], [0, 0, 1]])
        matrix = np.eye(4)
        matrix[:3] = intrinsics @ rotation @ np.c_[np.eye(3), [-index * spacing, 0, 0]]
        matrices.append(matrix)
    ranges = np.tile([0.3, 0.7], (len(rolls), 1))
    return Geometry(np.array(matrices), ranges, np.zeros((len(rolls), LENS_SIZE)), True)


@given(
    st.lists(st.floats(-3.2, 3.2), min_size=1, max_size=4),
    st.tuples(st.integers(100, 400), st.integers(100, 300)),
    st.floats(0, 1.5),
    st.integers(40, 200),
    st.sets(st.integers(0, 3), max_size=1),
)
def test_cores_cover_each_view_once_and_windows_hold_their_matches(
    rolls, size, spacing, side, alone
):
    geometry, rng = turned_rig(rolls, size, spacing), np.random.default_rng(0)
    owners = np.zeros((len(rolls), size[1], size[0]), int)
    together = set(range(len(rolls))) - alone
    for tile in Tiler(geometry, [size] * len(rolls), alone).of_side(side):
        for view, core in tile.cores.items():
            owners[view][core.slices] += 1
            assert tile.windows[view].left <= core.left < core.right <= tile.windows[view].right
            points = rng.uniform(
                [core.left, core.top, 0.3], [core.right, core.bottom, 0.7], (30, 3)
            )
            for other in together if view in together else ():
                seen = transfer(geometry, other, view, points)[:, :2]
                for x, y in seen[((seen >= 0) & (seen < size)).all(axis=1)]:
                    window = tile.windows[other]
                    assert window.left <= x < window.right
                    assert window.top <= y < window.bottom
    assert (owners == 1).all()


@pytest.mark.parametrize("rolls", [(0, 0, 0), (0, np.pi, 0), (0, np.pi / 2, 0)])
def test_tiles_keep_to_their_size_with_little_overlap(rolls):
    tiler = Tiler(turned_rig(rolls, (3000, 3000), 0.1), [(3000, 3000)] * 3)
    assert len(tiler.cut_until(lambda tile: tile.pixels <= 27_000_000)) == 1
    pixels = [tile.pixels for tile in tiler.cut_until(lambda tile: tile.pixels <= 3_000_000)]
    assert max(pixels) <= 3_000_000
    assert sum(pixels) < 1.4 * 27_000_000


@pytest.mark.parametrize(("count", "channels"), [(1, 1), (1, 3), (2, 1), (2, 3), (5, 3)])
def test_few_views_on_many_threads_stay_within_their_estimate(monkeypatch, count, channels):
    monkeypatch.setenv(THREADS_VARIABLE, "8")
    # This range takes the most labels that are swept at full size.
    geometry, rng = grid_geometry(1, count, (-32, 32)), np.random.default_rng(0)

    def denoise(side_px):
        images = rng.standard_normal((count, side_px, side_px, channels), np.float32)
        refine_views([StabilisedView(image) for image in images], geometry)

    denoise(80)  # Loading the kernels is no part of a tile's cost.
    tracemalloc.start()
    denoise(600)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    [tile] = Tiler(geometry, [(600, 600)] * count).grid(1, 1)
    assert 0.4 < peak_bytes / Rates.of(DenoiseOptions(), channels).tile_bytes(tile, 8) < 1


def test_tiles_leave_no_seam(stenope, tmp_path):
    shape = (2, 2, (240, 180))
    # On so few pixels, one draw of noise scatters by a third of the tolerance.
    folder = write_take(tmp_path / "in", 5, *shape)
    stenope("denoise", folder, "-o", tmp_path / "whole", *TOLD)
    record = stenope(
        "denoise", folder, "-o", tmp_path / "tiled", *TOLD, "--tile-size", 80, "--json"
    ).json
    assert record["tiles"] == 9
    whole, tiled, clean = (
        results(tmp_path / "whole"),
        results(tmp_path / "tiled"),
        clean_views(*shape),
    )
    assert error_db(tiled, clean) == pytest.approx(error_db(whole, clean), abs=0.02)
    # The reference view is cut at rows 60 and 120.
    errors = (
        np.stack([found[f"view_01_00/t{instant}"] for instant in range(5)]) - clean["view_01_00"]
        for found in (tiled, whole)
    )
    steps, plain = (np.sqrt(np.mean(np.diff(each, axis=1) ** 2, (0, 2, 3))) for each in errors)
    assert steps[[59, 119]] == pytest.approx(plain[[59, 119]], rel=0.05)


def test_row_noise_comes_out_of_a_later_instant_as_it_does_of_the_first(stenope, tmp_path):
    shape, rng = (2, 3, (160, 120)), np.random.default_rng(1)
    for name, image in noisy_views(*shape).items():
        striped = image + rng.normal(0, 12, (120, 1, 1)).astype(np.float32)
        for instant in (0, 1):
            write_tiff(tmp_path / f"in/{name}/{instant}.tiff", striped)
    options = (*TOLD, "--fast", "--tile-size", 80, "--neighbours", 0, "--json")
    record = stenope("denoise", tmp_path / "in", "-o", tmp_path / "out", *options).json
    assert "Row noise was taken out of all views." in record["findings"]
    found = results(tmp_path / "out")
    for name in clean_views(*shape):
        np.testing.assert_array_equal(found[f"{name}/1"], found[f"{name}/0"])

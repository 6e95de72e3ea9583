import numpy as np
import pytest

from stenope.formats.camera_raw import read_raw
from tests.formats.dng import write_dng

pytest.importorskip("rawpy")


@pytest.mark.parametrize("pattern", ["RGGB", "GBRG"])
@pytest.mark.parametrize(("top", "left"), [(0, 0), (1, 1), (0, 1), (3, 2)])
def test_each_colour_has_its_own_black_level_wherever_the_active_area_begins(
    tmp_path, pattern, top, left
):
    black = {"R": 64.25, "G": 70.5, "B": 80.75}
    block = np.reshape([black[colour] for colour in pattern], (2, 2))
    dark = np.roll(np.tile(block, (32, 40)), (top, left), axis=(0, 1)).astype(np.uint16)
    write_dng(tmp_path / "a.dng", dark, pattern, block, 4095, (top, left, 60, 76))
    raw = read_raw(tmp_path / "a.dng")
    assert raw.black_level == tuple(black.values())
    assert list(raw.image[:2, :2].ravel()) == [int(black[colour]) for colour in raw.bayer]


def test_the_black_level_is_the_raw_pictures_when_a_preview_comes_first(tmp_path):
    write_dng(
        tmp_path / "a.dng", np.full((64, 80), 70, np.uint16), "RGGB", 64.25, 4095, preview=True
    )
    assert read_raw(tmp_path / "a.dng").black_level == (64.25,) * 3

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.formats.view_names import grid_positions, parse_grid, spell_a_grid
from stenope.model.errors import InputError

SQUARE = [(0, 0), (0, 1), (1, 0), (1, 1)]
ROW = [(0, 0), (0, 1), (0, 2)]


@pytest.mark.parametrize(
    ("names", "positions"),
    [
        ("lf2_08_4 lf2_08_12 lf2_16_4 lf2_16_12", SQUARE),
        ("v_-1_-1 v_-1_0 v_0_-1 v_0_0", SQUARE),
        ("v-1-1 v-1-2 v-2-1 v-2-2", SQUARE),
        ("x0_y0 x0_y1 x1_y0 x1_y1", [(0, 0), (1, 0), (0, 1), (1, 1)]),
        (
            "out_00_00_-859.7_1022.8_ out_00_04_-859.1_983.2 "
            "out_04_00_12.5_-3.25_ out_04_04_-0.5_-41.0_",
            SQUARE,
        ),
        ("input_Cam030 input_Cam032 input_Cam048 input_Cam050", SQUARE),
        ("input_Cam031 input_Cam040 input_Cam049", [(0, 0), (1, 0), (2, 0)]),
        ("f7_r1_c1 f8_r1_c2 f9_r2_c1 f10_r2_c2", SQUARE),
        ("frame-9 frame-10 frame-011", ROW),
        ("img1 img2 img4", [(0, 0), (0, 1), (0, 3)]),
        ("18284509 18285621 19001007", ROW),
        ("S_977_CAM_0 S_412_CAM_1 S_530_CAM_2", ROW),
        ("left right", ROW[:2]),
        ("alone", ROW[:1]),
    ],
)
def test_names_give_positions(names, positions):
    assert grid_positions(names.split()) == positions


@given(*[st.integers(2, 5)] * 2, *[st.integers(0, 98)] * 2, st.integers(1, 4), st.integers(1, 3))
def test_indices_may_start_anywhere_and_skip(rows, columns, top, left, stride, digits):
    places = list(product(range(rows), range(columns)))
    names = [f"a5_{top + r * stride:0{digits}}_{left + c * stride:0{digits}}" for r, c in places]
    assert grid_positions(names) == places


def test_a_stated_grid_is_filled_row_by_row():
    assert grid_positions(["a1", "a2", "a3", "a4"], parse_grid("2 X 2")) == SQUARE


def test_what_fits_no_grid_is_refused():
    names = ["v_0_0", "v_0_1", "v_1_0", "v_1_1", "reference"]
    with pytest.raises(InputError, match="'reference' has no place"):
        grid_positions(names)
    with pytest.raises(InputError, match="6 places, but there are 5 views"):
        grid_positions(names, (2, 3))
    with pytest.raises(InputError, match="such as 5x5"):
        parse_grid("0x5")


def test_a_clock_is_no_grid():
    assert spell_a_grid(["v_0_0", "v_0_1", "v_1_0", "v_1_1", "reference"])
    assert not spell_a_grid([f"12_{second // 60:02d}_{second % 60:02d}" for second in range(100)])
    assert spell_a_grid([f"input_Cam{number:03d}" for number in (4, 31, 36, 39, 40, 44, 76)])
    assert not spell_a_grid(["left", "right"])

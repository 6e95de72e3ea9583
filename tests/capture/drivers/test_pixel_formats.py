import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.capture.devices import AMPLITUDE, CONFIDENCE, RANGE
from stenope.capture.drivers.range_formats import split_parts
from stenope.capture.drivers.sensor_setup import Payload
from stenope.imaging.pixel_formats import pixel_format
from tests.capture.drivers.camera_models import pack


def as_bytes(data):
    return np.frombuffer(bytes(data), np.uint8)


@pytest.mark.parametrize(
    ("name", "counts"), [("Mono12p", [0xDAB, 0xEFC]), ("Mono12Packed", [0xABD, 0xEFC])]
)
def test_the_two_packings_differ(name, counts):
    assert pixel_format(name).decode(as_bytes([0xAB, 0xCD, 0xEF]), 2, 1).tolist() == [counts]


@given(
    name=st.sampled_from(["Mono8", "Mono12p", "BayerGB12Packed", "Mono16"]),
    pairs=st.integers(1, 9),
    height=st.integers(1, 5),
    padding=st.integers(0, 3),
)
def test_decoding_undoes_packing_and_row_padding(name, pairs, height, padding):
    known = pixel_format(name)
    counts = np.random.default_rng(pairs).integers(0, 2**known.bit_depth, (height, 2 * pairs))
    data = b"".join(pack(row, name) + b"\xff" * padding for row in counts)
    decoded = known.decode(as_bytes(data + b"chunk"), 2 * pairs, height, padding)
    np.testing.assert_array_equal(decoded, counts)
    with pytest.raises(ValueError, match="reshape"):
        known.decode(as_bytes(data[:-1]), 2 * pairs, height, padding)


def test_colour_is_put_in_rgb_order():
    assert pixel_format("BGRa8").decode(as_bytes([1, 2, 3, 4]), 1, 1).tolist() == [[[3, 2, 1]]]


@pytest.mark.parametrize("name", ["YUV422Packed", "Mono10p", "RGB8Planar", "RGB10p", "mono8"])
def test_formats_that_we_would_misread_are_unknown(name):
    assert pixel_format(name) is None


@pytest.mark.parametrize(
    ("name", "data", "parts"),
    [
        ("Coord3D_C16", np.uint16([7, 8]), {RANGE: [7, 8]}),
        ("Coord3D_ABC32f", np.float32([1, 2, 7, 3, 4, 8]), {RANGE: [7, 8]}),
        ("Coord3D_ABC32f_Planar", np.float32([1, 3, 2, 4, 7, 8]), {RANGE: [7, 8]}),
        ("Coord3D_ABCY16", np.uint16([1, 2, 7, 5, 3, 4, 8, 6]), {RANGE: [7, 8], AMPLITUDE: [5, 6]}),
        ("Coord3D_ABC16s", np.int16([1, 2, -32768, 3, 4, 8]), {RANGE: [-32768, 8]}),
        ("Coord3D_C16Y8", np.uint8([1, 2, 5, 8, 0, 6]), {RANGE: [513, 8], AMPLITUDE: [5, 6]}),
        ("Confidence16", np.uint16([7, 8]), {CONFIDENCE: [7, 8]}),
        ("Mono16", np.uint16([5, 6]), {AMPLITUDE: [5, 6]}),
        ("Coord3D_A32f", np.float32([1, 3]), {}),
    ],
)
def test_3d_formats_are_split_into_their_parts(name, data, parts):
    found = split_parts(Payload(as_bytes(data.tobytes()), name, width=2, height=1))
    assert {part: array[0].tolist() for part, array in found.items()} == parts

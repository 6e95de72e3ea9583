import numba
import numpy as np

from stenope.jit import simd


@numba.njit
def every_operation(a, b, out):
    x, y = simd.load16(a, 1), simd.load16(simd.pointer(b, 2), 0)
    room = simd.scratch(16)
    simd.store(room, 0, x)
    sums = simd.splat16(1)
    sums += x * y - 2.0 / y
    simd.store(out[0], 0, sums)
    simd.store(out[1], 0, simd.where_less(x, y, simd.maximum(x, 0), simd.minimum(y, 0.5)))
    simd.store(out[2], 0, simd.floor(simd.square_root(simd.absolute(x)) * 9))
    even, odd = simd.unzipped(x, y)
    simd.store(out[3], 0, odd)
    simd.store(out[4], 0, even)
    simd.store(out[5], 0, simd.halves(simd.load32(a, 0))[1])
    simd.store(out[6], 0, simd.gather(room, 4, simd.splat16(2), simd.absolute(y)))
    simd.store(out[7], 0, simd.slide(simd.load32(a, 0), 3))
    simd.store(out[8], 0, simd.floor(simd.rough_log2(simd.absolute(x))))
    nearest = simd.tag_of(simd.least(simd.tagged(simd.absolute(x), simd.absolute(y) * 100)))
    return simd.total(x), nearest


def test_vectors_agree_with_numpy():
    a, b = np.random.default_rng(0).standard_normal((2, 32)).astype(np.float32)
    x, y = a[1:17], b[2:18]
    out = np.zeros((9, 16), np.float32)
    total, nearest = every_operation(a, b, out)
    expected = [
        1 + x * y - 2 / y,
        np.where(x < y, np.maximum(x, 0), np.minimum(y, 0.5)),
        np.floor(np.sqrt(np.abs(x)) * 9),
        np.concatenate([x, y])[1::2],
        np.concatenate([x, y])[::2],
        a[16:],
        x[8 + np.abs(y).astype(int)],
        a[3:19],
        np.floor(np.log2(np.abs(x))),
    ]
    np.testing.assert_allclose(out, expected, rtol=1e-5)
    np.testing.assert_allclose(total, x.sum(), rtol=1e-5)
    assert nearest == int(100 * abs(y[np.abs(x).argmin()]))


@numba.njit
def add_tiles(source, target):
    simd.add_tile(target, 2, target.shape[1], simd.load_tile(source, 11, source.shape[1]) * 2)


def test_a_tile_is_read_and_added_between_rows_of_different_lengths():
    source, target = np.arange(60, dtype=np.float32).reshape(6, 10), np.ones((5, 7), np.float32)
    add_tiles(source, target)
    np.testing.assert_array_equal(target, 1 + np.pad(2 * source[1:5, 1:5], [(0, 1), (2, 1)]))


@numba.njit
def transposed(source, target):
    simd.prefetch(source, 10**9)
    simd.transpose8(simd.pointer(source, 1), simd.pointer(target, 2), source.shape[1])


def test_a_block_is_transposed_and_nothing_else_is_touched():
    source = np.arange(80, dtype=np.float32).reshape(8, 10)
    target = np.zeros_like(source)
    transposed(source, target)
    np.testing.assert_array_equal(target, np.c_[np.zeros((8, 2)), source[:, 1:9].T])

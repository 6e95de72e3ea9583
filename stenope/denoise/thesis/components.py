"""The leading principal components of a group, and how many to keep: rule (8)."""

import math

import numpy as np

from stenope.jit.compiled import inlined, kernel

_SPARE_STEPS = 10
_MOST_SWEEPS = 40


def leading_components(gram: np.ndarray, excess: float, rank: int | None = None) -> np.ndarray:
    """Return, as rows, the eigenvectors of B'B whose eigenvalues sum nearest to ``excess``.

    What a rank leaves over is the trace less the eigenvalues kept. So with ``excess`` the trace
    less the noise's energy, this is rule (8), and the small eigenvalues are never needed. A
    ``rank`` overrides the rule.

    Lanczos's iteration runs until its space holds the excess, and half as long again. Components
    that stand out of the noise have converged by then.
    """
    trace = float(gram.trace())
    if not trace > 0:
        return gram[:0]
    values, vectors = _lanczos(gram, trace, *((excess, 0) if rank is None else (0.0, rank)))
    return vectors[_keep(values, excess / trace, -1 if rank is None else rank)]


@kernel
def _keep(values: np.ndarray, excess: float, rank: int) -> np.ndarray:
    """Return the indices of the values to keep, largest first. ``values`` is used up."""
    kept = np.empty(len(values), np.int64)
    for count in range(len(values)):
        best = 0
        for i in range(len(values)):
            best = i if values[i] > values[best] else best
        if count == rank or values[best] <= 0 or (rank < 0 and excess <= values[best] / 2):
            return kept[:count]
        kept[count], excess, values[best] = best, excess - values[best], -1
    return kept


@inlined
def _dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    result = np.float32(0)
    for i in range(len(first)):
        result += first[i] * second[i]
    return result


@inlined
def _scale(vector: np.ndarray, factor: float) -> None:
    for i in range(len(vector)):
        vector[i] *= np.float32(factor)


@inlined
def _take_out(vector: np.ndarray, direction: np.ndarray) -> np.float32:
    overlap = _dot(vector, direction)
    for i in range(len(vector)):
        vector[i] -= overlap * direction[i]
    return overlap


@inlined
def _orthogonalise(vector: np.ndarray, others: np.ndarray) -> float:
    """Take out what rounding has left of the other rows, and return the vector's length.

    A pass that takes most of the vector leaves mostly its own rounding errors, so it is repeated.
    """
    square = _dot(vector, vector)
    for _ in range(3):
        for i in range(len(others)):
            _take_out(vector, others[i])
        before, square = square, _dot(vector, vector)
        if square > before / 2:
            break
    return math.sqrt(square)


@kernel
def _lanczos(
    gram: np.ndarray, trace: float, excess: float, least_steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Ritz values, as shares of the trace, and their vectors, in no order."""
    size = len(gram)
    vectors = np.empty((size + 1, size), np.float32)
    diagonal, beside = np.empty(size), np.empty(size)
    for i in range(size):
        # Any start does that no component of a picture is likely to be orthogonal to.
        vectors[0, i] = (i * i * 0.7548777 + i * 0.5698403) % 1 - 0.4
    _scale(vectors[0], 1 / math.sqrt(_dot(vectors[0], vectors[0])))
    steps, most_steps = 0, size
    while steps < most_steps:
        current, following = vectors[steps], vectors[steps + 1]
        for i in range(size):
            following[i] = _dot(gram[i], current) * np.float32(1 / trace)
        diagonal[steps] = _take_out(following, current)
        _take_out(following, vectors[max(steps - 1, 0)])
        beside[steps] = _orthogonalise(following, vectors[: steps + 1])
        excess -= diagonal[steps] * trace
        steps += 1
        if beside[steps - 1] < 1e-9:
            break
        _scale(following, 1 / beside[steps - 1])
        if excess <= 0 and steps >= least_steps:
            most_steps = min(most_steps, steps + steps // 2 + _SPARE_STEPS)
    _diagonalise(diagonal[:steps], beside, vectors)
    return diagonal[:steps], vectors


@inlined
def _diagonalise(diagonal: np.ndarray, beside: np.ndarray, vectors: np.ndarray) -> None:
    """Implicit QR sweeps with Wilkinson's shift on a tridiagonal matrix; rows rotate along."""
    for last in range(len(diagonal) - 1, 0, -1):
        for _ in range(_MOST_SWEEPS):
            first = last
            while first and abs(beside[first - 1]) > 1e-6 * abs(diagonal[first]) + 1e-12:
                first -= 1
            if first == last:
                break
            half_gap, corner = (diagonal[last - 1] - diagonal[last]) / 2, beside[last - 1] ** 2
            root = math.copysign(math.sqrt(half_gap * half_gap + corner), half_gap)
            x, bulge = diagonal[first] - diagonal[last] + corner / (half_gap + root), beside[first]
            for k in range(first, last):
                length = math.sqrt(x * x + bulge * bulge)
                cos, sin = x / length, bulge / length
                if k > first:
                    beside[k - 1] = length
                moved = sin * (diagonal[k + 1] - diagonal[k]) + 2 * cos * beside[k]
                diagonal[k] += sin * moved
                diagonal[k + 1] -= sin * moved
                x = beside[k] = cos * moved - beside[k]
                if k + 1 < last:
                    bulge, beside[k + 1] = sin * beside[k + 1], cos * beside[k + 1]
                _rotate(vectors[k], vectors[k + 1], np.float32(cos), np.float32(sin))


@inlined
def _rotate(first: np.ndarray, second: np.ndarray, cos: np.float32, sin: np.float32) -> None:
    for i in range(len(first)):
        first[i], second[i] = cos * first[i] + sin * second[i], cos * second[i] - sin * first[i]

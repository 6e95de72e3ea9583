"""Cutting a take into runs."""

from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from stenope.denoise.temporal.runs import cut_runs


@settings(derandomize=True, max_examples=200)
@given(st.integers(0, 60), st.integers(0, 8))
def test_every_instant_is_owned_once_and_has_its_neighbours(length, reach):
    runs = list(cut_runs(range(length), reach))
    assert [run[at] for run, owned in runs for at in owned] == list(range(length))
    for run, owned in runs:
        first, last = run[owned[0]], run[owned[-1]]
        assert run == list(range(max(first - reach, 0), min(last + reach + 1, length)))
        assert len(run) <= 4 * reach + 2


def test_an_endless_take_is_read_only_a_little_ahead():
    take = count()
    assert next(cut_runs(take, 3)) == (list(range(11)), range(8))
    assert next(take) == 12

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.imaging.stabilise import Stabiliser, even_samples, unclip
from stenope.model.noise import NoiseModel
from tests.denoise.rig import noisy


def transformed_draws(noise, level, count=400_000):
    signal = np.full(count, level - noise.black_level)
    draws = noisy(signal, noise.tau2**0.5, noise.kappa).astype(float) + noise.black_level
    if noise.white_level is not None:
        draws = np.clip(draws, noise.floor_level, noise.white_level)
    unclip(draws, noise)
    return Stabiliser(noise).forward(draws)


CASES = [
    *((NoiseModel(0, 100), level) for level in (5, 30, 100, 200, 5000)),
    *((NoiseModel(9, 2, 64), level) for level in (64, 66, 100, 4000)),
    *((NoiseModel(2500, 0, 0, 0, 255), level) for level in (1, 25, 128, 230, 254)),
    *((NoiseModel(16, 18, 0, 0, 255), level) for level in (2, 20, 200, 250)),
]


@pytest.mark.parametrize(("noise", "level"), CASES)
def test_the_inverse_of_the_mean_is_the_signal(noise, level):
    mean = transformed_draws(noise, level).mean()
    deviation = float(noise.variance(np.array(float(level)))) ** 0.5
    assert Stabiliser(noise).inverse(np.array([mean]))[0] == pytest.approx(
        level, abs=0.01 * deviation
    )


@pytest.mark.parametrize(("noise", "level"), CASES)
def test_variance_is_near_one_from_a_photon_up(noise, level):
    variance = transformed_draws(noise, level, 50_000).var()
    has_a_photon = noise.variance(np.array(float(level))) >= noise.kappa**2
    assert (0.65 if has_a_photon else 0) < variance < 1.3


@given(st.floats(0, 100), st.floats(0, 50), st.floats(5, 1e4))
def test_even_samples_have_the_models_mean_and_variance(tau2, kappa, photons):
    noise, level = NoiseModel(tau2 + 0.01, kappa), np.array([photons * kappa])
    samples = even_samples(noise, level)
    assert samples.mean() == pytest.approx(level[0], abs=1e-6 * (1 + level[0]))
    assert samples.var() == pytest.approx(noise.variance(level)[0], rel=0.02)


@given(st.integers(-30, 30), st.floats(0, 3), st.floats(0, 3))
def test_the_transform_rises_and_is_the_same_in_any_unit(exponent, tau, kappa):
    unit, values = 10.0**exponent, np.linspace(-20, 500, 200, dtype=np.float32)
    plain = Stabiliser(NoiseModel((tau + 0.1) ** 2, kappa)).forward(values)
    scaled = Stabiliser(NoiseModel(((tau + 0.1) * unit) ** 2, kappa * unit))
    assert (np.diff(plain) > 0).all()
    np.testing.assert_allclose(scaled.forward(values * unit), plain, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(scaled.inverse(plain)[-1] / unit, 500, rtol=0.01)

"""What a noise fit leaves unknown, and which take would settle it."""

from collections.abc import Sequence

import numpy as np

from stenope.calibration.noise.line import LineFit
from stenope.model.profile import ChannelNoise

_NOTABLE_GAMMA = 1.1
# Widths of the 95% intervals, as shares of the values, from which they count as unknown.
_LOOSE_TAU2, _LOOSE_KAPPA = 0.5, 0.15
_DARK_TAKE = "Record a dark take, with the lens capped and the same settings"


def looseness(noise: ChannelNoise) -> tuple[float, float]:
    """Return how loosely tau2 and kappa are known: above 1 is unknown, and 0 is not stated."""
    if not (noise.tau2_interval and noise.kappa_interval and noise.linear_range):
        return 0.0, 0.0
    # With no black level, tau2 is an intercept, whose own size says nothing.
    foot = noise.tau2 + (noise.kappa * noise.linear_range[0] if noise.black_level is None else 0)
    return (
        float(np.ptp(noise.tau2_interval) / (_LOOSE_TAU2 * max(foot, 1e-30))),
        float(np.ptp(noise.kappa_interval) / (_LOOSE_KAPPA * max(noise.kappa, 1e-30))),
    )


def fit_warnings(fits: Sequence[LineFit]) -> list[str]:
    """Return sentences for the user. Each kind is said once, of the first channel that has it."""
    found: dict[str, str] = {}
    for fit in fits:
        where = f"in channel {fit.noise.channel}, " if len(fits) > 1 else ""
        for kind, sentence in _by_kind(fit).items():
            found.setdefault(kind, where + sentence)
    return list(found.values())


def _by_kind(fit: LineFit) -> dict[str, str]:
    noise, found = fit.noise, {}
    assert noise.linear_range and noise.tau2_interval and noise.kappa_interval
    holds = "The model holds for values from {:.4g} to {:.4g}.".format(*noise.linear_range)
    if not noise.kappa:
        return {
            "flat": "the noise does not grow with the signal, so kappa is 0. That is right for "
            "added Gaussian noise. If these are a camera's own frames, check that its gamma is "
            f"off. {_DARK_TAKE}, to tell the two apart."
        }
    if fit.bent:
        found["bend"] = (
            f"the curve bends by {noise.bend or 0:+.0%} at the top, so the response is not quite "
            f"linear. The line was fitted up to {noise.linear_range[1]:.4g}."
        )
    if fit.stated_black_level is not None:
        found["black"] = (
            f"the noise falls too fast for a black level of {fit.stated_black_level:.4g}, so "
            f"{noise.black_level:.4g} stands in its place. Either that level is wrong or the "
            f"response is not linear. {holds} {_DARK_TAKE}."
        )
    loose_tau2, loose_kappa = looseness(noise)
    if loose_tau2 > 1:
        least, most = noise.tau2_interval
        found["tau2"] = (
            "tau2 is unknown, since nothing in the frames is known to be black: it may be anywhere "
            f"from {least:.4g} to {most:.4g}. {holds} {_DARK_TAKE}, to settle it."
        )
    low, high = fit.gamma_interval
    if high > _NOTABLE_GAMMA or low < 1 / _NOTABLE_GAMMA:
        found["linear"] = (
            f"the response is not known to be linear: a gamma of {low:.2f} to {high:.2f} fits "
            "these frames. See that gamma is off in the camera, and record a still take with "
            "something black in it."
        )
    elif loose_kappa > 1 and not fit.bent:
        found["linear"] = (
            "the frames do not show whether the response is linear, so kappa may be anywhere from "
            "{:.3g} to {:.3g}. Record a dark take if there is none, and a longer still take of a "
            "scene that runs from black to white."
        ).format(*noise.kappa_interval)
    return found

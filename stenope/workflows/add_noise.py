"""``stenope add-noise``: noisy copies of clean views, to measure a denoiser on."""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.footage import Hints, open_footage, result_name
from stenope.formats.outputs import output_folder
from stenope.jobs.resources import check_space
from stenope.model.errors import InputError
from stenope.model.progress import Progress, reporting, silent

THESIS_KAPPA = 38.0
"""The thesis's noise on 8-bit pictures."""

# Past this many photons NumPy draws no Poisson numbers.
_MOST_PHOTONS = 1e15


def with_noise(
    image: np.ndarray,
    rng: np.random.Generator,
    *,
    tau2: float = 0.0,
    kappa: float = 0.0,
    black_level: float = 0.0,
) -> np.ndarray:
    """Return float32 ``kappa * Poisson(signal / kappa)`` plus Gaussian noise of variance ``tau2``.

    Nothing is clipped or rounded. Values under the black level, and NaN, get no photons.
    """
    noisy = image.astype(np.float64)
    if kappa:
        photons = np.fmin(np.fmax(noisy - black_level, 0) / kappa, _MOST_PHOTONS)
        noisy += kappa * (rng.poisson(photons) - photons)
    if tau2:
        noisy += math.sqrt(tau2) * rng.standard_normal(image.shape)
    return noisy.astype(np.float32)


def add_noise_to_files(
    source: Path | str,
    output: Path | str,
    *,
    tau2: float | None = None,
    kappa: float | None = None,
    black_level: float = 0.0,
    seed: int = 0,
    pages: str | None = None,
    raw: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a noisy float32 TIFF for each clean image, and return what ``run.json`` holds.

    With neither ``tau2`` nor ``kappa``, the noise is the thesis's. A frame's noise depends only on
    the seed and its name. ``pages`` and ``raw`` are as in ``DenoiseSettings``.
    """
    kappa = THESIS_KAPPA if tau2 is None and kappa is None else kappa
    noise = {"tau2": tau2 or 0.0, "kappa": kappa or 0.0, "black_level": black_level}
    for name, value in {**noise, "seed": seed}.items():
        if not 0 <= value < math.inf:
            raise InputError(f"`{name}` is {value}. Give a number of 0 or more.")
    footage = open_footage(Path(source), hints=Hints(pages, raw))
    frames = {
        result_name(view, instant): frame
        for instant, views in footage.instants.items()
        for view, frame in views.items()
    }
    samples = sum(math.prod(frame.checked_shape()) for frame in frames.values())
    with output_folder(
        Path(output), command="add-noise", inputs=footage.inputs(), overwrite=overwrite
    ) as out:
        check_space(out, samples * np.float32().nbytes)
        for name, frame in reporting(frames.items(), progress, "Adding noise"):
            rng = np.random.default_rng([seed, zlib.crc32(name.encode("utf-8", "replace"))])
            out.write_tiff(name, with_noise(frame.read(), rng, **noise))
        inputs = {"folder": footage.folder.absolute(), "views": footage.views}
        return out.finish({"inputs": inputs, "noise": noise, "seed": seed})

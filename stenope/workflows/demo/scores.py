"""What the demo recovered, beside what the simulation planted."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from stenope.capture.simulated.rig import PlantedView
from stenope.imaging.metrics import psnr, ssim
from stenope.model.camera import Camera
from stenope.model.profile import NoiseProfile
from stenope.report.demo import Figure

Planted = Mapping[str, PlantedView]
Images = Mapping[str, np.ndarray]

_VIEWS, _DEPTH, _RANGE = (f"the planted {one}" for one in ("views", "depth", "range"))


def of_noise(profiles: Sequence[NoiseProfile], planted: Planted) -> list[Figure]:
    """Return the sensors' noise, averaged over cameras and colours."""
    found = [profile.noise_model().averaged() for profile in profiles]
    true = [view.noise.averaged() for view in planted.values()]
    labels = {"black_level": "Black level, counts", "tau2": "τ², counts²", "kappa": "κ, counts"}
    return [
        Figure(
            label,
            planted=float(np.mean([getattr(noise, key) for noise in true])),
            recovered=float(np.mean([getattr(noise, key) for noise in found])),
        )
        for key, label in labels.items()
    ]


def of_cameras(cameras: Mapping[str, Camera], planted: Planted) -> list[Figure]:
    """Return what does not depend on the choice of the world's frame."""
    found, true = list(cameras.values()), [planted[name].camera for name in cameras]
    measures: dict[str, Callable[[Sequence[Camera]], float]] = {
        "Mean focal length, px": lambda rig: float(np.mean([c.intrinsics[0, 0] for c in rig])),
        "Mean distortion k₁": lambda rig: float(np.mean([c.distortion[0] for c in rig])),
        "Shortest baseline, mm": lambda rig: min(_baselines_mm(rig)),
        "Longest baseline, mm": lambda rig: max(_baselines_mm(rig)),
    }
    return [Figure(label, measure(found), measure(true)) for label, measure in measures.items()]


def of_views(noisy: Images, clean: Images, depth_m: Images, planted: Planted) -> list[Figure]:
    """Return means over the views."""
    true_m = np.array([planted[name].depth_m for name in depth_m])
    found_m = np.array([depth[..., 0] for depth in depth_m.values()])
    return [
        of_take([noisy], [clean], [planted], "PSNR, dB"),
        of_take([noisy], [clean], [planted], "SSIM", ssim),
        Figure("Median error of the depth, mm", _median_mm(found_m - true_m), reference=_DEPTH),
    ]


def of_take(
    noisy: Sequence[Images],
    clean: Sequence[Images],
    planted: Sequence[Planted],
    name: str = "PSNR in motion, dB",
    score: Callable[..., float] = psnr,
) -> Figure:
    """Return a mean over views and instants. The peak is the brightest planted signal."""
    peak = max(float((view.image - view.noise.black_level).max()) for view in planted[0].values())

    def mean(take: Sequence[Images]) -> float:
        pairs = zip(take, planted, strict=True)
        each = [score(one[view], true[view].image, peak) for one, true in pairs for view in one]
        return float(np.mean(each))

    return Figure(name, mean(clean), before=mean(noisy), reference=_VIEWS)


def of_mean_range(mean_m: np.ndarray, planted_m: np.ndarray) -> list[Figure]:
    """Return how close the mean of many frames lies to the planted range."""
    common = np.isfinite(mean_m + planted_m)
    return [
        Figure(
            "Median ToF range, m",
            float(np.median(mean_m[common])),
            float(np.median(planted_m[common])),
        ),
        Figure("Median error of the mean, mm", _median_mm(mean_m - planted_m), reference=_RANGE),
    ]


def of_range(noisy_m: np.ndarray, clean_m: np.ndarray, planted_m: np.ndarray) -> list[Figure]:
    """Return one frame's errors before and after, over the pixels that all three have."""
    common = np.isfinite(noisy_m + clean_m + planted_m)
    before_m, after_m = (noisy_m - planted_m)[common], (clean_m - planted_m)[common]
    return [
        Figure(
            "RMS error of a frame, mm", _rms_mm(after_m), before=_rms_mm(before_m), reference=_RANGE
        ),
        Figure(
            "Median error of a frame, mm",
            _median_mm(after_m),
            before=_median_mm(before_m),
            reference=_RANGE,
        ),
    ]


def of_tof_run(record: Mapping[str, Any]) -> Figure:
    """Return the error as the run's own report gives it, which includes that of its truth."""
    before_mm, after_mm = 1000 * record["input_rmse_m"], 1000 * record["rmse_m"]
    reference = record["truth"]["reference"]
    return Figure("RMS error in the report, mm", after_mm, before=before_mm, reference=reference)


def _baselines_mm(cameras: Sequence[Camera]) -> list[float]:
    pairs = combinations((camera.centre_world for camera in cameras), 2)
    return [1000 * float(np.linalg.norm(first - second)) for first, second in pairs]


def _median_mm(error_m: np.ndarray) -> float:
    return 1000 * float(np.nanmedian(np.abs(error_m)))


def _rms_mm(error_m: np.ndarray) -> float:
    return 1000 * float(np.sqrt(np.mean(np.square(error_m))))

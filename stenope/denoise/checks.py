"""Check views, mend their missing samples, and reach their samples colour by colour."""

from dataclasses import replace

import cv2
import numpy as np

from stenope.imaging.bayer import colour_planes
from stenope.model.errors import InputError
from stenope.model.noise import NoiseModel, per_channel
from stenope.model.views import BAYER_PATTERNS, View, ViewSet

SMALLEST_SIDE_PX = 8
_LARGEST_VALUE = 1e36  # Results are float32, and need some room above the input.


def checked_views(views: ViewSet) -> list[View]:
    """Return the views as (row, column, channel) finite images, or raise ``InputError``.

    Samples that are NaN or infinite get weight 0. All missing samples get their neighbours' mean.
    """
    if len(views) == 0:
        raise InputError("There are no views to denoise. Pass at least one.")
    checked = [_checked(view) for view in views]
    for view in checked:
        if view.image.shape[2] != checked[0].image.shape[2]:
            raise InputError(
                f"View {view.name} has {view.image.shape[2]} channel(s), but {checked[0].name} has "
                f"{checked[0].image.shape[2]}. Denoise grey and colour views separately."
            )
    return checked


def row_samples(image: np.ndarray, bayer: str | None) -> np.ndarray:
    """Return grey with alike rows: the channels' mean, or a mosaic's green at half width."""
    if image.shape[2] == 3:
        return cv2.transform(image, np.full((1, 3), 1 / 3, np.float32))
    if bayer is None:
        return image[..., 0]
    green = np.empty((len(image), image.shape[1] // 2), np.float32)
    for row in (0, 1):
        green[row::2] = image[row::2, bayer[2 * row :].index("G") :: 2, 0][:, : green.shape[1]]
    return green


def filled(image: np.ndarray, missing: np.ndarray, bayer: str | None) -> np.ndarray:
    """Return a copy with each (row, column) missing pixel at the mean of the nearest others."""
    mended = image.copy()
    holes = np.broadcast_to(missing[..., None], image.shape)
    for (_, plane), (_, hole) in zip(
        colour_planes(mended, bayer), colour_planes(holes, bayer), strict=True
    ):
        plane[hole] = 0
        known, values, left = (~hole).astype(np.float64), plane.astype(np.float64), hole.copy()
        side = 3
        while left.any() and side < 6 * max(plane.shape):
            counts, sums = (
                cv2.boxFilter(part, -1, (side, side), normalize=False, borderType=0)
                for part in (known, values)
            )
            reached = left & (counts > 0.5)
            plane[reached] = sums[reached] / counts[reached]
            left &= ~reached
            side *= 3
    return mended


def _checked(view: View) -> View:
    image = _checked_image(view)
    weights = _checked_weights(view, image.shape[:2])
    if (
        image.dtype.kind == "f"
        and not max(-float(image.min()), float(image.max())) < _LARGEST_VALUE
    ):
        finite = np.isfinite(image)
        if float(np.abs(image[finite]).max(initial=0)) >= _LARGEST_VALUE:
            raise InputError(
                f"View {view.name} has values past {_LARGEST_VALUE:g}, too large for a float32 "
                "result. Scale the views down, and mark missing samples with NaN."
            )
        weights = finite.all(axis=2) * (np.float32(1) if weights is None else weights)
    if weights is not None and not weights.all():
        image = filled(image, weights == 0, view.bayer)
    noise = view.noise and _checked_noise(view.noise, view.name, view.bayer or image.shape[2] == 3)
    return replace(view, image=image, weights=weights, noise=noise)


def _checked_image(view: View) -> np.ndarray:
    image = np.asarray(view.image)
    image = image[..., None] if image.ndim == 2 else image
    if image.ndim != 3 or image.shape[2] not in (1, 3) or image.dtype.kind not in "uif":
        raise InputError(
            f"View {view.name} is {image.dtype} of shape {image.shape}. Pass integers or floats as "
            "(row, column) for grey or a mosaic, or as (row, column, 3) for RGB."
        )
    if min(image.shape[:2]) < SMALLEST_SIDE_PX:
        raise InputError(
            f"View {view.name} is {image.shape[1]}×{image.shape[0]} pixels, smaller than a patch. "
            f"Pass views of at least {SMALLEST_SIDE_PX} pixels a side."
        )
    if view.bayer is not None and (view.bayer not in BAYER_PATTERNS or image.shape[2] != 1):
        raise InputError(
            f"View {view.name} has {image.shape[2]} channel(s) and the Bayer pattern {view.bayer}. "
            f"A mosaic has one channel, and one of the patterns {', '.join(BAYER_PATTERNS)}."
        )
    return image


def _checked_weights(view: View, shape: tuple[int, ...]) -> np.ndarray | None:
    if view.weights is None:
        return None
    weights = np.asarray(view.weights, np.float32)
    if weights.shape != shape or not (weights.min() >= 0 and weights.max() <= 1):
        raise InputError(
            f"The weights of view {view.name} must have its shape, {shape}, and lie from 0 to 1."
        )
    return weights


def _checked_noise(noise: NoiseModel, name: str, in_colour: object) -> NoiseModel:
    fields = [per_channel(field) for field in (noise.tau2, noise.kappa, noise.black_level)]
    if any(np.size(field) not in (1, 3 if in_colour else 1) for field in fields):
        raise InputError(
            f"The noise model of view {name} does not have one value, or one for each of the "
            "view's colours. Use a profile made for this pixel format."
        )
    limits = [limit for limit in (noise.floor_level, noise.white_level) if limit is not None]
    if not np.isfinite(np.hstack(fields + limits)).all() or np.min(fields[1]) < 0:
        raise InputError(
            f"The noise model of view {name} has tau2 {fields[0]} and kappa {fields[1]}. "
            "Its values must be finite, and kappa cannot be negative."
        )
    tau2, kappa, black_level = (np.asarray(field) for field in fields)
    if np.any((tau2 < 0) & (kappa == 0)):
        raise InputError(f"The noise model of view {name} has a negative variance. Correct tau2.")
    if noise.white_level is not None and noise.white_level <= black_level.max():
        raise InputError(
            f"The white level of view {name}, {noise.white_level:g}, is not above its black level, "
            f"{black_level.max():g}. Give both in the file's own counts."
        )
    # A line fitted with no black level has a negative intercept: start it where it crosses zero.
    black_level = black_level + np.maximum(-tau2, 0) / np.where(kappa > 0, kappa, 1)
    return replace(
        noise,
        tau2=per_channel(np.maximum(tau2, 0)),
        kappa=fields[1],
        black_level=per_channel(black_level),
    )

"""``stenope evaluate``: results against a reference."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.depth_values import decode_depth_file
from stenope.formats.footage import FLAT_INSTANT, Footage, Hints, StoredFrame, open_footage
from stenope.formats.outputs import is_output, record_above, settle_results
from stenope.imaging.metrics import psnr, rmse, ssim
from stenope.model.errors import InputError
from stenope.model.names import spelt_as_in
from stenope.model.progress import Progress, reporting, silent

_FULL_SCALES = (255, 1023, 4095, 16383, 65535)
# A float reference, such as a mean or a filter's result, may overshoot its scale a little.
_OVERSHOOT = 1.25


@dataclass(frozen=True)
class _Pair:
    name: str
    result: StoredFrame
    reference: StoredFrame

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        result, reference = self.result.read(), self.reference.read()
        if result.shape != reference.shape:
            raise InputError(
                f"{self.result} has the shape {result.shape}, and its reference "
                f"{self.reference} has {reference.shape}. Give a reference on the same pixels."
            )
        return result, reference


def evaluate_files(
    result: Path | str,
    reference: Path | str,
    *,
    depth: bool = False,
    peak: float | None = None,
    clip: bool = False,
    reference_scale: float | None = None,
    pages: str | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Return the scores of each result under ``views``, and their means.

    Args:
        result, reference: images, folders or our output folders. Views match by name; a reference
            with one frame of a view serves all of its instants.
        depth: score depth, in which NaN, infinity, and an integer type's 0 and largest value are
            holes. A result called ``depth``, or in such a folder, is always depth.
        peak: the full scale for PSNR and SSIM. By default, that of the reference's bit depth.
        clip: cut results to the range from 0 to the peak first.
        reference_scale: what to multiply the reference by. By default 1, except that integer depth
            is millimetres.
        pages: what a stack's pages are, if it does not say.
    """
    for option, value in {"`peak`": peak, "`reference_scale`": reference_scale}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{option} is {value}. Give a number above 0.")
    for path in (result, reference):
        settle_results(Path(path))
    depth = depth or _is_depth(Path(result))
    pairs = list(_pairs(*(_open(Path(path), depth, pages) for path in (result, reference))))
    if not depth and peak is None:
        peak = max(_full_scale(frame.read()) for frame in {pair.reference for pair in pairs})
        peak *= reference_scale or 1
    wrap_m = record_above(Path(reference)).get("wrap_m") or record_above(Path(result)).get("wrap_m")
    views: list[dict[str, Any]] = []
    for pair in reporting(pairs, progress, "Scoring"):
        if depth:
            scores = _depth_scores(pair, peak, reference_scale, wrap_m)
        else:
            scores = _picture_scores(pair, peak or 1, clip, reference_scale or 1)
        views.append({"name": pair.name, **scores})
    means = {key: float(np.mean([view[key] for view in views])) for key in list(views[0])[1:]}
    return {"kind": "depth" if depth else "image", **means, "peak": peak, "views": views}


def _is_depth(path: Path) -> bool:
    if is_output(path):
        return not (path / "views").is_dir() and any(path.glob("depth*"))
    inside = "depth" in (path.parent.name, path.parent.parent.name) and bool(record_above(path))
    return path.stem == "depth" or inside


def _open(path: Path, depth: bool, pages: str | None) -> Footage:
    if depth and is_output(path):
        path = next(
            (inner for inner in (path / "depth", path / "depth.tiff") if inner.exists()), path
        )
    return open_footage(path, hints=Hints(pages))


def _pairs(results: Footage, references: Footage) -> Iterator[_Pair]:
    alone = references.folder.is_file() or len(results.views) == 1 == len(references.views)
    partners = {view: spelt_as_in(references.views, view) for view in results.views}
    for instant, frames in results.instants.items():
        for view, frame in frames.items():
            partner = references.views[0] if alone else partners[view]
            candidates = references.frames_of(partner)
            reference = references.instants.get(instant, {}).get(partner)
            name = view if instant == FLAT_INSTANT else f"{view}/{instant}"
            if reference is None and len(candidates) != 1:
                raise InputError(
                    f"{references.folder} has no reference for {name}; its views run from "
                    f"{references.views[0]} to {references.views[-1]}. Name them as the results."
                )
            yield _Pair(name, frame, reference or candidates[0])


def _full_scale(reference: np.ndarray) -> float:
    highest = float(np.max(reference, where=np.isfinite(reference), initial=0))
    if reference.dtype.kind != "f":
        return next((float(scale) for scale in _FULL_SCALES if highest <= scale), highest)
    return next((float(s) for s in (1, *_FULL_SCALES) if highest <= _OVERSHOOT * s), highest)


def _picture_scores(pair: _Pair, peak: float, clip: bool, scale: float) -> dict[str, float]:
    result, reference = pair.read()
    for frame, image in ((pair.result, result), (pair.reference, reference)):
        if not np.isfinite(image).all():
            raise InputError(f"{frame} holds NaN or infinity. If it is depth, pass `depth`.")
    result, reference = result.astype(np.float64), reference.astype(np.float64) * scale
    if clip:
        result = result.clip(0, peak)
    return {
        "psnr_db": psnr(result, reference, peak),
        "ssim": ssim(result, reference, peak),
        "rmse": rmse(result, reference),
    }


def _depth_scores(
    pair: _Pair, peak: float | None, scale: float | None, wrap_m: float | None
) -> dict[str, float]:
    result, reference = pair.read()
    result, reference = decode_depth_file(result), decode_depth_file(reference, scale)
    known = np.isfinite(reference)
    common = known & np.isfinite(result)
    if not common.any():
        raise InputError(
            f"{pair.result} and {pair.reference} have no valid pixel in common. "
            "Check that they show the same scene."
        )
    result, reference = result[common], reference[common]
    if wrap_m:
        # Time-of-flight ranges lie on a circle, so an error is taken the short way round.
        result -= wrap_m * np.rint((result - reference) / wrap_m)
    return {
        "psnr_db": psnr(result, reference, peak or float(np.abs(reference).max()) or 1),
        "rmse": rmse(result, reference),
        "median_error": float(np.median(np.abs(result - reference))),
        "compared_share": float(common.mean()),
        "missing_share": float(1 - common.sum() / known.sum()),
    }

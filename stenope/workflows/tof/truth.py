"""``stenope tof truth``: the mean of a still scene, from files to files."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.depth_series import DepthInput, DepthSeries, open_depth
from stenope.formats.outputs import OutputFolder, output_folder
from stenope.formats.ply import write_cloud
from stenope.jit.threads import library_limits
from stenope.jobs.resources import PROCESS_BYTES, Resources, check_space, describe_bytes
from stenope.model.depth import DepthFrame, DepthTruth
from stenope.model.errors import InputError
from stenope.model.progress import Progress, silent
from stenope.report.tof import write_truth_report
from stenope.tof.options import TRUTH_FRAMES
from stenope.tof.truth import average_depth, without_repeats
from stenope.workflows.tof.sources import (
    chosen_frames,
    describe,
    errors_naming,
    input_warnings,
    warn,
    wrap_warnings,
)

_BYTES_PER_SAMPLE = 24
_DISK_BYTES = 40  # For each pixel.
MOST_FRAMES = np.iinfo(np.uint16).max
_NOTABLE_SHARE = 0.002
_SPARSE_SHARE = 0.25


@library_limits()
def average_depth_files(
    source: Path | str,
    output: Path | str,
    given: DepthInput | None = None,
    *,
    frames: int = TRUTH_FRAMES,
    instants: str | None = None,
    allow_motion: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Average the first ``frames`` of the chosen ``instants``; return what ``run.json`` holds.

    A scene that is not still is refused, unless ``allow_motion`` asks for its mean all the same.
    """
    if not 1 <= frames <= MOST_FRAMES:
        raise InputError(f"`frames` is {frames}. Give a number from 1 to {MOST_FRAMES}.")
    started_s, source = time.perf_counter(), Path(source)
    series = open_depth(source, given or DepthInput(), purposes=("still", "scene"))
    chosen = chosen_frames(series, instants)[:frames]
    with output_folder(
        Path(output),
        command="tof truth",
        inputs=[*series.sources, *series.files()],
        overwrite=overwrite,
    ) as out:
        read = without_repeats(_read(series, chosen, progress))
        check_space(out, _DISK_BYTES * read[0].depth_m.size)
        progress("Averaging", 0.4)
        with errors_naming(series.frames[chosen[0]]):
            truth = average_depth(read)
        if truth.motion.faults and not allow_motion:
            raise InputError(
                f"{source} does not show a still scene: over its {len(read)} frames "
                f"{' and '.join(truth.motion.faults)}. A mean across motion is no truth. Record "
                "again on a firm stand, choose a stiller part with `instants`, or pass "
                "`allow_motion` to get the mean and its report all the same."
            )
        record = describe(series, source, chosen, truth.frame) | _figures(truth, len(read))
        record["warnings"] = input_warnings(series, read[0]) + _warnings(truth, record, frames)
        if repeats := len(chosen) - len(read):
            record["warnings"].append(f"{repeats} frames repeat the one before, and are left out.")
        warn(record["warnings"])
        progress("Writing", 0.9)
        _write(out, truth)
        write_truth_report(
            out.path("report.html"), source.name, read[0], truth, out.portable(record)
        )
        timings_s = {"total": round(time.perf_counter() - started_s, 3)}
        return out.finish(record | {"timings_s": timings_s, "report": out.root / "report.html"})


def _read(series: DepthSeries, chosen: Sequence[int], progress: Progress) -> list[DepthFrame]:
    frames = [series.reader.read(series.frames[chosen[0]])]
    needed_bytes = PROCESS_BYTES + _BYTES_PER_SAMPLE * frames[0].depth_m.size * len(chosen)
    if needed_bytes > Resources().budget_bytes:
        raise InputError(
            f"Averaging {len(chosen)} frames needs about {describe_bytes(needed_bytes)} of memory, "
            "more than this machine can spare. Give fewer with `frames`."
        )
    for index in chosen[1:]:
        progress("Reading", 0.4 * len(frames) / len(chosen))
        frames.append(series.reader.read(series.frames[index]))
    return frames


def _figures(truth: DepthTruth, frame_count: int) -> dict[str, Any]:
    known, motion = truth.count > 0, truth.motion
    return {
        "frames": frame_count,
        "wrap_m": truth.frame.wrap_m,
        "still": not motion.faults and motion.moved_share <= _NOTABLE_SHARE,
        "drift_px": motion.drift_px,
        "drift_m": motion.drift_m,
        "moved_share": motion.moved_share,
        "valid_share": float(known.mean()),
        "wrapped_share": float(truth.wrapped.mean()),
        "two_surface_share": float(truth.two_surfaces.mean()),
        "deviation_m": float(np.median(truth.deviation_m[known])),
        "uncertainty_m": float(np.median(truth.uncertainty_m[known])),
    }


def _warnings(truth: DepthTruth, figures: dict[str, Any], wanted_frames: int) -> list[str]:
    warnings = wrap_warnings(figures)
    if figures["valid_share"] < _SPARSE_SHARE:
        warnings.append(
            f"The truth covers only {figures['valid_share']:.1%} of the picture, and its figures "
            "say nothing of the rest."
        )
    if truth.motion.faults:
        warnings.append(f"This mean is no ground truth: {' and '.join(truth.motion.faults)}.")
    elif not figures["still"]:
        warnings.append(
            f"The scene is not still: there is motion in {truth.motion.moved_share:.1%} of the "
            "picture. Those pixels hold the surface that they saw most, or are holes."
        )
    if figures["frames"] < wanted_frames:
        warnings.append(
            f"The mean holds only {figures['frames']} of {wanted_frames} frames, so it is "
            f"uncertain by typically {1000 * figures['uncertainty_m']:.3g} mm. "
            "uncertainty.tiff gives each pixel's."
        )
    return warnings


def _write(out: OutputFolder, truth: DepthTruth) -> None:
    images = {
        "depth": truth.frame.depth_m,
        "amplitude": truth.frame.amplitude,
        "deviation": truth.deviation_m,
        "uncertainty": truth.uncertainty_m,
        "count": truth.count,
    }
    for name, image in images.items():
        if image is not None:
            out.write_tiff(f"{name}.tiff", image)
    if truth.frame.rays is not None:
        write_cloud(out.path("cloud.ply"), truth.frame, (truth.count > 0) & ~truth.wrapped)

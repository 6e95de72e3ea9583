"""``stenope tof denoise``: a frame or a long recording, from files to files."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.depth_series import DepthInput, DepthSeries, Stored, open_depth
from stenope.formats.outputs import RECORD_NAME, fingerprint, output_folder, settle_results
from stenope.formats.plans import write_plan
from stenope.jobs.resources import Needs, Resources
from stenope.jobs.runners import run_job
from stenope.jobs.tasks import Receipt
from stenope.model.depth import DepthFrame
from stenope.model.errors import InputError
from stenope.model.progress import Progress, silent, span
from stenope.report.tof import write_denoise_report
from stenope.tof.denoise import check_frame
from stenope.tof.options import MOST_NEIGHBOURS, TofOptions
from stenope.tof.scores import depth_error
from stenope.workflows.tof.frames import FrameTask, read_shown
from stenope.workflows.tof.sources import (
    chosen_frames,
    describe,
    errors_naming,
    input_warnings,
    reference_name,
    truth_warnings,
    warn,
    wrap_warnings,
)

# For each pixel of a frame.
_COMPUTING_BYTES = 260
_FLOW_BYTES = 200
_FRAME_BYTES = 24
_RESULT_BYTES = 9
_CLOUD_BYTES = 20
_CPU_S = 1e-6


def denoise_depth_files(
    source: Path | str,
    output: Path | str,
    given: DepthInput | None = None,
    options: TofOptions | None = None,
    *,
    neighbours: int = 0,
    truth: Path | str | None = None,
    instants: str | None = None,
    resources: Resources | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Filter the chosen ``instants`` one by one; return what ``run.json`` holds.

    After an interruption the same call goes on from the finished frames.

    Args:
        neighbours: how many frames before, and how many after, help to filter each.
        truth: an output of ``average_depth_files``, or a depth file, to score against.
    """
    if not 0 <= neighbours <= MOST_NEIGHBOURS:
        raise InputError(f"`neighbours` is {neighbours}. Give 0 to {MOST_NEIGHBOURS}.")
    started_s, source, options = time.perf_counter(), Path(source), options or TofOptions()
    series = open_depth(source, given or DepthInput())
    chosen = chosen_frames(series, instants)
    shown, noisy = _first_with_depth(series, chosen)
    reference, about_truth = _open_truth(Path(truth), series) if truth else (None, None)
    truth_m = reference.read(DepthInput()).depth_m if reference else None
    with errors_naming(shown):
        check_frame(noisy, options)
        if truth_m is not None:
            depth_error(noisy, truth_m, None)
    warnings = input_warnings(series, noisy)
    if about_truth and not about_truth["still"]:
        warnings.append(f"{truth} is the mean of a moving scene, so errors may be overstated.")
    warn(warnings)

    tasks = [
        FrameTask(series.reader, stored, around, options, reference, stored is shown)
        for stored, around in _with_neighbours(series.frames, chosen, neighbours)
    ]
    files = series.files() + (reference.paths if reference else [])
    settings = {**vars(options), "neighbours": neighbours, "truth": truth}
    with output_folder(
        Path(output),
        command="tof denoise",
        inputs=[*series.sources, *files],
        overwrite=overwrite,
        fingerprint=fingerprint(files, [series.reader, settings, chosen]),
    ) as out:
        record = describe(series, source, chosen, noisy)
        record |= {"settings": settings, "method": options.method, "truth": about_truth}
        write_plan(out, "tof denoise", record)
        needs = _needs(noisy, len(tasks), neighbours)
        receipts = run_job(
            tasks, needs, resources or Resources(), out, files, span(progress, 0, 0.98)
        )
        progress("Writing the report", 0.98)
        record |= _figures(receipts)
        late_warnings = _empty_frames(receipts) + wrap_warnings(record) + truth_warnings(record)
        warn(late_warnings)
        record["warnings"] = warnings + late_warnings
        result = read_shown(out.store)
        errors_m = None
        if truth_m is not None:
            filtered = DepthFrame(result.frame.depth_m, rays=noisy.rays)
            before_m, after_m = (
                depth_error(f, truth_m, record["wrap_m"]) for f in (noisy, filtered)
            )
            errors_m = before_m, after_m
        write_denoise_report(
            out.path("report.html"),
            shown.name,
            noisy,
            result,
            truth_m,
            errors_m,
            out.portable(record),
        )
        timings_s = {"total": round(time.perf_counter() - started_s, 3)}
        return out.finish(record | {"timings_s": timings_s, "report": out.root / "report.html"})


def _first_with_depth(series: DepthSeries, chosen: Sequence[int]) -> tuple[Stored, DepthFrame]:
    """Return the first frame that has a valid pixel, or the last if none has."""
    for index in chosen:
        frame = series.reader.read(series.frames[index])
        if np.isfinite(frame.depth_m).any():
            break
    return series.frames[index], frame


def _with_neighbours(
    frames: Sequence[Stored], chosen: Sequence[int], reach: int
) -> list[tuple[Stored, list[Stored]]]:
    return [
        (frames[i], [*frames[max(i - reach, 0) : i], *frames[i + 1 : i + 1 + reach]])
        for i in chosen
    ]


def _open_truth(path: Path, series: DepthSeries) -> tuple[Stored, dict[str, Any]]:
    """Return where the true depth is, and what a result records of it."""
    settle_results(path)
    depth = path / "depth.tiff" if path.is_dir() else path
    if not depth.is_file():
        raise InputError(f"{depth} is missing. Give `truth` an output of 'stenope tof truth'.")
    stored, *more = open_depth(depth, DepthInput()).frames
    if more:
        raise InputError(f"{depth} is a stack. Average it first, with 'stenope tof truth'.")
    record: dict[str, Any] = {}
    with suppress(OSError, TypeError, ValueError):
        record.update(json.loads(depth.with_name(RECORD_NAME).read_bytes()))
    kinds = (record.get("depth_kind"), series.reader.kind)
    if all(kinds) and kinds[0] != kinds[1]:
        raise InputError(
            f"{depth} holds {kinds[0]} depth, and the frames hold {kinds[1]}. "
            "Make the truth from frames of the same kind."
        )
    name = path.absolute().name
    return stored, {
        "name": name,
        "reference": reference_name(name, record),
        "still": record.get("still", True),
    }


def _needs(frame: DepthFrame, frame_count: int, neighbours: int) -> Needs:
    pixels = frame.depth_m.size
    computing_bytes = _COMPUTING_BYTES + _FLOW_BYTES * bool(neighbours)
    task_bytes = pixels * (computing_bytes + _FRAME_BYTES * (2 + 2 * neighbours))
    disk_bytes = pixels * (_RESULT_BYTES + (0 if frame.rays is None else _CLOUD_BYTES))
    return Needs(
        task_bytes=task_bytes,
        waiting_bytes=task_bytes,  # No frame waits for its turn.
        cpu_s=pixels * _CPU_S * (1 + neighbours) * frame_count,
        disk_bytes=disk_bytes * frame_count,
    )


def _figures(receipts: Mapping[str, Receipt]) -> dict[str, Any]:
    """Return each frame's figures, and their means over the frames that have them."""
    frames = [{"name": name, **receipt.figures} for name, receipt in receipts.items()]
    means: dict[str, Any] = {}
    for key in dict.fromkeys(key for receipt in receipts.values() for key in receipt.figures):
        values = [frame[key] for frame in frames if frame.get(key) is not None]
        means[key] = sum(values) / len(values) if values else None
    return means | {"frames": frames}


def _empty_frames(receipts: Mapping[str, Receipt]) -> list[str]:
    empty = [name for name, receipt in receipts.items() if "noise_m" not in receipt.figures]
    if not empty:
        return []
    return [f"{len(empty)} frames have no valid pixel and stay empty; the first is {empty[0]}."]

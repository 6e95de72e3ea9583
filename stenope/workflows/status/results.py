"""The results in a session's ``results/``, finished or not, as their own records describe them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stenope.formats.footage import result_name
from stenope.formats.outputs import is_unfinished
from stenope.formats.plans import read_plan
from stenope.formats.results import RECORD_NAME, read_record
from stenope.model.errors import MALFORMED

RESULTS_FOLDER, EXPORTS_FOLDER = "results", "exports"

# The console of release 0.1.0 left no record beside a calibration, only its report.
_COMMANDS_BY_REPORT = {"noise.html": "calibrate noise", "cameras.html": "calibrate poses"}


@dataclass(frozen=True)
class DepthErrors:
    """The RMS errors of ToF frames before and after, and what they were measured against."""

    before_mm: float
    after_mm: float
    reference: str


@dataclass(frozen=True)
class ResultStatus:
    """One folder of results. Paths are from the session's folder.

    Attributes:
        command: that made it; None if the folder does not say.
        calibrations: the names of those that it used, by kind.
        done, total: instants, or a ToF run's frames.
        exports: the folder of each that was made of it, by kind.
        text: all of that in a line.
    """

    name: str
    folder: str
    command: str | None
    finished: bool
    report: str | None
    take: str | None = None
    method: str | None = None
    calibrations: dict[str, str] = field(default_factory=dict)
    done: int | None = None
    total: int | None = None
    errors: DepthErrors | None = None
    warnings: list[str] = field(default_factory=list)
    exports: dict[str, str] = field(default_factory=dict)
    text: str = ""


def result_record(folder: Path) -> dict[str, Any]:
    """Return a result's ``run.json``, or the plan of one that is unfinished."""
    return read_record(folder / RECORD_NAME) or read_plan(folder)


def list_results(session: Path) -> list[ResultStatus]:
    """Return every result, in the order in which they were last written to."""
    folders = filter(Path.is_dir, (session / RESULTS_FOLDER).glob("[!.]*"))
    found = (_result(session, folder) for folder in sorted(folders, key=_age))
    return [result for result in found if result]


def _age(folder: Path) -> tuple[int, str]:
    """A record's date survives a copy more often than its folder's does."""
    record = folder / RECORD_NAME
    return (record if record.exists() else folder).stat().st_mtime_ns, folder.name


def _result(session: Path, folder: Path) -> ResultStatus | None:
    record, report = result_record(folder), min(folder.glob("*.html"), default=None)
    finished, inside = not is_unfinished(folder), f"{RESULTS_FOLDER}/{folder.name}"
    if finished and not (record or report):
        return None
    exports = sorted((session / EXPORTS_FOLDER / folder.name).glob(f"*/{RECORD_NAME}"))
    result = ResultStatus(
        folder.name,
        inside,
        record.get("command") or _COMMANDS_BY_REPORT.get(report.name if report else ""),
        finished,
        f"{inside}/{report.name}" if report and finished else None,
        exports={one.parent.name: one.parent.relative_to(session).as_posix() for one in exports},
    )
    try:
        return _described(result, folder, record)
    except MALFORMED:
        warning = f"{RECORD_NAME} is damaged. Make the result again."
        return replace(result, command=None, warnings=[warning], text="It cannot be read.")


def _described(result: ResultStatus, folder: Path, record: Mapping[str, Any]) -> ResultStatus:
    inputs = record.get("inputs", {})
    files = {kind: one["file"] for kind, one in record.get("calibrations", {}).items()}
    result = replace(
        result,
        take=inputs.get("take"),
        method=record.get("method"),
        calibrations={kind: _calibration_name(file) for kind, file in files.items()},
        errors=_errors(record),
        warnings=list(record.get("warnings", ())),
    )
    if result.command in ("denoise", "tof denoise"):
        done, total = _progress(folder, inputs)
        result = replace(result, done=total if result.finished else done, total=total)
    return replace(result, text=_text(result, record))


def _calibration_name(file: str) -> str:
    """A session's copies all have one file name, each in a folder such as ``noise-2``."""
    *folders, name = re.split(r"[/\\]", file)
    return folders[-1] if folders[-2:-1] == ["calibrations"] else name


def _errors(record: Mapping[str, Any]) -> DepthErrors | None:
    if record.get("rmse_m") is None:
        return None
    reference = (record.get("truth") or {}).get("reference") or record["settings"]["truth"]
    return DepthErrors(1000 * record["input_rmse_m"], 1000 * record["rmse_m"], reference)


def _progress(folder: Path, inputs: Mapping[str, Any]) -> tuple[int, int]:
    if "frames" in inputs:
        done = [(folder / "depth" / f"{name}.tiff").exists() for name in inputs["frames"]]
    else:
        # An instant's views move into place together, and some may never have been recorded.
        done = [
            any(
                (folder / "views" / result_name(view, instant)).exists() for view in inputs["views"]
            )
            for instant in inputs["instants"] or [""]
        ]
    return sum(done), len(done)


def _text(result: ResultStatus, record: Mapping[str, Any]) -> str:
    source = result.take or "other frames"
    if result.command == "tof truth" and record:
        uncertainty_mm = 1000 * record["uncertainty_m"]
        return (
            f"The mean of {record['frames']} frames of {source}, good to {uncertainty_mm:.2g} mm."
        )
    if result.total is None:
        return (
            f"Made by {result.command or 'another program'}." if result.finished else "Unfinished."
        )
    parts = [f"{source} by the {result.method} method: {result.done} of {result.total} done."]
    if result.command == "denoise":
        noise = result.calibrations.get("noise", "measured from the pictures")
        if any(record["settings"][key] is not None for key in ("tau2", "kappa")):
            noise = "as stated"
        poses = result.calibrations.get("cameras", "found from the pictures")
        parts.append(f"Noise: {noise}. Poses: {poses}.")
    if errors := result.errors:
        parts.append(
            f"RMS error {errors.before_mm:.3g} mm before and {errors.after_mm:.3g} mm after, "
            f"against {errors.reference}."
        )
    return " ".join(parts)

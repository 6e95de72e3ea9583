"""``stenope denoise``: files in, files out."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stenope.denoise.rehearsals import REHEARSALS
from stenope.denoise.survey import Survey, survey_views
from stenope.denoise.tiles import Tile
from stenope.formats.cameras import write_cameras
from stenope.formats.outputs import OutputFolder, fingerprint, output_folder
from stenope.formats.plans import write_plan
from stenope.jit.ahead import compiling_ahead
from stenope.jit.compiled import thread_count
from stenope.jit.threads import library_limits
from stenope.jobs.resources import PROCESS_BYTES, Resources
from stenope.jobs.runners import run_job
from stenope.jobs.tasks import BaseTask, Receipt
from stenope.model.progress import Progress, silent, span
from stenope.model.views import View
from stenope.workflows.denoising.checks import result_warnings
from stenope.workflows.denoising.costs import Rates, survey_bytes
from stenope.workflows.denoising.outcome import describe_views, write_report
from stenope.workflows.denoising.parts import JobPlan, TileTask, tiler
from stenope.workflows.denoising.settings import DenoiseSettings
from stenope.workflows.denoising.sources import DenoiseInputs, gather

_SURVEY_SHARE = 0.12
_REPORT_FROM = 0.99

logger = logging.getLogger(__name__)


@library_limits()
def denoise_files(
    source: Path | str,
    output: Path | str,
    settings: DenoiseSettings | None = None,
    *,
    resources: Resources | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Denoise a folder of views, a folder per camera or a session; return what ``run.json`` holds.

    Writes ``views/``, ``depth/``, ``report.html`` and ``run.json`` in ``output``. After an
    interruption the same call goes on from the finished work.
    """
    settings, resources = settings or DenoiseSettings(), resources or Resources()
    watch = _Stopwatch()
    material = gather(Path(source), settings)
    _check_survey_fits(material, resources)
    files = material.files()
    instants = material.footage.instants.values()
    recorded = {frame.path: frame.checksum for frames in instants for frame in frames.values()}
    here = settings.options.method == "refined" and not resources.scheduler
    with (
        compiling_ahead(progress, REHEARSALS if here else ()) as progress,
        output_folder(
            Path(output),
            command="denoise",
            inputs=material.footage.inputs() + material.calibrations.files,
            overwrite=overwrite,
            fingerprint=fingerprint(files, [_deciding(settings), material.placing()], recorded),
        ) as out,
    ):
        progress("Reading", 0.0)
        views = material.read_typical()
        watch.lap("reading")
        surveyed = _SURVEY_SHARE / len(material.instants)
        survey = _survey(views, material, span(progress, 0, surveyed))
        channels = 3 if survey.sensors[0].bayer else material.sources[0].header.shape[2]
        rates = Rates.of(settings.options, channels, len(material.footage.instants))
        plan = _plan(material, survey, settings, rates)
        tasks = _tasks(plan, material, views if resources.is_local else ())
        del views
        watch.lap("survey")
        threads = None if resources.scheduler else thread_count()
        needs = rates.needs(plan.tiles, len(material.instants), threads)
        write_plan(out, "denoise", _choices(material, settings))
        receipts = run_job(
            tasks, needs, resources, out, files, span(progress, surveyed, _REPORT_FROM)
        )
        del tasks
        watch.lap("denoising")
        progress("Writing the report", _REPORT_FROM)
        record = _record(material, plan, settings, receipts) | {"timings_s": watch.laps()}
        record = out.portable(record)
        _write_cameras(out, material)
        write_report(out, plan, material, record)
        watch.lap("report")
        return out.finish(record | {"timings_s": watch.laps(), "report": out.root / "report.html"})


class _Stopwatch:
    def __init__(self) -> None:
        self._last_s = time.perf_counter()
        self._laps: dict[str, float] = {}

    def lap(self, name: str) -> None:
        now_s = time.perf_counter()
        self._laps[name], self._last_s = now_s - self._last_s, now_s

    def laps(self) -> dict[str, float]:
        laps = {**self._laps, "total": sum(self._laps.values())}
        return {name: round(seconds, 3) for name, seconds in laps.items()}


def _deciding(settings: DenoiseSettings) -> DenoiseSettings:
    """Return the settings without how their files were spelled; the files themselves count."""
    return replace(settings, noise=None, cameras=None, take=None)


def _write_cameras(out: OutputFolder, material: DenoiseInputs) -> None:
    """A result holds its cameras, so that its depth can be made into points anywhere."""
    placed = [(one.name, one.camera, one.size_px) for one in material.sources if one.camera]
    if cameras := {name: replace(camera, size_px=size_px) for name, camera, size_px in placed}:
        write_cameras(out.path("cameras.yaml"), cameras)


def _check_survey_fits(material: DenoiseInputs, resources: Resources) -> None:
    resources.check_fits(
        PROCESS_BYTES + sum(map(survey_bytes, material.sources)),
        f"Surveying the {len(material.sources)} views of {material.footage.folder}",
        ", or choose fewer with `views`",
    )


def _survey(views: Sequence[View], material: DenoiseInputs, progress: Progress) -> Survey:
    survey = survey_views(
        views,
        progress,
        black_level=material.black_level,
        white_level=material.white_level,
        later=material.read_later if any(material.later) else None,
    )
    for warning in (*material.warnings(), *survey.warnings):
        logger.warning("%s", warning)
    return survey


def _plan(
    material: DenoiseInputs, survey: Survey, settings: DenoiseSettings, rates: Rates
) -> JobPlan:
    tiles: Sequence[Tile]
    maker = tiler(survey, moving=rates.read_instants > 1)
    if settings.tile_px is None:
        tiles = maker.cut_until(rates.fits)
    else:
        tiles = maker.of_side(settings.tile_px)
    instant, frames = next(iter(material.instants.items()))
    sound = [index for index in frames if not survey.sensors[index].fault] or list(frames)
    shown = (instant, sound[len(sound) // 2])
    return JobPlan(material.sources, survey, settings.options, tiles, material.surveyed, shown)


def _tasks(plan: JobPlan, material: DenoiseInputs, views: Sequence[View]) -> list[BaseTask]:
    """Return the job's tasks. The only one of a small job is handed the surveyed views."""
    read = [name for run in material.runs for name, _ in run.instants]
    if len(plan.tiles) == 1 and read == [material.surveyed]:
        return [TileTask(plan, material.runs[0], 0, views)]
    return [task for run in material.runs for task in plan.tasks(run)]


def _choices(material: DenoiseInputs, settings: DenoiseSettings) -> dict[str, Any]:
    """Return the part of ``run.json`` that is known before the work begins."""
    return {
        "inputs": material.description(),
        "settings": settings,
        "method": settings.options.method,
        "neighbours": settings.options.reach if len(material.footage.instants) > 1 else 0,
        "calibrations": material.calibrations.note,
    }


def _record(
    material: DenoiseInputs,
    plan: JobPlan,
    settings: DenoiseSettings,
    receipts: Mapping[str, Receipt],
) -> dict[str, Any]:
    summary = plan.survey.summary()
    views = describe_views(summary["views"], material.sources, receipts.values())
    for warning in (doubts := result_warnings(plan.survey, views)):
        logger.warning("%s", warning)
    steps = ("read", "compute", "write")
    return {
        **_choices(material, settings),
        "backend": "cpu",
        "threads": thread_count(),
        **summary,
        "warnings": [*material.warnings(), *plan.survey.warnings, *doubts],
        "views": views,
        "tiles": len(plan.tiles),
        "tasks": len(receipts),
        "task_seconds": {
            step: round(sum(receipt.seconds.get(step, 0) for receipt in receipts.values()), 3)
            for step in steps
        },
    }

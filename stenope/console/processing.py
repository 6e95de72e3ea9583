"""All that the console makes of a session's takes. Whatever takes time is begun as a job."""

from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from stenope.console.jobs import Job, Jobs
from stenope.console.shots import TestShots, Truth
from stenope.formats.depth_series import DepthInput
from stenope.formats.files import plain, write_json
from stenope.formats.outputs import RECORD_VERSION
from stenope.formats.results import RECORD_NAME
from stenope.formats.session import Session, Take, is_session
from stenope.formats.session.portable import portable
from stenope.model.errors import InputError
from stenope.tof.options import TofOptions
from stenope.workflows.calibrating.noise import calibrate_noise
from stenope.workflows.calibrating.poses import calibrate_poses
from stenope.workflows.denoising import DenoiseSettings, denoise_files
from stenope.workflows.export import export_result
from stenope.workflows.inspection import verify_session
from stenope.workflows.repair import forget_take, repair_session
from stenope.workflows.status.calibrations import CalibrationsInUse
from stenope.workflows.status.results import (
    EXPORTS_FOLDER,
    RESULTS_FOLDER,
    ResultStatus,
    list_results,
    result_record,
)
from stenope.workflows.tof.denoise import denoise_depth_files
from stenope.workflows.tof.sources import reference_name
from stenope.workflows.tof.truth import MOST_FRAMES, average_depth_files

_WAYS_ON = {
    "noise": "Tick 'Measure the noise from its pictures', or calibrate the noise at its settings.",
    "cameras": "Tick 'Find the poses from its pictures', or calibrate the poses again.",
}


class Processing:
    """The jobs of the ``computer`` lane. Every method may be called from any thread."""

    def __init__(self, folder: Path, jobs: Jobs) -> None:
        self._folder, self._jobs = folder, jobs
        self.shots = TestShots(folder)

    def calibrate_noise(self) -> Job:
        """Fit the noise of the session's dark, still and flat takes, and put it to use."""

        def work(job: Job) -> str:
            self._check_not_recording("dark", "still", "flat")
            if not self._takes_of("still", "flat"):
                raise InputError("There is no still take yet. Record one, and calibrate again.")
            folder = self._new_result("noise")
            calibrate_noise(self._folder, folder / "noise.yaml", progress=job.progress)
            return self._note_calibration(folder, "calibrate noise", job)

        return self._jobs.start("noise", "Calibrating the noise", "computer", work)

    def calibrate_poses(self, board: str | None) -> Job:
        """Place the cameras by the session's board take or else its scene, and put them to use."""

        def work(job: Job) -> str:
            self._check_not_recording("board")
            takes = self._takes_of("board")
            if board and not takes:
                raise InputError("There is no board take yet. Record one, and calibrate again.")
            # Its pictures would be taken for a scene's, and give poses with no scale.
            if takes and not (board or any(take.board for take in takes)):
                raise InputError(
                    f"Type the board that {takes[-1].name} shows, and calibrate again."
                )
            folder = self._new_result("poses")
            calibrate_poses(
                self._folder, folder / "cameras.yaml", board=board, progress=job.progress
            )
            return self._note_calibration(folder, "calibrate poses", job)

        return self._jobs.start("poses", "Calibrating the poses", "computer", work)

    def average_truth(self) -> Job:
        """Average every frame of a ToF rig's latest still take."""

        def work(job: Job) -> str:
            self._check_not_recording("still")
            if not self._takes_of("still"):
                raise InputError("There is no still take yet. Record one, and average again.")
            take, folder = self._session().take("still", kinds=("tof",)), self._new_result("truth")
            record = average_depth_files(
                self._folder,
                folder,
                DepthInput(take=take.name),
                frames=min(len(take.instants), MOST_FRAMES),
                progress=job.progress,
            )
            return self._made(folder, record, job)

        return self._jobs.start("truth", "Averaging a truth", "computer", work)

    def test_shot(
        self, take: str, view: str, crop_px: tuple[int, int, int, int], ignored: Sequence[str]
    ) -> Job:
        """Denoise a crop of one view, or a ToF take's first frame by every method."""
        recorded = self._session().take(take)

        def work(job: Job) -> str:
            if recorded.kind == "tof":
                shot = self.shots.of_depth(recorded, self._truth_for(recorded, job), job.progress)
            else:
                settings = self._settings(recorded, ignored)
                shot = self.shots.of_crop(recorded, settings, view, crop_px, job.progress)
            job.warnings += shot.facts["warnings"]
            self.shots.keep(job.number, shot)
            return f"Denoised in {shot.facts['seconds']:.1f} s."

        return self._jobs.start("shot", "Test shot", "computer", work)

    def denoise(self, take: str, method: str | None, ignored: Sequence[str]) -> Job:
        """Denoise a whole take. The same run, if it was stopped, goes on from its finished work.

        Args:
            method: for ToF.
            ignored: the session's calibrations to do without.
        """
        recorded = self._session().take(take)
        name, is_tof = recorded.name, recorded.kind == "tof"
        options = TofOptions(method) if method else TofOptions()
        request = {
            "take": name,
            "method": options.method if is_tof else None,
            "ignored": sorted(ignored),
        }

        def work(job: Job) -> str:
            if recorded.record.ending is None:
                self._check_not_recording(recorded.purpose)
            results = list_results(self._folder)
            begun = [one.folder for one in results if self.request_for(one) == request]
            folder = self._folder / begun[-1] if begun else self._new_result(f"denoised-{name}")
            job.about["result"] = folder.name
            # A session that has been moved holds the same work under another path.
            how: dict[str, Any] = {"overwrite": bool(begun), "progress": job.progress}
            if is_tof:
                truth = self._truth_for(recorded, job)
                given, how["truth"] = DepthInput(take=name), truth and truth.folder
                record = denoise_depth_files(self._folder, folder, given, options, **how)
            else:
                settings = self._settings(recorded, ignored)
                record = denoise_files(self._folder, folder, settings, **how)
            return self._made(folder, record, job)

        return self._jobs.start("run", f"Denoising {name}", "computer", work)

    def request_for(self, result: ResultStatus) -> dict[str, Any] | None:
        """Return the arguments with which ``denoise`` goes on with an unfinished result.

        There are none for one that was begun in a terminal with options that the page lacks.
        """
        if result.finished or not result.take:
            return None
        plan = result_record(self._folder / result.folder)
        settings, ignored, method = plan["settings"], [], None
        if result.command == "denoise":
            ignored = settings["ignored_calibrations"]
            own = plain(DenoiseSettings(take=settings["take"], ignored_calibrations=ignored))
        else:
            method = result.method
            own = vars(TofOptions(plan["method"])) | {"neighbours": 0, "truth": settings["truth"]}
        return (
            {"take": result.take, "method": method, "ignored": sorted(ignored)}
            if settings == own
            else None
        )

    def export(self, name: str, kind: str) -> Job:
        """Write a result for another program, into ``exports/``."""
        result = self.result(name)

        def work(job: Job) -> str:
            folder = self._folder / EXPORTS_FOLDER / result.name / kind
            export_result(
                self._folder / result.folder, folder, kind, overwrite=True, progress=job.progress
            )
            return f"The export is in {folder.relative_to(self._folder).as_posix()}."

        return self._jobs.start("export", f"Exporting {name}", "computer", work)

    def verify(self) -> Job:
        """Check every recorded frame against its checksum. Each take keeps the outcome."""

        def work(job: Job) -> str:
            recording = other.about.get("take") if (other := self._jobs.running("rig")) else None
            for damage in verify_session(self._session(), recording, job.progress):
                raise InputError(f"{damage.file} {damage.cause}. {damage.remedy}")
            return "The takes have been checked."

        return self._jobs.start("verify", "Verifying the session", "computer", work)

    def repair(self) -> Job:
        """Go on with what is whole of a damaged session."""

        def work(job: Job) -> str:
            repair = repair_session(self._folder, job.progress)
            return " ".join(repair.changes) or "Nothing needs repair."

        return self._jobs.start("repair", "Repairing the session", "computer", work)

    def set_aside(self, take: str, undo: bool) -> None:
        """Have the page and the commands pass over a take, or use it again."""
        forget_take(self._folder, take, undo)
        self._jobs.forget_failures()

    def result(self, name: str) -> ResultStatus:
        """Return a finished result. Its name is looked up, and never joined to a path."""
        for result in list_results(self._folder):
            if result.name == name and result.finished:
                return result
        raise InputError(f"There is no finished result called '{name}'.")

    def truth(self, results: Sequence[ResultStatus]) -> tuple[ResultStatus, Take] | None:
        """Return the session's truth, which is the newest of a take in use, and that take."""
        truths = [one for one in results if one.command == "tof truth" and one.finished]
        takes = {take.name: take for take in self._session().takes()} if truths else {}
        found = ((one, takes[one.take]) for one in reversed(truths) if one.take in takes)
        return next(found, None)

    def _truth_for(self, take: Take, job: Job) -> Truth | None:
        if (found := self.truth(list_results(self._folder))) is None:
            return None
        result, still = found
        sensors = [[(one.serial, one.region) for one in t.record.devices] for t in (take, still)]
        if sensors[0] != sensors[1]:
            job.warnings.append(f"{result.name} is of another camera or region, and is not used.")
            return None
        folder = self._folder / result.folder
        return Truth(folder, reference_name(result.name, result_record(folder)))

    def _settings(self, take: Take, ignored: Sequence[str]) -> DenoiseSettings:
        for kind, misfit in CalibrationsInUse.of(self._session()).misfits(take).items():
            if kind not in ignored:
                raise InputError(f"{misfit} {_WAYS_ON[kind]}")
        return DenoiseSettings(take=take.name, ignored_calibrations=tuple(sorted(ignored)))

    def _new_result(self, name: str) -> Path:
        names = chain([name], (f"{name}.{number}" for number in count(2)))
        folders = (self._session().folder / RESULTS_FOLDER / one for one in names)
        return next(folder for folder in folders if not (folder.exists() and any(folder.iterdir())))

    def _note_calibration(self, folder: Path, command: str, job: Job) -> str:
        """Keep a calibration's warnings with it, as other results do."""
        warnings = portable(job.warnings, [self._folder])
        record = {"format_version": RECORD_VERSION, "command": command, "warnings": warnings}
        write_json(folder / RECORD_NAME, record)
        return self._made(folder, {"warnings": list(job.warnings)}, job)

    def _made(self, folder: Path, record: Mapping[str, Any], job: Job) -> str:
        job.about["result"] = folder.name
        job.drop_warnings(record["warnings"])
        return f"The results are in {RESULTS_FOLDER}/{folder.name}."

    def _check_not_recording(self, *purposes: str) -> None:
        """Half a take would be read as if it were the whole."""
        if (job := self._jobs.running("rig")) and job.kind in purposes:
            raise InputError(f"The {job.kind} take is still being recorded. Wait for its end.")

    def _takes_of(self, *purposes: str) -> list[Take]:
        takes = self._session().takes()
        return [take for take in takes if take.purpose in purposes and take.instants]

    def _session(self) -> Session:
        if not is_session(self._folder):
            raise InputError("The session holds nothing yet. Record a take first.")
        return Session(self._folder)

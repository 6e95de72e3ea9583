"""All that an operator can do at a rig in a day. Whatever takes time is begun as a job."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from stenope.capture.rail import Rail
from stenope.capture.rig_check import examine_rig
from stenope.capture.settings import check_folder_name
from stenope.capture.takes import Watch
from stenope.console import comparisons
from stenope.console.board import BoardCoverage
from stenope.console.jobs import Job, Jobs, Lane
from stenope.console.live_rig import LiveRig, paced
from stenope.console.pictures import grid_of
from stenope.console.results import free_bytes, result_folder
from stenope.console.shots import TestShots
from stenope.console.verdicts import board_faults, calibration_faults, picture_faults
from stenope.formats.depth_series import DepthInput
from stenope.formats.session import Session, Take, is_session
from stenope.formats.session.writer import check_session_target, free_take_name
from stenope.model.board import Board
from stenope.model.errors import CancelledError, DeviceError, InputError
from stenope.model.progress import span
from stenope.workflows.calibrating.noise import calibrate_noise
from stenope.workflows.calibrating.poses import calibrate_poses
from stenope.workflows.capture import record_take, stops_mm
from stenope.workflows.denoising import DenoiseSettings, denoise_files
from stenope.workflows.inspection import inspect_session
from stenope.workflows.tof.denoise import denoise_depth_files
from stenope.workflows.tof.truth import average_depth_files

_HALT_AGAIN_S = 0.05
_HALTING_S = 2.0


class ConsoleSession:
    """One rig and one session. Every method may be called from any thread."""

    def __init__(self, rig_file: Path, session: Path) -> None:
        check_session_target(session)
        self.folder, self.live = session, LiveRig(rig_file)
        self.jobs, self.board, self.shots = Jobs(), BoardCoverage(), TestShots(session)

    def summary(self) -> dict[str, Any]:
        """Return how the rig, the disk and the jobs stand, as plain values."""
        config = self.live.config
        return {
            "name": config.name or f"{config.kind} rig",
            "kind": config.kind,
            "simulated": config.simulated,
            "grid": grid_of(config),
            "frames": config.frame_count,
            "board": config.board,
            "session": self.folder.absolute(),
            "free_bytes": free_bytes(self.folder),
            **self.live.summary(),
            "jobs": [job.summary() for job in self.jobs.all()],
        }

    def stop(self, lane: Lane = "rig") -> None:
        """End a lane's job. For the rig that halts the rail, whether a job is moving it or not."""
        if job := self.jobs.running(lane):
            job.stop.set()
        if lane == "rig":
            self.live.halt()
            # A move that was only about to begin would not have heard the first halt.
            deadline_s = time.monotonic() + _HALTING_S
            while job and not job.ended.wait(_HALT_AGAIN_S) and time.monotonic() < deadline_s:
                self.live.halt()

    def close(self) -> None:
        """Stop everything, wait until every frame is on disk, and let go of the devices."""
        self.stop("computer")
        try:
            self.stop("rig")
        finally:
            self.live.close()

    def connect(self) -> Job:
        """Open the rig, or open it again."""

        def work(job: Job) -> str:
            with self.live.reopening():
                job.step = "Opening the devices"
            return "Every device is open."

        return self.jobs.start("connect", "Connecting", "rig", work)

    def check(self) -> Job:
        """Test the rig as ``rig check`` does, but leave the rail where it is."""

        def work(job: Job) -> str:
            with self.live.reopening() as rig:
                findings = examine_rig(rig, self.folder, False, job.progress)
                job.result = {"findings": findings}
            if failed := dict.fromkeys(one.check for one in findings if one.status == "fault"):
                raise DeviceError(f"Mend the {' and the '.join(failed)}, and check again.")
            return "The rig is ready."

        return self.jobs.start("check", "Checking the rig", "rig", work)

    def home(self) -> Job:
        """Find the rail's reference position."""
        return self._drive("Homing", lambda rail: rail.home())

    def move(self, distance_mm: float, relative: bool) -> Job:
        """Move the rail to a position, or by a distance."""
        return self._drive(
            "Moving",
            lambda rail: rail.move_to(distance_mm + (rail.position_mm() if relative else 0)),
        )

    def record(
        self,
        purpose: str,
        frames: int,
        name: str | None = None,
        board: str | None = None,
        interval_s: float = 0.0,
    ) -> Job:
        """Record a take. With a board, say afterwards where it was seen.

        ``interval_s`` is the least time between triggers, in which to move a board.
        """
        shown = Board.parse(board) if board else None
        # The page's stills are for the noise, which is the same at every stop.
        in_place = purpose == "still"

        def work(job: Job) -> str:
            _check_new_name(self.folder, name)
            job.step = "Get ready"
            job.stop.wait(interval_s)  # Whoever pressed the button has yet to pick up the board.
            job.progress("Starting", 0.0)
            recording_share = 0.7 if shown else 1
            watch = Watch(span(job.progress, 0, recording_share), job.stop, self.live.latest)
            with self.live.exclusive(purpose):
                rig = paced(self.live.rig, 1 / interval_s) if interval_s else self.live.rig
                if shown and rig.rail is None:
                    self.board.forget()  # Only on a rail do several takes make one calibration.
                self.live.tally, started_ns = None, time.perf_counter_ns()
                recording = record_take(
                    rig,
                    self.folder,
                    take=name,
                    purpose=purpose,
                    frames=frames,
                    board=board or None,
                    in_place=in_place,
                    watch=watch,
                )
                self.live.tally = tally = recording.tally
                last = {k: v for k, v in self.live.latest.items() if v.arrived_ns > started_ns}
                job.warnings += picture_faults(purpose, last, rig.states)
            if recording.stopped:
                planned = frames * (len(stops_mm(rig.config, purpose, in_place)) or 1)
                raise CancelledError(
                    f"{recording.folder.name} was stopped, and is kept: "
                    f"{tally.complete_sets} of {planned} sets complete."
                    if recording.folder.exists()
                    else "Stopped before the first frame."
                )
            session = self._recorded()
            take = session.take(recording.folder.name)
            message = f"{take.name}: {tally.complete_sets} of {tally.triggers} sets complete."
            if purpose == "scene" and take.kind != "tof":
                job.warnings += calibration_faults(session, take)
            if shown:
                found = self.board.count(take, shown, span(job.progress, recording_share, 1))
                job.warnings += board_faults(found)
                pictures = [one for camera in found.values() for one in camera]
                message += f" A quick search found the board in {sum(pictures)} of {len(pictures)}."
            return message

        return self.jobs.start(purpose, f"Recording a {purpose} take", "rig", work)

    def calibrate_noise(self) -> Job:
        """Fit the noise of the session's dark, still and flat takes, and put it to use."""

        def work(job: Job) -> str:
            self._check_not_recording("dark", "still", "flat")
            if not self._takes_of("still", "flat"):
                raise InputError("There is no still take yet. Record one, and calibrate again.")
            output = self._result("noise") / "noise.yaml"
            result = calibrate_noise(self.folder, output, overwrite=True, progress=job.progress)
            models = [profile.noise_model().averaged() for profile in result.profiles]
            tau2, kappa = np.mean([(model.tau2, model.kappa) for model in models], axis=0)
            return f"On average τ² is {tau2:.4g} and κ is {kappa:.4g}, in counts."

        return self.jobs.start(
            "noise", "Calibrating the noise", "computer", work, "calibrate noise"
        )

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
            output = self._result("poses") / "cameras.yaml"
            solution = calibrate_poses(
                self.folder, output, board=board, overwrite=True, progress=job.progress
            ).solution
            return f"{len(solution.cameras)} views placed, to {solution.rms_px:.2f} px RMS."

        return self.jobs.start(
            "poses", "Calibrating the poses", "computer", work, "calibrate poses"
        )

    def average_truth(self) -> Job:
        """Average a ToF rig's latest still take."""

        def work(job: Job) -> str:
            self._check_not_recording("still")
            if not self._takes_of("still"):
                raise InputError("There is no still take yet. Record one, and average again.")
            record = average_depth_files(self.folder, self._result("truth"), progress=job.progress)
            uncertainty_mm = 1000 * record["uncertainty_m"]
            return (
                f"The mean of {record['frames']} frames of {record['inputs']['take']} is good to "
                f"{uncertainty_mm:.2g} mm."
            )

        return self.jobs.start("truth", "Averaging a truth", "computer", work, "tof truth")

    def test_shot(self, take: str, view: str, crop_px: tuple[int, int, int, int]) -> Job:
        """Denoise a crop of one view, or the whole first frame of a ToF take."""

        def work(job: Job) -> str:
            if self._recorded().take(take).kind == "tof":
                job.result = self.shots.of_depth(take, job.progress)
            else:
                job.result = self.shots.of_crop(take, view, crop_px, job.progress)
            job.warnings += job.result.get("warnings", ())
            return f"Denoised in {job.result['seconds']:.1f} s."

        return self.jobs.start("shot", "Test shot", "computer", work, self._denoising_command)

    def denoise(self, take: str) -> Job:
        """Denoise a whole take. A run that was stopped goes on from its finished work."""
        recorded = self._recorded().take(take)

        def work(job: Job) -> str:
            if recorded.record.ending is None:
                self._check_not_recording(recorded.purpose)
            name, output = recorded.name, self._result(f"denoised-{recorded.name}")
            options: dict[str, Any] = {"progress": job.progress}
            if recorded.kind == "tof":
                denoise_depth_files(self.folder, output, DepthInput(take=name), **options)
            else:
                denoise_files(self.folder, output, DenoiseSettings(take=name), **options)
            job.result = comparisons.of_run(self._recorded(), recorded, output)
            return f"The results are in {output.relative_to(self.folder).as_posix()}."

        return self.jobs.start(
            "run", f"Denoising {recorded.name}", "computer", work, self._denoising_command
        )

    def verify(self) -> Job:
        """Check every recorded frame against its checksum."""

        def work(job: Job) -> str:
            if damage := inspect_session(self._recorded().folder, progress=job.progress).damage:
                raise InputError(
                    f"{damage[0].file} {damage[0].cause}; damaged files: {len(damage)}. "
                    f"{damage[0].remedy} 'stenope inspect' lists all the damage."
                )
            return "Every frame matches its checksum."

        return self.jobs.start("verify", "Verifying the session", "computer", work)

    @property
    def _denoising_command(self) -> str:
        return "tof denoise" if self.live.config.kind == "tof" else "denoise"

    def _drive(self, title: str, motion: Callable[[Rail], object]) -> Job:
        rail = self.live.rail

        def work(job: Job) -> str:
            job.progress(title, 0.0)
            motion(rail)
            return f"The carriage is at {rail.position_mm():.2f} mm."

        return self.jobs.start("rail", f"{title} the rail", "rig", work)

    def _result(self, name: str) -> Path:
        return result_folder(self._recorded().folder, name)

    def _check_not_recording(self, *purposes: str) -> None:
        """Half a take would be read as if it were the whole."""
        if (job := self.jobs.running("rig")) and job.kind in purposes:
            raise InputError(f"The {job.kind} take is still being recorded. Wait for its end.")

    def _takes_of(self, *purposes: str) -> list[Take]:
        takes = self._recorded().takes()
        return [take for take in takes if take.purpose in purposes and take.instants]

    def _recorded(self) -> Session:
        if not is_session(self.folder):
            raise InputError(f"{self.folder} holds nothing yet. Record a take first.")
        return Session(self.folder)


def _check_new_name(session: Path, name: str | None) -> None:
    """Refuse as ``record_take`` would, but with no word of the command line's options."""
    if name is not None:
        try:
            free_take_name(session, check_folder_name(name), "scene")
        except ValueError as error:
            raise InputError(f"{error}.") from error
        except InputError as error:
            raise InputError(f"There is a take called '{name}'. Choose another name.") from error

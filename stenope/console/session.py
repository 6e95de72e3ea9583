"""A rig, its session, and what an operator does with the rig."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stenope.capture.rail import Rail
from stenope.capture.rig_check import examine_rig
from stenope.capture.settings import check_folder_name
from stenope.console.board import BoardCoverage
from stenope.console.jobs import Job, Jobs, Lane
from stenope.console.live_rig import LiveRig
from stenope.console.pictures import grid_of
from stenope.console.processing import Processing
from stenope.console.wording import for_page
from stenope.formats.files import nearest_existing
from stenope.formats.session import Session
from stenope.formats.session.writer import check_session_target, free_take_name
from stenope.model.board import Board
from stenope.model.errors import CancelledError, DeviceError, InputError
from stenope.workflows.capture import record_take

_HALT_AGAIN_S = 0.05
_HALTING_S = 2.0


class ConsoleSession:
    """One rig and one session. Every method may be called from any thread."""

    def __init__(self, rig_file: Path, session: Path) -> None:
        check_session_target(session)
        self.folder, self.live = session, LiveRig(rig_file)
        self.jobs, self.board = Jobs(), BoardCoverage(session)
        self.processing = Processing(session, self.jobs)

    def summary(self) -> dict[str, Any]:
        """Return how the rig, the disk and the jobs stand, as plain values."""
        config, live = self.live.config, self.live.summary()
        for job in self.jobs.all():
            # A check that was passed says nothing of a rig that has since begun to fail.
            if job.kind == "check" and job.outcome == "done" and (live["fault"] or live["notices"]):
                self.jobs.forget(job)
        cameras = [entry.label for entry in config.cameras]
        return {
            "name": config.name or f"{config.kind} rig",
            "kind": config.kind,
            "simulated": config.simulated,
            "grid": grid_of(config),
            "frames": config.frame_count,
            "board": config.board,
            "session": self.folder.absolute(),
            "free_bytes": shutil.disk_usage(nearest_existing(self.folder)).free,
            **live,
            "jobs": [job.summary(cameras) for job in self.jobs.all()],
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
                for check in (one for one in self.jobs.all() if one.kind == "check"):
                    self.jobs.forget(check)
            return "Every device is open."

        return self.jobs.start("connect", "Connecting", "rig", work)

    def check(self) -> Job:
        """Test the rig as ``rig check`` does, but leave the rail where it is."""

        def work(job: Job) -> str:
            with self.live.reopening() as rig:
                findings = examine_rig(rig, self.folder, False, job.progress)
                job.about["findings"] = [
                    vars(one) | {"message": for_page(one.message)} for one in findings
                ]
            if failed := dict.fromkeys(one.check for one in findings if one.status == "fault"):
                raise DeviceError(f"Mend the {' and the '.join(failed)}, and check again.")
            return "The rig is ready."

        return self.jobs.start("check", "Checking the rig", "rig", work)

    def adjust(self, exposure_us: float | None, gain_db: float | None) -> None:
        """Change every camera's exposure or gain."""
        self.live.adjust(exposure_us, gain_db)
        self.jobs.forget_failures()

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
        """Record a take.

        ``interval_s`` is the least time between triggers, in which to move a board.
        """
        if board:
            Board.parse(board)
        # The page's stills are for the noise, which is the same at every stop.
        in_place = purpose == "still"

        def work(job: Job) -> str:
            take = job.about["take"] = _new_name(self.folder, name, purpose)
            job.step = "Get ready"
            job.stop.wait(interval_s)  # Whoever pressed the button has yet to pick up the board.
            job.progress("Starting", 0.0)
            with self.live.exclusive(purpose):
                if purpose == "board":
                    self.board.begin_take(adds=self.live.rig.rail is not None)
                recording = record_take(
                    self.live.rig,
                    self.folder,
                    take=take,
                    purpose=purpose,
                    frames=frames,
                    board=board or None,
                    in_place=in_place,
                    interval_s=interval_s,
                    watch=self.live.watch(job.progress, job.stop),
                )
            if not recording.folder.exists():
                raise CancelledError("Stopped before the first frame.")
            recorded = Session(self.folder).find(take)
            job.drop_warnings(recorded.entry.faults or ())
            if recording.stopped:
                raise CancelledError(f"{take} was stopped, and is kept.")
            tally = recording.tally
            return f"{take}: {tally.complete_sets} of {tally.triggers} sets complete."

        return self.jobs.start(purpose, f"Recording a {purpose} take", "rig", work)

    def _drive(self, title: str, motion: Callable[[Rail], object]) -> Job:
        rail = self.live.rail

        def work(job: Job) -> str:
            job.progress(title, 0.0)
            motion(rail)
            return f"The carriage is at {rail.position_mm():.2f} mm."

        return self.jobs.start("rail", f"{title} the rail", "rig", work)


def _new_name(session: Path, name: str | None, purpose: str) -> str:
    """Refuse as ``record_take`` would, but with no word of the command line's options."""
    try:
        return free_take_name(session, name and check_folder_name(name), purpose)
    except ValueError as error:
        raise InputError(f"{error}.") from error
    except InputError as error:
        raise InputError(f"There is a take called '{name}'. Choose another name.") from error

"""Seeded power cuts while recording, calibrating and overwriting, on the model of a disk."""

import logging
import os
import random
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.disk_model import Disk, Event
from stenope.capture.assembly import assemble_rig
from stenope.capture.rig import Rig
from stenope.capture.rig_file import read_rig_file
from stenope.formats.images import write_tiff
from stenope.formats.noise_profiles import read_noise_file
from stenope.formats.outputs import OutputFolder, output_folder, settle_results
from stenope.formats.results import RECORD_NAME, read_record
from stenope.formats.session import Session
from stenope.formats.yaml_files import write_yaml
from stenope.jobs.resources import Needs, Resources
from stenope.jobs.runners import run_job
from stenope.jobs.tasks import BaseTask, Receipt
from stenope.model.errors import InputError, StenopeError
from stenope.model.progress import Progress, silent
from stenope.workflows.add_noise import add_noise_to_files
from stenope.workflows.calibrating.noise import calibrate_noise
from stenope.workflows.capture import record_take
from stenope.workflows.inspection import inspect_session
from stenope.workflows.repair import repair_session

_RATE_HZ, _TRIGGERS = 10, 22
_DONE = "done"


@dataclass
class Outcome:
    """What some cuts left.

    Attributes:
        failures: how often each promise was broken.
        second_steps: the cuts after which ``repair``, or another run, had something to put right.
        oldest_loss_s: the most time between a lost frame's trigger and the cut.
    """

    failures: Counter[str] = field(default_factory=Counter)
    second_steps: int = 0
    oldest_loss_s: float = 0.0


Check = Callable[[Path, list[Event], Outcome], Iterator[str]]
Scenario = Callable[[Path, Disk], AbstractContextManager[Check]]


def cut_power(scenario: Scenario, folder: Path, cuts: int, honour_syncs: bool = True) -> Outcome:
    """Run a scenario once in ``folder``, and check what each of some seeded cuts leaves of it."""
    (live := folder / "live").mkdir()
    disk, outcome = Disk(live), Outcome()
    with (
        mock.patch.object(os, "fsync"),
        mock.patch.object(logging.getLogger("stenope"), "propagate", False),
        mock.patch.object(logging, "lastResort", logging.NullHandler()),
        scenario(live, disk) as check,
    ):
        for seed in range(cuts):
            events = disk.cut(folder / "cut", random.Random(seed), honour_syncs)
            try:
                outcome.failures.update(set(check(folder / "cut", events, outcome)))
            except (StenopeError, OSError) as error:
                outcome.failures[f"refused: {error}"] += 1
            shutil.rmtree(folder / "cut")
    return outcome


def _rig(folder: Path, **trigger: float) -> Rig:
    settings = {"exposure_us": 2000, "region": {"width": 48, "height": 36}}
    rig = {"kind": "array", "driver": "simulated", "cameras": ["a", "b"], "settings": settings}
    write_yaml(folder / "rig.yaml", rig | {"trigger": trigger})
    return assemble_rig(read_rig_file(folder / "rig.yaml"))


def _files(folder: Path, pattern: str = "[!.]*") -> dict[str, bytes]:
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob(pattern)}
    return {
        name: path.read_bytes() for name, path in found.items() if path.is_file() and name[0] != "."
    }


def _logged_frames(session: Path) -> dict[str, bytes | None]:
    """Return what the commands would read, by its name in the session."""
    paths = (
        take.path(frame)
        for take in Session(session).takes()
        for frame in take.log.frames
        if frame.checksums
    )
    return {
        path.relative_to(session).as_posix(): path.read_bytes() if path.exists() else None
        for path in paths
    }


def _check_session(session: Path, truth: dict, rig: Rig, outcome: Outcome) -> Iterator[str]:
    """Check ``inspect`` against the true files, and that the session can be used again."""
    is_damaged = not _logged_frames(session).items() <= truth.items()
    is_damaged |= not _files(session, "[!.]*.tiff").items() <= truth.items()
    reported = bool(inspect_session(session).damage)
    if is_damaged and not reported:
        yield "damage passed inspect"
    if not record_take(rig, session, take="further", frames=1).tally.complete_sets:
        yield "no further take"
    if reported:
        outcome.second_steps += 1
        repair_session(session)
    if inspect_session(session).damage:
        yield "damage outlived a repair"
    kept = {item for item in _logged_frames(session).items() if "further" not in item[0]}
    if not kept <= truth.items():
        yield "a repair kept a damaged frame"


@contextmanager
def recording(live: Path, disk: Disk) -> Iterator[Check]:
    """A session is begun with a short take, and gets one of two seconds."""
    with _rig(live.parent, rate_hz=_RATE_HZ) as rig:
        fire, sent = rig.fire, Counter[str]()

        def noted_fire() -> None:
            disk.note(f"{take}/{sent[take]:06d}")
            sent[take] += 1
            fire()

        with disk.watching(), mock.patch.object(rig, "fire", noted_fire):
            for take, triggers in (("short", 2), ("long", _TRIGGERS)):
                record_take(rig, live / "s", take=take, frames=triggers)
                disk.note(take)
        truth = _files(live / "s")

        def check(cut: Path, events: list[Event], outcome: Outcome) -> Iterator[str]:
            notes = {event.note: event.time_s for event in events if event.note}
            triggers = [note.split("/") for note in notes if "/" in note]
            if not triggers:
                record_take(rig, cut / "s", take="further", frames=1)
                return
            left = _logged_frames(cut / "s")
            finished = {take.name for take in Session(cut / "s").takes() if take.finished}
            if not finished >= notes.keys() & {"short", "long"}:
                yield "a finished take is not marked so"
            for age, (take, trigger) in enumerate(reversed(triggers)):
                names = [f"takes/{take}/{camera}/{trigger}.tiff" for camera in rig.cameras]
                if all(left.get(name) == truth[name] for name in names):
                    continue
                age_s = events[-1].time_s - notes[f"{take}/{trigger}"]
                outcome.oldest_loss_s = max(outcome.oldest_loss_s, age_s)
                if take in finished:
                    yield "a frame of a finished take was lost"
                # Counted in triggers, so that a busy machine slows this clock with the recorder.
                if age >= _RATE_HZ:
                    yield "a frame older than a second was lost"
            yield from _check_session(cut / "s", truth, rig, outcome)

        yield check


@contextmanager
def calibrating(live: Path, disk: Disk) -> Iterator[Check]:
    """A session's noise is calibrated again from new takes, over the earlier file."""

    def identity(path: Path | None) -> bytes:
        assert path is not None
        for stored in read_noise_file(path):
            for one in stored.maps:
                one.read()
        return path.read_bytes()

    with _rig(live.parent) as rig:
        for _ in range(2):
            record_take(rig, live / "s", purpose="dark", frames=4)
            record_take(rig, live / "s", purpose="still", frames=8)
            if not (live / "noise.yaml").exists():
                calibrate_noise(live / "s", live / "noise.yaml")
        old = identity(live / "noise.yaml")
        with disk.watching():
            calibrate_noise(live / "s", live / "noise.yaml", overwrite=True)
            disk.note(_DONE)
        new, truth = identity(Session(live / "s").calibration("noise")), _files(live / "s")
        assert new != old

        def check(cut: Path, events: list[Event], outcome: Outcome) -> Iterator[str]:
            allowed = [new] if any(event.note for event in events) else [old, new]
            for path in (cut / "noise.yaml", Session(cut / "s").calibration("noise")):
                if identity(path) not in allowed:
                    yield "a calibration is neither the old one nor the new"
            yield from _check_session(cut / "s", truth, rig, outcome)

        yield check


def _replacing(live: Path, disk: Disk, run: Callable[[Path, int], object]) -> Check:
    """``run`` writes a first or a second set of results, which share some names."""

    def results(folder: Path) -> dict[str, bytes] | None:
        """Return all that the user sees, if a record marks it as finished."""
        return _files(folder) if read_record(folder / RECORD_NAME) else None

    run(live / "out", 0)
    (live / "out/notes.txt").write_text("the user's own")
    old = results(live / "out")
    with disk.watching():
        run(live / "out", 1)
        disk.note(_DONE)
    new = results(live / "out")

    def check(cut: Path, events: list[Event], outcome: Outcome) -> Iterator[str]:
        if results(cut / "out") is None:
            outcome.second_steps += 1
            if outcome.second_steps % 2:
                settle_results(cut / "out/views")
            else:
                with suppress(InputError), output_folder(cut / "out", command="other", inputs=[]):
                    pass
        if results(cut / "out") not in ([new] if any(e.note for e in events) else [old, new]):
            yield "the results are neither the old ones nor the new"
        run(cut / "out", 1)
        if results(cut / "out") != new:
            yield "running again did not give the new results"

    return check


@contextmanager
def overwriting(live: Path, disk: Disk) -> Iterator[Check]:
    """``add-noise`` replaces its earlier results."""
    for version, cameras in enumerate(("abc", "bcd")):
        for name in (f"{camera}/{instant}.tiff" for camera in cameras for instant in range(2)):
            write_tiff(live.parent / f"in{version}" / name, np.full((24, 24), 100, np.uint8))

    def run(out: Path, version: int) -> None:
        add_noise_to_files(live.parent / f"in{version}", out, seed=version, overwrite=True)

    yield _replacing(live, disk, run)


@dataclass(frozen=True)
class _Fill(BaseTask):
    number: int
    value: int

    @property
    def name(self) -> str:
        return f"views/{self.number}.tiff"

    def run(self, store: Path, turn: AbstractContextManager, progress: Progress) -> Receipt:
        write_tiff(store / self.name, np.full((24, 24), self.value, np.float32), sync=False)
        return Receipt([self.name])


@contextmanager
def overwriting_by_tasks(live: Path, disk: Disk) -> Iterator[Check]:
    """A job that can be resumed, as ``denoise`` and ``tof denoise`` are, replaces its results."""

    def fill(out: OutputFolder, version: int) -> None:
        tasks = [_Fill(number + version, version + 1) for number in range(4)]
        run_job(tasks, Needs(1, 1, 0, 0), Resources(), out, [], silent)
        out.finish({})

    def run(folder: Path, version: int) -> None:
        options = {"overwrite": True, "fingerprint": f"version-{version}"}
        with output_folder(folder, command="fill", inputs=[], **options) as out:
            fill(out, version)

    yield _replacing(live, disk, run)


SCENARIOS = (recording, calibrating, overwriting, overwriting_by_tasks)

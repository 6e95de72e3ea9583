"""The demo's stages, in the order of an operator's day."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import PlantedView, planted_range, planted_views
from stenope.capture.takes import TakeMonitor
from stenope.formats.depth_series import DepthInput
from stenope.formats.files import plain, write_bytes
from stenope.formats.footage import open_footage
from stenope.formats.images import read_image
from stenope.formats.session import Session
from stenope.model.errors import DeviceError
from stenope.model.progress import Progress, silent, span
from stenope.report.demo import (
    DemoStep,
    pictures_of_depth,
    pictures_of_take,
    pictures_of_view,
    write_report,
)
from stenope.workflows.calibrating.noise import calibrate_noise
from stenope.workflows.calibrating.poses import calibrate_poses
from stenope.workflows.capture import capture
from stenope.workflows.demo import scores
from stenope.workflows.demo.folder import demo_folder
from stenope.workflows.denoising import denoise_files
from stenope.workflows.rigs import check_rig
from stenope.workflows.tof.denoise import denoise_depth_files
from stenope.workflows.tof.truth import average_depth_files

_DARK_FRAMES, _STILL_FRAMES, _BOARD_POSES = 10, 10, 10
_MOVING_FRAMES = 8
_STILL_EXPOSURE_US = 12_000
_PAGE = "index.html"


@dataclass(frozen=True)
class Demo:
    """A finished demo: its page, and each stage with its report and its figures."""

    page: Path
    stages: list[DemoStep]
    seconds: float

    def summary(self) -> dict[str, Any]:
        """Return what ``demo --json`` prints."""
        stages = [
            {"title": stage.title, "report": stage.report, "figures": stage.figures}
            for stage in self.stages
        ]
        return {"page": self.page, "seconds": round(self.seconds, 1), "stages": stages}


def run_demo(folder: Path, *, overwrite: bool = False, progress: Progress = silent) -> Demo:
    """Run the day in a new or empty folder, or in place of an earlier demo."""
    started_s = time.perf_counter()
    with demo_folder(folder, overwrite) as (work, record):
        day = _Day(work)
        shares: dict[Callable[[Progress], DemoStep], float] = {
            day.check: 0.04,
            day.noise: 0.17,
            day.poses: 0.19,
            day.denoise_moving: 0.25,
            day.denoise: 0.2,
            day.tof_truth: 0.05,
            day.tof_denoise: 0.1,
        }
        stages, done = [], 0.0
        for number, (stage, share) in enumerate(shares.items(), 1):
            label = f"{number}/{len(shares)}"
            stages.append(stage(_labelled(span(progress, done, done + share), label)))
            done += share
        demo = Demo(work / _PAGE, stages, time.perf_counter() - started_s)
        write_report(demo.page, stages, demo.seconds)
        record.update(plain(demo.summary(), lambda path: path.relative_to(work).as_posix()))
    moved = [replace(s, report=s.report and folder / s.report.relative_to(work)) for s in stages]
    return Demo(folder / _PAGE, moved, demo.seconds)


def _labelled(progress: Progress, label: str) -> Progress:
    return lambda step, share: progress(f"{label} {step}", share)


class _Day:
    """Each stage calls what the commands that it lists would call."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._session = folder, folder / "session"
        rigs = [folder / "rigs" / f"{name}.yaml" for name in ("array", "moving", "tof")]
        self._array, self._moving, self._tof = rigs
        for path in rigs:
            write_bytes(path, Path(__file__).with_name(path.name).read_bytes())

    def check(self, progress: Progress) -> DemoStep:
        check = check_rig(self._array, self._folder, progress=progress)
        if check.faults:
            raise DeviceError(" ".join(check.faults))
        return DemoStep(
            "Check the rig",
            "\n".join(
                f"{finding.check.capitalize()}: {finding.message}"
                for finding in check.findings
                if finding.status != "skipped"
            ),
            ["stenope rig check rigs/array.yaml"],
        )

    def noise(self, progress: Progress) -> DemoStep:
        commands = [
            self._record(self._array, "dark", _DARK_FRAMES, span(progress, 0, 0.2)),
            self._record(
                self._array, "still", _STILL_FRAMES, span(progress, 0.2, 0.4), _STILL_EXPOSURE_US
            ),
            "stenope calibrate noise session -o calibrations/noise.yaml",
        ]
        output = self._folder / "calibrations" / "noise.yaml"
        result = calibrate_noise(self._session, output, progress=span(progress, 0.4, 1))
        return DemoStep(
            "Calibrate the noise",
            "Frames with the caps on and frames of a still scene give each sensor's black level, "
            "its variance in the dark (τ²) and the variance that each count adds (κ).",
            commands,
            result.report,
            scores.of_noise(result.profiles, self._planted),
        )

    def poses(self, progress: Progress) -> DemoStep:
        commands = [
            self._record(self._array, "board", _BOARD_POSES, span(progress, 0, 0.3)),
            "stenope calibrate poses session -o calibrations/cameras.yaml",
        ]
        output = self._folder / "calibrations" / "cameras.yaml"
        result = calibrate_poses(self._session, output, progress=span(progress, 0.3, 1))
        return DemoStep(
            "Calibrate the poses",
            "With the lights on, a chessboard at several tilts places every camera, in metres.",
            commands,
            result.files["report"],
            scores.of_cameras(result.solution.cameras, self._planted),
        )

    def denoise_moving(self, progress: Progress) -> DemoStep:
        commands = [
            self._record(self._moving, "moving", _MOVING_FRAMES, span(progress, 0, 0.15)),
            "stenope denoise session -o moving-denoised",
        ]
        output = self._folder / "moving-denoised"
        denoise_files(self._session, output, progress=span(progress, 0.15, 0.9))
        noisy, clean = map(_instants, (self._session / "takes" / "moving", output / "views"))
        config = read_rig_file(self._moving)
        planted = [planted_views(config, instant) for instant in range(_MOVING_FRAMES)]
        shown = next(iter(clean[0]))
        before, after = ([images[shown] for images in take] for take in (noisy, clean))
        return DemoStep(
            "Denoise a moving take",
            f"Two of the cameras record {_MOVING_FRAMES} instants in the dark, while they and two "
            "objects move. Each picture is helped by the other camera and by nearby instants.",
            commands,
            output / "report.html",
            [scores.of_take(noisy, clean, planted)],
            pictures_of_take(before, after, [views[shown].image for views in planted]),
        )

    def denoise(self, progress: Progress) -> DemoStep:
        commands = [
            self._record(self._array, "scene", 1, span(progress, 0, 0.1)),
            "stenope denoise session -o denoised",
        ]
        output = self._folder / "denoised"
        denoise_files(self._session, output, progress=span(progress, 0.1, 1))
        (noisy,), (clean,), (depth_m,) = map(
            _instants, (self._session / "takes" / "scene", output / "views", output / "depth")
        )
        shown = list(clean)[len(clean) // 2]
        return DemoStep(
            "Record in the dark, and denoise",
            f"One short exposure of each of the {len(clean)} cameras. The session's calibrations "
            "are picked up unasked, and every view is denoised with the help of the others.",
            commands,
            output / "report.html",
            scores.of_views(noisy, clean, depth_m, self._planted),
            pictures_of_view(noisy[shown], clean[shown], self._planted[shown].image, len(clean)),
        )

    def tof_truth(self, progress: Progress) -> DemoStep:
        commands = [
            self._record(self._tof, "still-tof", 20, span(progress, 0, 0.5)),
            "stenope tof truth session -o tof-truth",
        ]
        output = self._folder / "tof-truth"
        average_depth_files(self._session, output, progress=span(progress, 0.5, 1))
        return DemoStep(
            "Average a ToF truth",
            "The mean of a still scene is the reference that a real camera can have.",
            commands,
            output / "report.html",
            scores.of_mean_range(read_image(output / "depth.tiff")[..., 0], self._planted_range_m),
        )

    def tof_denoise(self, progress: Progress) -> DemoStep:
        commands = [
            self._record(self._tof, "scene-tof", 1, span(progress, 0, 0.1)),
            "stenope tof denoise session -o tof-denoised --truth tof-truth",
        ]
        output, truth = self._folder / "tof-denoised", self._folder / "tof-truth"
        given = DepthInput(take="scene-tof")
        record = denoise_depth_files(
            self._session, output, given, truth=truth, progress=span(progress, 0.1, 1)
        )
        take = Session(self._session).take("scene-tof")
        noisy_m = take.read_tof(take.log.frames[0]).range_m
        clean_m = read_image(next((output / "depth").rglob("*.tiff")))[..., 0]
        return DemoStep(
            "Denoise one ToF frame",
            "A single frame, filtered with the help of its amplitude.",
            commands,
            output / "report.html",
            [*scores.of_range(noisy_m, clean_m, self._planted_range_m), scores.of_tof_run(record)],
            pictures_of_depth(noisy_m, clean_m, self._planted_range_m),
        )

    def _record(
        self, rig: Path, take: str, frames: int, progress: Progress, exposure_us: int | None = None
    ) -> str:
        """Record a take, and return the command that does the same."""
        watch = TakeMonitor(_labelled(progress, f"{take}:"))
        recording = capture(
            rig, self._session, take=take, frames=frames, exposure_us=exposure_us, watch=watch
        )
        if recording.stopped:
            raise KeyboardInterrupt
        command = f"stenope capture rigs/{rig.name} -o session --take {take} --frames {frames}"
        return command + (f" --exposure-us {exposure_us}" if exposure_us else "")

    @cached_property
    def _planted(self) -> dict[str, PlantedView]:
        return planted_views(read_rig_file(self._array))

    @cached_property
    def _planted_range_m(self) -> np.ndarray:
        return planted_range(read_rig_file(self._tof))[0]


def _instants(folder: Path) -> list[dict[str, np.ndarray]]:
    instants = open_footage(folder).instants.values()
    return [{view: frame.read() for view, frame in frames.items()} for frames in instants]

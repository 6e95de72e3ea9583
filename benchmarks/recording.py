"""Recording: pairing under faults, power cuts, the rate of writing, memory, and gains."""

import itertools
import queue
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.harness import Bench, Table, benchmark
from benchmarks.pairing_trials import Score, fired_trial, pulsed_trial
from benchmarks.power_cuts import SCENARIOS, cut_power
from stenope.capture.devices import IMAGE, CameraDevice, CameraState, Frame
from stenope.capture.rig import Rig
from stenope.capture.rig_config import RigConfig
from stenope.capture.rig_file import read_rig_file
from stenope.capture.settings import CameraEntry, Region
from stenope.capture.simulated.rig import planted_views
from stenope.formats.files import SYNC_THREADS, sync_file, sync_folder
from stenope.formats.session import Session
from stenope.formats.session.syncing import GATHER_S
from stenope.workflows.capture import record_take

CONFIGS = Path(__file__).parents[1] / "configs"
_CAMERAS = 4


@benchmark
def pairing(bench: Bench) -> Table:
    """Seeded runs with lost, late, repeated and incomplete frames, odd clocks and counters."""
    runs, rows = 20 if bench.quick else 1000, []
    trials = {
        "Sent by the host": fired_trial,
        "External, stalls of up to 7.5 pulses": pulsed_trial,
        "External, stalls of up to 50 pulses": partial(pulsed_trial, stall_pulses=50),
    }
    for triggers, trial in trials.items():
        score = sum(map(trial, range(runs)), Score())
        share = 100 * score.complete / score.arrived
        rows.append([triggers, runs, score.sets, score.mispaired, score.arrived, share])
    return Table(
        ["Triggers", "Runs", "Sets", "Mispaired", "All arrived", "Of those complete, %"], rows
    )


class _ReadyCamera(CameraDevice):
    """Answers every trigger with one frame that is in memory already."""

    def __init__(self, entry: CameraEntry, counts: np.ndarray) -> None:
        super().__init__(entry)
        self._counts, self._ids, self._frames = counts, itertools.count(), queue.Queue()

    def configure(self, *settings: object) -> CameraState:
        height, width = self._counts.shape
        return CameraState(self.serial, "Ready", "Mono16", 16, Region(width=width, height=height))

    def fire(self) -> None:
        self._frames.put(Frame({IMAGE: self._counts}, next(self._ids), time.perf_counter_ns()))

    def grab(self, timeout_s: float) -> Frame | None:
        with suppress(queue.Empty):
            return self._frames.get(timeout=timeout_s)

    def open(self) -> None:
        """There is no device."""

    adjust = configure
    start = stop = close = open


def _recording_s(folder: Path, counts: np.ndarray, triggers: int) -> float:
    names = [f"cam{index}" for index in range(_CAMERAS)]
    config = RigConfig.model_validate({"kind": "array", "driver": "simulated", "cameras": names})
    with Rig(config, [_ReadyCamera(entry, counts) for entry in config.cameras]) as rig:
        started = time.perf_counter()
        tally = record_take(rig, folder, frames=triggers).tally
        seconds = time.perf_counter() - started
    assert tally.complete_sets == triggers
    return seconds


def _plain_s(folder: Path, counts: np.ndarray, triggers: int) -> float:
    """Write a file a frame, and force the new ones and their folder at the recorder's interval."""
    started = synced = time.perf_counter()
    group = []
    with ThreadPoolExecutor(SYNC_THREADS) as pool:
        for left in reversed(range(_CAMERAS * triggers)):
            group.append(folder / f"{left}.raw")
            group[-1].write_bytes(counts.data)
            if not left or time.perf_counter() - synced > GATHER_S:
                list(pool.map(sync_file, group))
                sync_folder(folder)
                group, synced = [], time.perf_counter()
    return time.perf_counter() - started


@benchmark
def power(bench: Bench) -> Table:
    """Seeded power cuts on a model of a disk that loses or reorders whatever was not forced."""
    rows = []
    for scenario, cuts in zip(SCENARIOS, (500, 200, 200, 200), strict=True):
        cuts = 10 if bench.quick else cuts
        outcome = cut_power(scenario, bench.folder(), cuts)
        name = scenario.__name__.replace("_", " ").capitalize()
        failures = "; ".join(f"{what} ({count})" for what, count in outcome.failures.items())
        rows.append([name, cuts, failures or 0, outcome.second_steps, outcome.oldest_loss_s])
    headers = ["During", "Cuts", "Broken promises", "Needed a second step", "Oldest lost frame, s"]
    return Table(headers, rows)


@benchmark
def write_rate(bench: Bench) -> Table:
    """Recording frames that are ready in memory, beside plain writes that are forced as often."""
    rows = []
    for width, height in ((2448, 2048), (1440, 1080), (720, 540)):
        counts = np.random.default_rng(0).integers(0, 4096, (height, width), np.uint16)
        triggers = max(int((4e7 if bench.quick else 8e8) / (_CAMERAS * counts.nbytes)), 1)
        rates = {_plain_s: [], _recording_s: []}
        for way in list(rates) * (1 if bench.quick else 3):
            folder = bench.folder()
            rates[way].append(
                _CAMERAS * triggers * counts.nbytes / 1e6 / way(folder, counts, triggers)
            )
            shutil.rmtree(folder)
        plain, recorded = map(statistics.median, rates.values())
        rows.append([f"{width}×{height}", round(plain), round(recorded), recorded / plain])
    return Table(["16-bit frames", "Plain, MB/s", "Recorded, MB/s", "Ratio"], rows)


@benchmark
def memory(bench: Bench) -> Table:
    """The whole process's greatest memory, over a take and one ten times as long."""
    rows = []
    for frames in (20, 200) if bench.quick else (300, 3000):
        folder = bench.folder()
        run = bench.stenope("capture", CONFIGS / "sim-tof.yaml", "-o", folder, "--frames", frames)
        written_mb = sum(path.stat().st_size for path in folder.rglob("*.tiff")) / 2**20
        rows.append([frames, round(written_mb), round(run.peak_mb)])
        shutil.rmtree(folder)
    return Table(["Triggers", "Written, MB", "Peak memory, MB"], rows)


def _mean_psnr(images: dict, references: dict, white: float) -> float:
    errors = [np.mean((np.atleast_3d(images[name]) - references[name]) ** 2) for name in images]
    return float(np.mean(10 * np.log10(white**2 / np.array(errors))))


def _results(folder: Path) -> dict[str, np.ndarray]:
    """The one picture of each view in an output folder."""
    paths = (folder / "views").rglob("*.tiff")
    names = {
        path.relative_to(folder / "views").parts[0].removesuffix(".tiff"): path for path in paths
    }
    return {name: np.atleast_3d(tifffile.imread(path)) for name, path in names.items()}


@benchmark
def gains(bench: Bench) -> Table:
    """From capture to denoise with no further option; the peak is the scene's brightest white."""
    rows = []
    for kind in ("rail",) if bench.quick else ("array", "rail"):
        rig, folder = CONFIGS / f"sim-{kind}.yaml", bench.folder()
        session = folder / "session"
        bench.stenope("capture", rig, "-o", session)
        bench.stenope("denoise", session, "-o", folder / "denoised")
        take, planted = Session(session).take(), planted_views(read_rig_file(rig))
        noisy = {name: take.read(frame) for name, frame in take.instants["000000"].items()}
        references = {"planted truth": {name: view.image for name, view in planted.items()}}
        if kind == "rail":
            repeats = 4 if bench.quick else 100
            bench.stenope("capture", rig, "-o", session, "--take", "still", "--frames", repeats)
            bench.stenope("average", session, "-o", folder / "mean")
            references[f"`average` of {repeats} frames"] = _results(folder / "mean")
        white = max(view.image.max() - view.noise.black_level for view in planted.values())
        for against, reference in references.items():
            before = _mean_psnr(noisy, reference, white)
            after = _mean_psnr(_results(folder / "denoised"), reference, white)
            rows.append([f"sim-{kind}", against, before, after, after - before])
    return Table(["Rig", "Against", "Noisy, dB", "Denoised, dB", "Gain, dB"], rows)

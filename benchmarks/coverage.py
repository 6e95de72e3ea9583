"""Calibrations over many seeded runs: how often their 95% intervals hold a planted truth."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal
from unittest import mock

import cv2
import numpy as np

from benchmarks.harness import Bench, Skipped, Table, benchmark
from stenope.calibration.noise.sensor import calibrate_sensor
from stenope.calibration.noise.series import Series
from stenope.calibration.poses.detection import Corners
from stenope.calibration.poses.from_board import solve_board
from stenope.calibration.poses.solution import Solution, Station
from stenope.model.board import Board
from stenope.model.profile import ChannelNoise
from stenope.simulation.cameras import pinhole
from stenope.simulation.scene import placement
from stenope.simulation.targets import board_distance_m, board_pose

RUNS, QUICK_RUNS = 200, 3

_SHAPE = (96, 128, 1)
Response = Callable[[np.ndarray], np.ndarray]
"""The stored signal for the true one, both as shares of the range from black to white."""

RESPONSES: dict[str, Response] = {
    "straight": lambda x: x,
    "1% low at white": lambda x: x - 0.01 * x**2,
    "4% low at white": lambda x: x - 0.04 * x**2,
    "a cubic shoulder": lambda x: x - 0.04 * x**3,
    "10% low at white": lambda x: x - 0.1 * x**2,
    "gamma 1.2": lambda x: np.maximum(x, 0) ** (1 / 1.2),
}


@dataclass(frozen=True)
class NoiseTrial:
    """Twenty frames of a ramp, drawn here so as to share nothing with the product's simulator.

    Attributes:
        darkest: the ramp's darkest part, as a share of white.
    """

    response: str = "straight"
    darks: bool = True
    darkest: float = 0.0
    tau2: float = 9.0
    kappa: float = 0.5
    black_level: float = 64.0
    white_level: int = 4095

    def frames(self, rng: np.random.Generator, light: np.ndarray, count: int) -> np.ndarray:
        """(count, row, column, 1) counts, for light as a share of white."""
        span = self.white_level - self.black_level
        signal = self.kappa * rng.poisson(light * span / self.kappa, (count, *light.shape))
        signal += rng.normal(0, np.sqrt(self.tau2 - 1 / 12), signal.shape)
        counts = self.black_level + span * RESPONSES[self.response](signal / span)
        return np.rint(counts).clip(0, self.white_level).astype(np.uint16)

    def fit(self, seed: int) -> tuple[ChannelNoise, tuple[str, ...]]:
        """Return the calibration of one run, and its warnings."""
        rng = np.random.default_rng(seed)
        ramp = np.linspace(self.darkest, 0.92, _SHAPE[0] * _SHAPE[1]).reshape(_SHAPE[::-1]).T
        series = [series_of("still", self.frames(rng, ramp, 20))]
        series += [series_of("dark", self.frames(rng, 0 * ramp, 10))] if self.darks else []
        found = calibrate_sensor(series, black_level=self.black_level, white_level=self.white_level)
        return found.fits[0].noise, found.warnings

    def score(self, runs: int) -> tuple[float, float, float]:
        """Return how often tau2's and kappa's intervals held, and the latter's median width."""
        fits = [self.fit(seed)[0] for seed in range(runs)]
        tau2, kappa = np.array([(one.tau2_interval, one.kappa_interval) for one in fits]).swapaxes(
            0, 1
        )
        width = float(np.median(np.ptp(kappa, axis=1))) / self.kappa
        return _held(tau2, self.tau2), _held(kappa, self.kappa), width


def series_of(
    subject: Literal["still", "dark", "flat"], frames: np.ndarray, exposure_us: float | None = None
) -> Series:
    """Frames in memory, as the calibration takes them."""
    names = [str(index) for index in range(len(frames))]
    return Series(subject, names, lambda name: frames[int(name)], exposure_us)


def _held(intervals: np.ndarray, truth: float) -> float:
    return float(np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])))


NOISE_TRIALS = [
    *(NoiseTrial(name, darks) for name in list(RESPONSES)[:4] for darks in (True, False)),
    *(NoiseTrial(name, False, 0.1) for name in ("straight", "4% low at white", "gamma 1.2")),
]


@benchmark
def noise(bench: Bench) -> Table:
    """Coverage of tau2 and kappa, on 20 frames of 128×96 from a 12-bit sensor."""
    rows = []
    for trial in NOISE_TRIALS:
        scores = trial.score(QUICK_RUNS if bench.quick else RUNS)
        black = "dark frames" if trial.darks else "nothing" if trial.darkest else "the scene"
        rows.append([trial.response, black, *(f"{score:.1%}" for score in scores)])
    return Table(["Response", "Black is shown by", "τ² held", "κ held", "Width for κ"], rows)


def emva_series(seed: int, response: str, side_px: int = 64) -> tuple[np.ndarray, np.ndarray]:
    """Return (step, 2, row, column, 1) bright and dark pairs of a random 8-bit sensor.

    Its read noise is near one count, and the 50 steps of light run past white.
    """
    rng = np.random.default_rng(seed)
    tau2, kappa = rng.uniform(0.7, 1.3) ** 2, rng.uniform(0.012, 0.04)
    sensor = NoiseTrial(response, True, 0, tau2, kappa, rng.uniform(4, 10), 255)
    pattern = rng.normal(1, 0.01, (side_px, side_px, 1))
    bright, dark = (
        np.array([sensor.frames(rng, light * pattern, 2) for light in lights], np.uint8)
        for lights in (np.linspace(0.02, 1.15, 50), np.zeros(50))
    )
    return bright, dark


def emva_kappa(bright: np.ndarray, dark: np.ndarray) -> float:
    """Return our kappa for the pairs of ``emva_series``."""
    steps = enumerate(zip(bright, dark, strict=True), 1)
    series = [
        one
        for exposure_us, (lit, unlit) in steps
        for one in (series_of("flat", lit, exposure_us), series_of("dark", unlit, exposure_us))
    ]
    return calibrate_sensor(series).fits[0].noise.kappa


def package_kappa(bright: np.ndarray, dark: np.ndarray) -> float:
    """Return the emva1288 package's system gain for the same pairs."""
    try:
        from emva1288.process import Data1288, Results1288, routines
    except ImportError:
        raise Skipped("it needs the emva1288 package") from None

    def sums(pair: np.ndarray) -> dict[str, float]:
        found = routines.get_int_imgs(pair[..., 0])
        return {"sum": found["sum"].sum(), "pvar": found["pvar"].sum(), "dmean": found["dmean"]}

    steps = enumerate(zip(bright, dark, strict=True), 1)
    temporal = {step: {0.0: sums(unlit), step: sums(lit)} for step, (lit, unlit) in steps}
    data = {"temporal": temporal, "spatial": {}, "width": dark.shape[3], "height": dark.shape[2]}
    # The gain needs no spatial series, and the package calls a function that NumPy 2 dropped.
    with (
        mock.patch.object(Data1288, "_get_spatial"),
        mock.patch.object(np, "asfarray", lambda x: np.asarray(x, float), create=True),
    ):
        return float(Results1288(Data1288(data, loglevel=logging.ERROR).data).K)


@benchmark
def emva(bench: Bench) -> Table:
    """Kappa against the emva1288 package's, on 20 simulated 8-bit sensors for each response."""
    rows = []
    for response in ("straight", "4% low at white", "10% low at white", "a cubic shoulder"):
        sets = (emva_series(seed, response) for seed in range(1 if bench.quick else 20))
        gaps = np.array([emva_kappa(*pairs) / package_kappa(*pairs) - 1 for pairs in sets])
        rows.append([response, f"{gaps.mean():+.1%}", f"{np.abs(gaps).max():.1%}"])
    return Table(["Response", "Mean difference", "Greatest difference"], rows)


@dataclass(frozen=True)
class LensTrial:
    """Planted corners of a 9×6 chessboard, projected by OpenCV into cameras of 640×480.

    Attributes:
        moved_mm: how far the board moves, in each axis, between two cameras' exposures.
        shared_px: a smooth error that all of a picture's corners share, as a rolling shutter gives.
    """

    name: str
    camera_count: int = 1
    board_count: int = 15
    noise_px: float = 0.1
    distortion: tuple[float, ...] = (-0.2, 0.08, 0, 0, 0)
    moved_mm: float = 0.0
    shared_px: float = 0.0
    focal_px: float = 700.0

    def solve(self, seed: int) -> Solution:
        """Return the calibration of one run."""
        rng, board, size_px = (
            np.random.default_rng(seed),
            Board.parse("chessboard:9x6:25mm"),
            (640, 480),
        )
        poses = [
            board_pose(i, board_distance_m(board) / 1.3, seed) for i in range(self.board_count)
        ]
        sightings, stations = {}, []
        for index in range(self.camera_count):
            camera = pinhole(size_px, (0.08 * index, 0, 0), (0, 0, 0.5), self.focal_px)
            stations.append(Station(f"cam{index}", f"cam{index}", size_px))
            for instant, pose in enumerate(poses):
                moved = placement(*rng.normal(0, self.moved_mm, (2, 3)) * [[1e-3], [0.2]])
                turn, shift = np.hsplit((camera.cam_from_world @ pose @ moved)[:3], [3])
                pixels = cv2.projectPoints(
                    board.points_m, turn, shift, camera.intrinsics, np.array(self.distortion, float)
                )[0].reshape(-1, 2)
                pixels += (
                    (pixels[:, 1:] - pixels[:, 1].mean()) / 100 * rng.normal(0, self.shared_px, 2)
                )
                pixels += rng.normal(0, self.noise_px, pixels.shape)
                sightings[f"cam{index}", str(instant)] = Corners(np.arange(len(pixels)), pixels)
        return solve_board(stations, sightings, board)

    def score(self, runs: int) -> tuple[float, float, float]:
        """Return how often the last camera's interval held, its median width and RMS error."""
        last = f"cam{self.camera_count - 1}"
        errors, doubts = (
            np.array(
                [
                    (
                        one.cameras[last].intrinsics[0, 0] - self.focal_px,
                        one.focal_uncertainty_px[last],
                    )
                    for one in map(self.solve, range(runs))
                ]
            ).T
            / self.focal_px
        )
        return np.mean(abs(errors) <= doubts), 2 * np.median(doubts), np.sqrt(np.mean(errors**2))


LENS_TRIALS = [
    LensTrial("One camera, 15 boards"),
    LensTrial("A slightly decentred lens", distortion=(-0.2, 0.08, 2e-4, -2e-4, 0.05)),
    LensTrial("5 boards, corners off by 0.3 px", board_count=5, noise_px=0.3),
    LensTrial("Errors shared within each picture", shared_px=0.2),
    LensTrial("A triggered pair", 2),
    LensTrial("An untriggered pair, board moving 0.1 mm", 2, moved_mm=0.1),
    LensTrial("An untriggered pair, board moving 2 mm", 2, moved_mm=2.0),
]


@benchmark
def focal(bench: Bench) -> Table:
    """Coverage of the focal length, on planted corners that are off by 0.1 px."""
    rows = []
    for trial in LENS_TRIALS:
        held, width, error = trial.score(QUICK_RUNS if bench.quick else RUNS)
        rows.append([trial.name, f"{held:.1%}", f"{width:.2%}", f"{error:.2%}"])
    return Table(["Recording", "Held", "Width", "RMS error"], rows)

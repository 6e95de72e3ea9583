"""What real sensors and imperfect rigs cost."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from benchmarks import peers
from benchmarks.harness import Bench, Table, benchmark
from benchmarks.scenes import Scene, Scores, Shot, load_scene, psnr
from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import planted_views
from stenope.denoise.pipeline import denoise_views
from stenope.denoise.survey import survey_views
from stenope.formats.images import read_image
from stenope.imaging.bayer import to_mosaic
from stenope.model.noise import NoiseModel
from stenope.model.views import View
from stenope.simulation.rigs import RenderedView, render_grid
from stenope.simulation.sensor import Sensor

_SIGMA = 50
_ODD_VIEW = 1
_WHITE_E, _GAIN_DB = 40, 30
_FAULTS = {"vignetting": 0.4, "row_noise_e": 1.0, "hot_pixel_share": 0.002, "gamma": 2.2}
_RIG_FILE = Path(__file__).parents[1] / "configs" / "sim-array.yaml"


def _scenes(bench: Bench) -> tuple[str, ...]:
    return ("toys",) if bench.quick else ("tarot", "bicycle", "toys")


def _bytes(images: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(images), 0, 255).astype(np.uint8)


def _denoised(shot: Shot, noise: NoiseModel | None) -> list[np.ndarray]:
    views = [replace(view, noise=noise) for view in shot.views()]
    return [result.image for result in denoise_views(views)]


def _with_gains(scene: Scene, gains: np.ndarray) -> float:
    """Mean PSNR of the views that get light, each divided by its gain."""
    shot = replace(scene, images=scene.images * gains[:, None, None, None]).noisy(sigma=_SIGMA)
    results = zip(_denoised(shot, shot.noise), gains, scene.images, strict=True)
    return Scores([psnr(result / gain, clean) for result, gain, clean in results if gain]).mean_db


@benchmark
def real_scenes(bench: Bench) -> Table:
    """Mean PSNR lost to unknown noise, 8-bit clipping, unequal gains and a covered camera."""
    rows = []
    for name in _scenes(bench):
        scene = load_scene(bench, name)
        shot, odd = scene.noisy(sigma=_SIGMA), np.arange(len(scene.names)) == _ODD_VIEW
        unequal = np.where(odd, 2, np.random.default_rng(1).uniform(0.85, 1.15, len(odd)))
        plain_db = scene.score(_denoised(shot, shot.noise)).mean_db
        faulty_db = [
            scene.score(_denoised(shot, None)).mean_db,
            scene.score(_denoised(replace(shot, images=_bytes(shot.images)), None)).mean_db,
            _with_gains(scene, unequal),
            _with_gains(scene, 1.0 - odd),
        ]
        rows.append([name, plain_db, *(plain_db - each for each in faulty_db)])
    faults = ["not told the noise", "clipped to 8 bits, not told", "unequal gains", "one covered"]
    return Table(["Scene", "Plain, dB", *(f"Lost: {fault}" for fault in faults)], rows)


@benchmark
def few_photons(bench: Bench) -> Table:
    """At most two and a half photons a pixel: PSNR beside stabilised BM3D, and brightness."""
    peers.require(bench, bm3d=True)
    rows = []
    for name in _scenes(bench):
        shot = load_scene(bench, name).noisy(kappa=100)
        results = _denoised(shot, shot.noise)
        error = np.mean(results) / shot.scene.images.mean() - 1
        alone_db = peers.bm3d_db(bench, shot, len(results) // 2)
        rows.append([name, shot.scene.score(results).centre_db, alone_db, f"{error:+.2%}"])
    return Table(["Scene", "Centre view, dB", "Stabilised BM3D, dB", "Mean brightness"], rows)


@benchmark
def blind_noise(bench: Bench) -> Table:
    """tau and kappa as measured from noisy views, against those that were added."""
    rows = []
    for sigma, kappa, clipped in (
        (50, 0, False),
        (5, 0, False),
        (50, 0, True),
        (5, 2, False),
        (0, 18, True),
    ):
        row = [f"τ {sigma}, κ {kappa}" + (", clipped to 8 bits" if clipped else "")]
        for name in _scenes(bench):
            shot = load_scene(bench, name).noisy(sigma=sigma, kappa=kappa)
            shot = replace(shot, images=_bytes(shot.images)) if clipped else shot
            survey = survey_views([replace(view, noise=None) for view in shot.views()])
            found = survey.sensors[0].noise.averaged()
            row.append(f"{np.sqrt(found.tau2):.1f}, {found.kappa:.2f}")
        rows.append(row)
    return Table(["Added", *_scenes(bench)], rows)


def _demosaiced(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(to_mosaic(image, "RGGB"), cv2.COLOR_BayerRGGB2RGB_EA)


@benchmark
def mosaics(bench: Bench) -> Table:
    """Mean PSNR of mosaics denoised from their samples, and after OpenCV has demosaiced them."""
    rows = []
    for name, kappa in product(_scenes(bench), (18, 1)):
        shot = load_scene(bench, name).noisy(kappa=kappa)
        images = np.stack([_demosaiced(image) for image in shot.images.astype(np.uint16)])
        apart = _denoised(replace(shot, images=images.astype(np.float32)), shot.noise)
        raw = [
            replace(view, image=to_mosaic(view.image, "RGGB"), bayer="RGGB")
            for view in shot.views()
        ]
        together = [result.image for result in denoise_views(raw)]
        rows.append([name, kappa, *(shot.scene.score(each).mean_db for each in (together, apart))])
    return Table(["Scene", "κ", "From the mosaic", "Demosaiced first"], rows)


@benchmark
def processed_files(bench: Bench) -> Table:
    """Mean PSNR of demosaiced and JPEG views, with their noise measured and taken as white."""

    def compressed(image: np.ndarray) -> np.ndarray:
        encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
        return cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1]

    rows = []
    for name in _scenes(bench):
        shot = load_scene(bench, name).noisy(sigma=25)
        for label, process in (("demosaiced", _demosaiced), ("JPEG, quality 85", compressed)):
            images = np.stack([process(image) for image in _bytes(shot.images)])
            views = [replace(view, noise=None) for view in replace(shot, images=images).views()]
            survey = survey_views(views)
            as_white = replace(survey, scale=replace(survey.scale, spectrum=None))
            results = ([each.image for each in denoise_views(views, s)] for s in (as_white, survey))
            rows.append([name, label, *(shot.scene.score(r).mean_db for r in (images, *results))])
    return Table(["Scene", "Files", "Noisy", "Taken as white", "Spectrum measured"], rows)


def _linear_db(results: Sequence[np.ndarray], truths: Sequence[np.ndarray], gamma: float) -> float:
    """Mean PSNR in electrons, with a white surface as the peak."""
    sensor = Sensor()
    span = sensor.white_level - sensor.black_level

    def light(counts: np.ndarray) -> np.ndarray:
        linear = span * (np.maximum(counts - sensor.black_level, 0) / span) ** gamma
        return 255 * linear / (sensor.kappa(_GAIN_DB) * _WHITE_E)

    return Scores([psnr(light(a), light(b)) for a, b in zip(results, truths, strict=True)]).mean_db


def _array_db(grid: Sequence[RenderedView], sensors: Sequence[Sensor], dimming: float = 1) -> float:
    """Expose and denoise a grid, telling nothing of its sensors."""
    views, truths = [], []
    for seed, (view, sensor) in enumerate(zip(grid, sensors, strict=True)):
        sensor, electrons = replace(sensor, seed=seed), view.image * _WHITE_E * dimming
        counts = sensor.expose(electrons, _GAIN_DB)
        views.append(View(view.name, counts, grid_position=view.grid_position))
        truths.append(sensor.expected(electrons, _GAIN_DB))
    return _linear_db([each.image for each in denoise_views(views)], truths, sensors[0].gamma)


@benchmark
def each_alone(bench: Bench) -> Table:
    """A simulated 5×5 array with one fault at a time, against a faultless one."""
    grid = render_grid(3, 3, (128, 96)) if bench.quick else render_grid()
    faultless = [Sensor()] * len(grid)
    sound_db = _array_db(grid, faultless)
    falloffs = _FAULTS["vignetting"] * np.random.default_rng(0).uniform(0.5, 1.5, len(grid))
    # The mean of radius² over a frame is a third of the corner's.
    dimmed_db = _array_db(grid, faultless, dimming=1 - falloffs.mean() / 3)
    cases = {
        "Vignetting, 20% to 60% in the corners": (
            [Sensor(vignetting=v) for v in falloffs],
            dimmed_db,
        ),
        "Row noise of 2 electrons, as much as the read noise": (
            [Sensor(row_noise_e=2.0)] * len(grid),
            sound_db,
        ),
        "Row noise of 1 electron": (
            [Sensor(row_noise_e=_FAULTS["row_noise_e"])] * len(grid),
            sound_db,
        ),
        "0.2% hot pixels": (
            [Sensor(hot_pixel_share=_FAULTS["hot_pixel_share"])] * len(grid),
            sound_db,
        ),
        "Gamma 2.2": ([Sensor(gamma=_FAULTS["gamma"])] * len(grid), sound_db),
    }
    rows = []
    for label, (sensors, faultless_db) in cases.items():
        faulty_db = _array_db(grid, sensors)
        rows.append([label, faultless_db, faulty_db, faultless_db - faulty_db])
    return Table(["Fault", "Faultless, dB", "With it, dB", "Lost, dB"], rows)


def _session_db(bench: Bench, simulation: dict[str, Any], covered: str | None = None) -> float:
    """Record a day on the simulated array, calibrate it, and denoise its scene take."""
    rig = yaml.safe_load(_RIG_FILE.read_text(encoding="utf-8"))
    rig["simulation"] |= simulation
    if bench.quick:
        rig |= {
            "cameras": rig["cameras"][:9],
            "layout": {"rows": 3, "columns": 3, "spacing_mm": 20},
        }
    work = bench.folder()
    path, session, gamma = (
        work / "rig.yaml",
        work / "session",
        simulation.get("sensor", {}).get("gamma", 1),
    )
    path.write_text(yaml.safe_dump(rig), encoding="utf-8")
    if gamma == 1:  # Noise calibration refuses a response as bent as gamma.
        for take in ("dark", "flat", "still"):
            bench.stenope("capture", path, "-o", session, "--take", take, "--frames", 24)
        bench.stenope("calibrate", "noise", session, "-o", work / "noise.yaml")
    bench.stenope("capture", path, "-o", session, "--take", "board", "--frames", 12)
    bench.stenope("calibrate", "poses", session, "-o", work / "cameras.yaml")
    if covered:
        rig["simulation"]["faults"] = {"cameras": [covered], "covered": True}
        path.write_text(yaml.safe_dump(rig), encoding="utf-8")
    bench.stenope("capture", path, "-o", session)
    bench.stenope("denoise", session, "-o", work / "out")
    planted = {n: v for n, v in planted_views(read_rig_file(path)).items() if n != covered}
    results = [read_image(next((work / "out" / "views" / name).iterdir())) for name in planted]
    return _linear_db(results, [view.image for view in planted.values()], gamma)


@benchmark
def all_at_once(bench: Bench) -> Table:
    """The simulated array with every fault, calibrated and denoised from its session."""
    dimmed = {"electrons_per_ms": _WHITE_E / 2 * (1 - _FAULTS["vignetting"] / 3)}
    faultless_db = _session_db(bench, dimmed)
    sensor = _FAULTS | {"response_spread": 0.08, "offset_pattern_e": 0.5, "response_pattern": 0.01}
    mounts = {"rotation_deg": 0.3, "shift_mm": 0.5}
    rows = []
    for label, gamma in (("Every fault", _FAULTS["gamma"]), ("Every fault but gamma", 1)):
        faulty = {"sensor": sensor | {"gamma": gamma}, "mounts": mounts}
        faulty_db = _session_db(bench, faulty, covered="cam01")
        rows.append([label, faultless_db, faulty_db, faultless_db - faulty_db])
    return Table(["Rig", "Faultless, dB", "With them, dB", "Lost, dB"], rows)

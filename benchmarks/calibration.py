"""Calibration against reference figures, published poses and planted truths."""

from collections.abc import Mapping
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.harness import Bench, Table, benchmark
from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import PlantedView, planted_views
from stenope.formats.cameras import read_cameras, write_cameras
from stenope.formats.images import read_image, write_tiff
from stenope.formats.yaml_files import read_yaml, write_yaml
from stenope.imaging.metrics import psnr
from stenope.simulation.cameras import pinhole
from stenope.simulation.render import render
from stenope.simulation.sensor import Sensor
from stenope.simulation.still_life import still_life

CONFIGS = Path(__file__).parents[1] / "configs"

EMVA1288_FIGURES = (0.2811, 3.075, 14.7)
"""κ, τ and the black level of emva_ccd12, by the emva1288 package."""

_IMPERFECT = {"mounts": {"rotation_deg": 0.5, "shift_mm": 0.5}, "distortion": [-0.08, 0.02]}


@benchmark
def noise(bench: Bench) -> Table:
    """The noise fit on a real CCD's EMVA 1288 series, and on a disturbed simulated scene."""
    sensor, darks = Sensor(layout="mono", flicker=0.02), bench.folder()
    light = 22_000 * render(still_life(), pinhole((320, 240))).image
    frames = _disturbed(bench, sensor, light)
    light[190:, :50] = 10
    with_black = _disturbed(bench, sensor, light)
    for frame in range(10):
        write_tiff(darks / f"{frame}.tiff", sensor.expose(0 * light, 6, 100 + frame))
    planted = sensor.noise_model(6)
    truth = (planted.kappa, np.sqrt(planted.tau2), planted.black_level)
    disturbed = "50 frames with 2% flicker, a moving patch and clipping"
    told = "--black-level", planted.black_level
    runs: dict[str, tuple[list[Any], tuple[Any, ...]]] = {
        "`noise/emva_ccd12`": ([bench.dataset("noise/emva_ccd12")], EMVA1288_FIGURES),
        f"Simulated: {disturbed}; 10 darks": ([frames, "--dark", darks], truth),
        "The same with `--black-level`, no darks and nothing black": ([frames, *told], truth),
        "The same with a black card in the scene": ([with_black, *told], truth),
    }
    rows = []
    for name, (arguments, reference) in runs.items():
        (found,) = _calibrate(bench, "noise", *arguments)[0]["profiles"]
        figures = (found["kappa"], np.sqrt(found["tau2"]), found["black_level"])
        rows.append(
            [name, *(f"{a:.4g} ({b:.4g})" for a, b in zip(figures, reference, strict=True))]
        )
    return Table(["Data", "κ (reference)", "τ (reference)", "Black level (reference)"], rows)


@benchmark
def boards(bench: Bench) -> Table:
    """Board calibration of a real stereo pair, and of the simulated 5×5 array."""
    stereo = bench.dataset("boards/stereo")
    found, seconds = _calibrate(bench, "poses", stereo, "--board", "chessboard:9x6:25mm")
    baseline = f"{found['baselines'][0]['baseline_mm']:.2f} mm"
    rows = [["`boards/stereo`, 13 pairs", *_errors_px(found), baseline, seconds]]

    rig, session, count = _rig(bench, "sim-array"), bench.folder(), 8 if bench.quick else 15
    bench.stenope("capture", rig, "-o", session, "--take", "board", "--frames", count)
    found, seconds = _calibrate(bench, "poses", session)
    true = {name: view.camera.centre_world for name, view in _truth(rig).items()}
    centres = {name: np.linalg.inv(pose)[:3, 3] for name, pose in _poses(found).items()}
    worst = max(
        abs(np.linalg.norm(centres[a] - centres[b]) / np.linalg.norm(true[a] - true[b]) - 1)
        for a, b in combinations(true, 2)
    )
    name = f"Simulated 5×5 array, 320×240, {count} boards"
    rows.append([name, *_errors_px(found), f"worst of 300 off by {worst:.2%}", seconds])
    return Table(["Data", "RMS, px", "Held out, px", "Baselines", "Seconds"], rows)


@benchmark
def scenes(bench: Bench) -> Table:
    """Poses with no target: noisy real views with known lenses, and a rendered hand-held walk."""
    temple, noisy, rng = bench.dataset("views/temple"), bench.folder(), np.random.default_rng(0)
    published = read_cameras(temple / "temple_par.txt")
    for name in published:
        clean = read_image(temple / f"{name}.png")
        write_tiff(noisy / f"{name}.tiff", rng.normal(clean, 25).astype(np.float32))
    runs: dict[str, tuple[Any, ...]] = {
        "`views/temple`, noise of 25": (published, noisy, "--intrinsics", temple / "temple_par.txt")
    }

    walk, cameras, scene = bench.folder(), {}, still_life()
    for index, along in enumerate(np.linspace(-1, 1, 6 if bench.quick else 20)):
        centre_m = np.array([0.4 * along, 0, 0.15 * along**2]) + rng.normal(0, 0.03, 3)
        target_m = rng.normal((0, 0, 1.5), 0.06)
        cameras[f"{index:02d}"] = camera = pinhole((480, 360), centre_m, target_m, focal_px=450)
        electrons = 500 * render(scene, camera).image
        write_tiff(walk / f"{index:02d}.tiff", Sensor().expose(electrons, frame=index))
    runs["Rendered walk, 480×360, no intrinsics"] = (cameras, walk)

    rows = []
    for name, (true, *arguments) in runs.items():
        found, seconds = _calibrate(bench, "poses", *arguments)
        poses = _poses(found)
        offsets = [
            Rotation.from_matrix(pose[:3, :3].T @ true[view].cam_from_world[:3, :3])
            for view, pose in poses.items()
        ]
        worst_deg = max(np.degrees((a.inv() * b).magnitude()) for a, b in pairwise(offsets))
        focal = found["cameras"][0]["K"][0][0] / next(iter(true.values())).intrinsics[0, 0] - 1
        focal_error = "given" if "--intrinsics" in arguments else f"{focal:+.2%}"
        rows.append([name, f"{len(poses)} of {len(true)}", worst_deg, focal_error, seconds])
    header = ["Data", "Placed", "Worst rotation between neighbours, °", "Focal length", "Seconds"]
    return Table(header, rows)


@benchmark
def rail(bench: Bench) -> Table:
    """A dark rail take denoised with true, lit-calibrated and self-calibrated poses."""
    count = 5 if bench.quick else 25
    lit_stops = {"first_mm": 0, "step_mm": 30, "count": 5}
    dark_stops = {"first_mm": 2.5, "step_mm": 5, "count": count}
    lit, dark = (_rig(bench, "sim-rail", stops) for stops in (lit_stops, dark_stops))
    boards, session, work = bench.folder(), bench.folder(), bench.folder()
    bench.stenope("capture", lit, "-o", boards, "--take", "board", "--frames", 10)
    bench.stenope("capture", dark, "-o", session)
    truth = _truth(dark)
    write_cameras(work / "true.yaml", {name: view.camera for name, view in truth.items()})
    sources = {
        "The true ones": work / "true.yaml",
        "From a lit board, at 5 other stops": _calibrate(bench, "poses", boards)[0]["file"],
        "From the dark take and its readings": _calibrate(bench, "poses", session)[0]["file"],
    }
    rows = []
    for name, cameras in sources.items():
        output = bench.folder()
        bench.stenope("denoise", session, "-o", output, "--cameras", cameras)
        scores = [
            psnr(
                read_image(next((output / "views" / view).iterdir())), one.image, np.ptp(one.image)
            )
            for view, one in truth.items()
        ]
        rows.append([name, np.mean(scores)])
    return Table(["Poses", f"Mean PSNR of {count} dark views, dB"], rows)


def _disturbed(bench: Bench, sensor: Sensor, light: np.ndarray) -> Path:
    """A folder of frames of a still scene that a bright patch crosses."""
    folder = bench.folder()
    for frame in range(50):
        scene = light.copy()
        scene[100:140, 20 + 4 * frame : 60 + 4 * frame] = 12_000
        write_tiff(folder / f"{frame}.tiff", sensor.expose(scene, 6, frame))
    return folder


def _calibrate(bench: Bench, kind: str, *arguments: object) -> tuple[dict[str, Any], float]:
    run = bench.stenope("calibrate", kind, *arguments, "-o", bench.folder() / "out.yaml", "--json")
    return run.json, run.seconds


def _errors_px(found: Mapping[str, Any]) -> list[str]:
    return [f"{found[key]:.3f}" for key in ("rms_px", "held_out_rms_px")]


def _poses(found: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {camera["name"]: np.array(camera["cam_from_world"]) for camera in found["cameras"]}


def _rig(bench: Bench, name: str, stops: Mapping[str, float] | None = None) -> Path:
    """One of the example rigs, with distorting lenses on imperfect mounts."""
    rig, path = read_yaml(CONFIGS / f"{name}.yaml").data, bench.folder() / "rig.yaml"
    rig["simulation"] |= _IMPERFECT
    if stops:
        rig["rail"]["stops"] = stops
    write_yaml(path, rig)
    return path


def _truth(rig: Path) -> dict[str, PlantedView]:
    return planted_views(read_rig_file(rig))

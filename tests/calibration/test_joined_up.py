"""Takes become a session's calibrations, and the denoiser is handed the right ones."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import planted_views
from stenope.formats.cameras import write_cameras
from stenope.formats.images import read_image, write_tiff
from stenope.formats.session import Session
from stenope.formats.yaml_files import write_yaml
from stenope.model.errors import CalibrationMismatchError
from stenope.simulation.cameras import pinhole
from stenope.simulation.render import render
from stenope.simulation.scene import placement
from stenope.simulation.sensor import Sensor
from stenope.simulation.still_life import still_life
from stenope.workflows.calibrations import choose_calibrations
from tests.calibration.stills import ramp, record, saved
from tests.calibration.test_scene_solving import needs_colmap

FLAWS = {"offset_pattern_e": 3, "response_pattern": 0.02, "hot_pixel_share": 0.005}


def rig_file(path, size_px=(96, 72), pixel_format="Mono12", **sections):
    region = dict(zip(("width", "height"), size_px, strict=True))
    settings = {"exposure_us": 2000, "gain_db": 12, "pixel_format": pixel_format, "region": region}
    rig = {
        "kind": "array",
        "driver": "simulated",
        "cameras": ["a", "b"],
        "layout": {"rows": 1, "columns": 2, "spacing_mm": 30},
        "settings": settings,
        "simulation": {"electrons_per_ms": 600, "sensor": FLAWS},
    }
    write_yaml(path, {key: value for key, value in (rig | sections).items() if value})
    return path


def chosen_for(session_folder):
    session = Session(session_folder)
    take = session.take()
    shapes = {name: (*view.device.region[:1:-1], 1) for name, view in take.views.items()}
    paths = {f"{kind}_path": session.calibration(kind) for kind in ("noise", "cameras")}
    return choose_calibrations(shapes, take=take, **paths), take


@pytest.fixture
def run(stenope):
    def succeeding(*arguments):
        outcome = stenope(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome

    return succeeding


@pytest.fixture
def calibrated(run, tmp_path):
    rig, session = rig_file(tmp_path / "rig.yaml"), tmp_path / "day"
    for take in ("dark", "flat", "still"):
        run("capture", rig, "-o", session, "--take", take, "--frames", 16)
    run("calibrate", "noise", session, "-o", tmp_path / "noise.yaml")
    return rig, session


def test_a_session_uses_its_own_profiles_and_maps(run, calibrated):
    rig, session = calibrated
    run("capture", rig, "-o", session)
    chosen, take = chosen_for(session)
    for name, truth in planted_views(read_rig_file(rig)).items():
        assert chosen.noise[name].kappa == pytest.approx(truth.noise.kappa, rel=0.03)
        assert chosen.noise[name].tau2 == pytest.approx(truth.noise.tau2, rel=0.1)
        raw = take.read_view(take.instants["000000"][name]).image
        corrected, weights = chosen.corrections[name](raw)
        deviation = np.sqrt(truth.noise.variance(truth.image))
        before, after = (((one - truth.image) / deviation)[weights > 0] for one in (raw, corrected))
        assert after.std() < 1.06 < before.std()


def test_profiles_are_kept_and_picked_by_gain(run, stenope, calibrated, tmp_path):
    rig, session = calibrated
    run("capture", rig, "-o", session, "--gain-db", 6)
    refused = stenope("denoise", session, "-o", tmp_path / "out")
    assert refused.status == 2
    assert all(word in refused.err for word in ("a (serial", "b (serial", "6 dB", "12 dB"))

    run("capture", rig, "-o", session, "--gain-db", 6, "--take", "still-low", "--frames", 16)
    run("calibrate", "noise", session, "--take", "still-low", "-o", tmp_path / "low.yaml")
    low = chosen_for(session)[0].noise["a"].kappa
    run("capture", rig, "-o", session)
    assert chosen_for(session)[0].noise["a"].kappa == pytest.approx(2 * low, rel=0.04)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, None),
        ({"pixel_format": "Mono8"}, "Mono8.*Mono12"),
        ({"size_px": (64, 48)}, "64×48.*96×72"),
        ({"cameras": ["a", {"name": "b", "serial": "777"}]}, r"b \(serial 777\) has no profile"),
    ],
)
def test_a_rig_file_names_profiles_for_later_sessions(run, calibrated, tmp_path, change, cause):
    rig = rig_file(tmp_path / "later.yaml", calibrations={"noise": "noise.yaml"}, **change)
    run("capture", rig, "-o", tmp_path / "later")
    if cause:
        with pytest.raises(CalibrationMismatchError, match=cause):
            chosen_for(tmp_path / "later")
    else:
        assert list(chosen_for(tmp_path / "later")[0].corrections) == ["a", "b"]


def test_a_dark_map_for_another_exposure_is_never_used_silently(run, calibrated, caplog):
    rig, session = calibrated
    run("capture", rig, "-o", session, "--exposure-us", 200)
    assert not chosen_for(session)[0].corrections["a"].darks
    assert "dark map is for 2000 µs, not 200 µs" in caplog.text


def test_a_rail_calibrated_lit_places_other_stops_later(run, tmp_path):
    def rail_rig(name, first_mm, **sections):
        stops = {"first_mm": first_mm, "step_mm": 30, "count": 3}
        rail = {"driver": "simulated", "stops": stops, "speed_mm_s": 5000, "settle_s": 0}
        simulation = {"mounts": {"rotation_deg": 2}}
        defaults = {"kind": "rail", "cameras": ["cam"], "layout": None, "simulation": simulation}
        return rig_file(tmp_path / name, (320, 240), rail=rail, **(defaults | sections))

    run(
        "capture", rail_rig("lit.yaml", 0), "-o", tmp_path / "lit", "--take", "board", "--frames", 4
    )
    run("calibrate", "poses", tmp_path / "lit", "-o", tmp_path / "cameras.yaml")
    assert Session(tmp_path / "lit").calibration("cameras")
    named = {"calibrations": {"cameras": "cameras.yaml"}}
    dark = rail_rig("dark.yaml", 25, **named)
    run("capture", dark, "-o", tmp_path / "dark")

    def last_from_first(cameras):
        return cameras[-1].cam_from_world @ np.linalg.inv(cameras[0].cam_from_world)

    found = list(chosen_for(tmp_path / "dark")[0].cameras.values())
    planted = [view.camera for view in planted_views(read_rig_file(dark)).values()]
    assert last_from_first(found) == pytest.approx(last_from_first(planted), abs=3e-4)
    assert np.linalg.norm(found[0].centre_world) == pytest.approx(0.025, abs=3e-4)

    swapped = rail_rig("other.yaml", 25, cameras=[{"name": "cam", "serial": "777"}], **named)
    run("capture", swapped, "-o", tmp_path / "other")
    with pytest.raises(CalibrationMismatchError, match="cam is serial 777"):
        chosen_for(tmp_path / "other")


def test_a_plain_folder_is_denoised_by_both_files_and_a_bumped_camera_is_named(run, tmp_path):
    sensor = Sensor(layout="mono", counts_per_electron=0.5, read_noise_e=6)
    still = saved(tmp_path / "still", record(sensor, ramp(3000), 10))
    run("calibrate", "noise", still, "-o", tmp_path / "noise.yaml")
    cameras = {name: pinhole((240, 180), (0.06 * i - 0.06, 0, 0)) for i, name in enumerate("abc")}
    write_cameras(tmp_path / "cameras.yaml", cameras)
    bumped = placement(turn_deg=(2, 1, 0)) @ cameras["b"].cam_from_world
    cameras["b"] = replace(cameras["b"], cam_from_world=bumped)
    lights = {name: 300 * render(still_life(), one).image for name, one in cameras.items()}
    for frame, (name, light) in enumerate(lights.items()):
        write_tiff(tmp_path / "in" / f"{name}.tiff", sensor.expose(light, frame=frame))

    files = "--noise", tmp_path / "noise.yaml", "--cameras", tmp_path / "cameras.yaml"
    outcome = run("denoise", tmp_path / "in", "-o", tmp_path / "out", "--fast", *files)
    assert "contradict the pose of b, which" in outcome.err
    for name, light in lights.items():
        before, after = (
            np.std(read_image(tmp_path / folder / f"{name}.tiff") - sensor.expected(light))
            for folder in ("in", "out/views")
        )
        assert after < 0.7 * before


def test_one_saturated_gain_does_not_cost_the_others_their_profiles(run, tmp_path):
    rig, session = rig_file(tmp_path / "rig.yaml"), tmp_path / "day"
    run("capture", rig, "-o", session, "--take", "still", "--frames", 10)
    bright = {"electrons_per_ms": 1e7}
    glaring = rig_file(tmp_path / "glaring.yaml", simulation=bright)
    run("capture", glaring, "-o", session, "--take", "still-high", "--gain-db", 24, "--frames", 10)
    outcome = run("calibrate", "noise", session, "-o", tmp_path / "noise.yaml", "--json")
    assert [one["gain_db"] for one in outcome.json["profiles"]] == [12, 12]
    assert "a at 24 dB" in outcome.err and outcome.json["session_copy"]


def test_a_noise_fit_that_leaves_tau2_open_does_not_replace_one_with_darks(
    run, calibrated, tmp_path
):
    _, session = calibrated
    before = Session(session).calibration("noise")
    shutil.rmtree(session / "takes" / "dark")
    run("forget", session, "dark")
    outcome = run("calibrate", "noise", session, "-o", tmp_path / "loose.yaml")
    assert "the better one stays in use" in outcome.err and "--use" in outcome.err
    assert Session(session).calibration("noise") == before and (tmp_path / "loose.yaml").exists()
    run("calibrate", "noise", session, "-o", tmp_path / "chosen.yaml", "--use")
    assert Session(session).calibration("noise") != before


@needs_colmap
def test_a_scene_with_lost_frames_is_solved_but_does_not_replace_a_board(run, tmp_path):
    simulation = {"electrons_per_ms": 40, "faults": {"cameras": ["b"], "ignore_every": 2}}
    trigger = {"mode": "wired", "timeout_s": 0.3}
    session = tmp_path / "day"
    rig = rig_file(tmp_path / "rig.yaml", (192, 144))
    run("capture", rig, "-o", session, "--board", "chessboard:9x6:25mm", "--frames", 6)
    run("calibrate", "poses", session, "-o", tmp_path / "board.yaml")
    before = Session(session).calibration("cameras")
    lossy = rig_file(tmp_path / "lossy.yaml", (192, 144), simulation=simulation, trigger=trigger)
    run("capture", lossy, "-o", session, "--take", "scene-1", "--frames", 6)

    command = "calibrate", "poses", session, "--take", "scene-1", "--json", "-o"
    outcome = run(*command, tmp_path / "scene.yaml")
    assert len(outcome.json["cameras"]) == 2 and not outcome.json["session_copy"]
    assert "focal lengths are undetermined" in outcome.err and "--cameras" in outcome.err
    assert Session(session).calibration("cameras") == before
    assert run(*command, tmp_path / "chosen.yaml", "--use").json["session_copy"]
    assert run("calibrate", "poses", session, "-o", tmp_path / "again.yaml", "--json").json[
        "session_copy"
    ]

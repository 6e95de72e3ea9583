import subprocess
import sys

import numpy as np
import pytest

import stenope as api
from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import planted_range
from stenope.model.errors import CancelledError
from tests.capture.drivers.camera_models import FlirCamera
from tests.capture.drivers.rigs import flir

SMALL = {"exposure_us": 2000, "gain_db": 24, "region": {"width": 96, "height": 72}}
RAIL = {
    "kind": "rail",
    "driver": "simulated",
    "cameras": ["cam"],
    "settings": SMALL,
    "rail": {"driver": "simulated", "stops_mm": [10, 20], "speed_mm_s": 5000, "settle_s": 0},
}


def test_an_open_rig_is_set_and_gives_what_the_sensors_sent(bench):
    cameras = bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    with api.open_rig(str(bench.file(flir()))) as rig:
        rig.set_exposure(500)
        rig.set_gain(np.float32(6))
        pictures = rig.grab()
        assert (rig.cameras["102"].exposure_us, cameras[1].nodes["Gain"]) == (500, 6)
        np.testing.assert_array_equal(list(pictures.values()), [one.sent[0] for one in cameras])
        cameras[0].spoil = 1
        for call, cause in [
            (rig.grab, "Camera 101: of 1 frames, 1 incomplete"),
            (lambda: rig.set_gain(900), "Gain cannot be 900"),
            (lambda: rig.set_exposure(-1), "above 0"),
            (lambda: rig.move_rail(5), "no rail"),
        ]:
            with pytest.raises(api.StenopeError, match=cause):
                call()
    with pytest.raises(api.StenopeError, match="closed"):
        rig.grab()


def test_the_rail_is_homed_and_moved_and_the_scene_is_seen_after_a_dark_take(bench):
    with api.open_rig(bench.file(RAIL)) as rig:
        with pytest.raises(api.StenopeError, match="may travel from 0 to 300"):
            rig.move_rail(301)
        assert rig.move_rail(60) == 60
        before = rig.grab()["cam"]
        api.record_take(rig, bench.folder / "session", take="dark")
        assert rig.grab()["cam"].mean() == pytest.approx(before.mean(), rel=0.02)


def test_a_tof_camera_gives_metres(bench):
    settings = {"region": SMALL["region"], "exposure_us": 1000}
    file = bench.file(
        {"kind": "tof", "driver": "simulated", "cameras": ["t"], "settings": settings}
    )
    with api.open_rig(file) as rig:
        range_m, parts = rig.grab()["t"], rig.grab_parts()["t"]
    assert np.nanmedian(np.abs(range_m - planted_range(read_rig_file(file))[0])) < 0.02
    assert "amplitude" in parts


def test_the_calls_take_text_report_progress_and_return_what_the_commands_print(stenope, bench):
    rig, session, steps = str(bench.file(RAIL)), str(bench.folder / "session"), []
    told = {"progress": lambda step, share: steps.append(share)}
    recorded = api.record_take(rig, session, take="still", frames=20, in_place=True, **told)
    assert (recorded["complete_sets"], bool(steps)) == (20, True)
    assert api.inspect_session(session) == stenope("inspect", session, "--json").json
    assert api.replay_session(session, f"{session}2")["takes"][0]["complete_sets"] == 20
    steps.clear()
    fitted = api.calibrate_noise(session, f"{session}.yaml", **told)
    printed = stenope("calibrate", "noise", f"{session}2", "-o", f"{session}2.yaml", "--json").json
    assert (fitted["profiles"], bool(steps)) == (printed["profiles"], True)


def test_poses_are_calibrated_from_a_board_take(bench):
    settings = SMALL | {"gain_db": 0, "region": {"width": 320, "height": 240}}
    rig = {"kind": "array", "driver": "simulated", "cameras": ["a", "b"], "settings": settings}
    session = str(bench.folder / "session")
    api.record_take(bench.file(rig), session, take="board", frames=6)
    api.calibrate_poses(session, f"{session}.yaml")
    first, second = api.read_cameras(bench.folder / "session.yaml").values()
    apart_m = (first.cam_from_world - second.cam_from_world)[:3, 3]
    assert np.linalg.norm(apart_m) == pytest.approx(0.020, rel=0.05)


def test_a_stopped_take_ends_the_script_and_keeps_its_frames(bench):
    def stop_at_the_second(step, share):
        if step.startswith("Stop 2"):
            raise CancelledError("enough")

    slow = RAIL | {"rail": RAIL["rail"] | {"settle_s": 0.1}}
    with pytest.raises(api.StenopeError, match="The take was stopped"):
        api.record_take(bench.file(slow), bench.folder / "session", progress=stop_at_the_second)
    assert api.inspect_session(bench.folder / "session")["takes"][0]["complete_sets"] == 1


def test_every_bad_request_is_a_stenope_error(bench):
    rig, nowhere = bench.file(RAIL), str(bench.folder / "nowhere")
    for call in [
        lambda: api.open_rig(nowhere).__enter__(),
        lambda: api.record_take(rig, rig / "session"),
        lambda: api.record_take(rig, nowhere, frames=2.5),
        lambda: api.inspect_session(nowhere),
        lambda: api.replay_session(nowhere, f"{nowhere}2"),
        lambda: api.calibrate_noise(nowhere, f"{nowhere}.yaml", dark=nowhere),
        lambda: api.calibrate_poses(nowhere, f"{nowhere}.yaml", intrinsics=nowhere),
    ]:
        with pytest.raises(api.StenopeError):
            call()


def noisy(signal, count=40):
    rng = np.random.default_rng(3)
    return (
        100
        + 2 * rng.poisson(signal / 2, (count, *signal.shape))
        + rng.normal(0, 3, (count, 64, 96))
    )


def test_fit_noise_recovers_a_planted_sensor_from_arrays():
    ramp = np.tile(np.linspace(5, 2000, 96), (64, 1))
    model = api.fit_noise(noisy(ramp), dark=list(noisy(0 * ramp)))
    assert model.kappa == pytest.approx(2, rel=0.02)
    assert model.tau2 == pytest.approx(9, rel=0.05)
    assert model.black_level == pytest.approx(100, abs=0.1)
    assert api.fit_noise(noisy(ramp), bayer="rggb").kappa == pytest.approx((2, 2, 2), rel=0.05)


@pytest.mark.parametrize(
    "frames",
    [
        [],
        np.ones((32, 32)),
        np.ones((1, 32, 32)),
        [np.ones((32, 32)), np.ones((32, 33))],
        np.full((4, 32, 32), np.nan),
        np.zeros((4, 32, 32)),
        "a folder",
    ],
    ids=["none", "no stack", "one", "two sizes", "NaN", "blank", "text"],
)
def test_fit_noise_refuses_what_is_no_series_of_frames(frames):
    with pytest.raises(api.StenopeError):
        api.fit_noise(frames)


def test_importing_stenope_loads_no_heavy_library():
    script = "import sys, stenope; print({'numpy', 'pydantic', 'cv2', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"

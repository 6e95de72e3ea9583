import json
import sys
import tempfile

import numpy as np
import psutil
import pytest

import stenope as api
from stenope.formats.session import Session
from stenope.model.errors import DeviceError, InputError
from tests.capture.drivers.rigs import by_command
from tests.formats.dng import write_dng


@pytest.fixture(autouse=True)
def no_picture_is_left_behind(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    yield
    assert list((tmp_path / "tmp").iterdir()) == []


def after_the_trial(code):
    """Return Python that does nothing for the trial picture, which each opening takes."""
    return f"import os\nif os.path.exists(name): {code}\nopen(name, 'w').close()"


def copying(file, **more):
    command = [sys.executable, "-c", "import shutil, sys; shutil.copy(*sys.argv[1:])"]
    return by_command(command=[*command, file, "{output}"], cameras=["a"], settings={}) | more


def test_a_take_holds_what_the_program_wrote_for_each_camera(stenope, bench):
    rig, session = bench.file(by_command()), bench.folder / "session"
    assert stenope("rig", "check", rig, "--disk", bench.folder).status == 0
    outcome = stenope("capture", rig, "-o", session, "--frames", 2, "--exposure-us", 4000, "--json")
    assert outcome.json["complete_sets"] == 2
    take = Session(session).take()
    for frame in take.log.frames:
        assert list(take.read(frame).ravel()[:3]) == [4000, ord(frame.device), 0]
        assert frame.exposure_us == 4000


def test_arguments_arrive_as_typed_and_no_shell_sees_them(bench):
    words = ["; touch hit", "$(touch hit)", " two  words ", "", "*", "{other}", 7, "{serial}"]
    save = "import json; json.dump(rest[1:], open('heard', 'w'))"
    cameras = [{"serial": "usb:001,004 {name} `touch hit`", "name": "a"}]
    with bench.rig(by_command(save, *words, cameras=cameras)):
        heard = json.loads((bench.folder / "heard").read_text())
    assert heard == [*words[:-2], "7", cameras[0]["serial"]]
    assert not (bench.folder / "hit").exists()


def test_replaying_and_inspecting_never_run_the_stored_command(stenope, bench):
    log, session = bench.folder / "runs", bench.folder / "session"
    api.record_take(bench.file(by_command(f"open({str(log)!r}, 'a').write('x')")), session)
    assert "snap.py" in (session / "session.yaml").read_text()
    log.unlink()
    assert stenope("inspect", session).status == 0
    assert stenope("replay", session, "-o", bench.folder / "again").status == 0
    assert not log.exists()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("sys.exit('No camera found')", "ended with status 1. It said: No camera found"),
        ("print('x' * 10**6, 'busy'); sys.exit(3)", "ended with status 3. It said: x+ busy$"),
        ("sys.exit()", "wrote nothing, and not picture.pgm"),
        ("output += '.jpg'", "wrote picture.pgm.jpg, and not picture.pgm"),
        ("open(output, 'w').write('P5 8 6'); sys.exit()", "a file that cannot be read"),
        ("width = 10", "another size"),
    ],
)
def test_a_failure_in_mid_take_is_named_with_what_the_program_said(bench, code, cause):
    rig = bench.file(by_command(after_the_trial(code), cameras=["a"]))
    with api.open_rig(rig) as opened, pytest.raises(DeviceError, match=f"Camera a.*{cause}"):
        opened.grab()


def test_a_program_that_hangs_is_ended_with_its_children(bench):
    hang = (
        "import subprocess; print('focusing', file=sys.stderr, flush=True); "
        "child = subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(99)']); "
        "open('child', 'w').write(str(child.pid)); child.wait()"
    )
    rig = bench.file(by_command(after_the_trial(hang), cameras=["a"], trigger={"timeout_s": 3}))
    with pytest.raises(DeviceError, match=r"did not finish in 3 s.*It said: focusing"):
        api.record_take(rig, bench.folder / "session", frames=2)
    pid = int((bench.folder / "child").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_raw_file_brings_its_mosaic_and_levels(bench):
    pytest.importorskip("rawpy")
    mosaic = np.random.default_rng(0).integers(64, 1024, (32, 48), np.uint16)
    write_dng(bench.folder / "shot.dng", mosaic, "GBRG", 64, 1023)
    with api.open_rig(bench.file(copying("shot.dng", file_type="dng"))) as rig:
        np.testing.assert_array_equal(rig.grab()["a"], mosaic)
        state = rig.cameras["a"]
        with pytest.raises(DeviceError, match="gain_db cannot change"):
            rig.set_gain(6)
    assert (state.bayer, state.black_level, state.white_level) == ("GBRG", 64, 1023)
    assert state.warnings == ()


def test_the_rig_file_says_what_a_plain_file_holds_and_is_held_to_it(bench):
    def opened(pixel_format, exposure_us=1000):
        settings = {"exposure_us": exposure_us, "pixel_format": pixel_format}
        return api.open_rig(bench.file(by_command(cameras=["a"], settings=settings)))

    with opened("BayerGR12") as rig:
        assert (rig.cameras["a"].bayer, rig.cameras["a"].bit_depth) == ("GRBG", 12)
    with pytest.raises(DeviceError, match="gives Mono16, and not Mono8"), opened("Mono8"):
        pass
    with opened("Mono10") as rig:
        rig.set_exposure(5000)
        with pytest.raises(DeviceError, match="count of 5000, which Mono10 cannot hold"):
            rig.grab()


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"command": "gphoto2 --filename {output}"}, "command: expected a list"),
        ({"command": ["snap", {"output": None}]}, r"command\[1\]: put this argument in quotes"),
        ({"command": ["snap"]}, 'give "{output}"'),
        ({"file_type": "mov"}, "'mov' cannot be read"),
        ({"settings": {}}, "exposure_us: this key is missing"),
        ({"settings": {"exposure_us": 1, "gain_db": 800}}, "no ISO value"),
        ({"trigger": {"mode": "wired"}}, "supports software, but not wired"),
    ],
)
def test_a_wrong_rig_file_is_explained(bench, change, fault):
    with pytest.raises(InputError, match=fault):
        bench.rig(by_command(**change))


def test_a_missing_program_is_named(bench):
    with pytest.raises(DeviceError, match="there is no program 'no-such-program --now'"):
        bench.rig(by_command(command=["no-such-program --now", "{output}"])).__enter__()

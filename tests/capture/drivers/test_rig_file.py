import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from stenope.capture.rig_file import read_rig_file
from stenope.model.errors import InputError
from tests.capture.drivers.rigs import CONFIGS

RIG = """\
kind: array
driver: spinnaker
cameras:
  - serial: 01234567
    name: left
  - 20010002
settings:
  exposure_us: 2000   # µs
  gain_db: 18
  pixel_format: BayerRG16
trigger:
  mode: wired
"""
RAIL = RIG.replace("array", "rail") + "rail:\n  driver: manual\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("rig") / "rig.yaml"

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_rig_file(path)

    read.folder = path.parent
    return read


def faults(read, text):
    with pytest.raises(InputError) as refusal:
        read(text)
    return [
        line.partition("rig.yaml")[2] for line in str(refusal.value).splitlines() if "yaml" in line
    ]


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_is_valid_and_survives_being_stored(read, path):
    config = read_rig_file(path)
    assert read(yaml.safe_dump(config.model_dump(mode="json"))) == config


def test_serials_keep_their_leading_zeros(read):
    assert [camera.serial for camera in read(RIG).cameras] == ["01234567", "20010002"]


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + RIG,
        RIG.replace("\n", "\r\n"),
        "---\n" + RIG.rstrip(),
        RIG.replace("2000 ", "2e3 "),
        RIG.replace("2000 ", "'2000' "),
        RIG.replace("18", "018"),
        RIG.replace("spinnaker", "Spinnaker").replace("wired", "WIRED"),
        RIG + "layout:\nframes:\n",
        RIG.replace("  gain_db: 18\n", "  <<: {gain_db: 18}\n"),
    ],
)
def test_ways_of_typing_a_file_give_the_same_rig(read, typed):
    assert read(typed) == read(RIG)


@pytest.mark.parametrize(
    ("typed", "fault"),
    [
        (
            RIG.replace("gain_db", "gain"),
            "line 9, settings.gain: unknown key. Did you mean 'gain_db'",
        ),
        (RIG.replace("cameras", "camera"), "line 3, camera: unknown key. Did you mean 'cameras'?"),
        (RIG + "f_number: 8", "line 13, f_number: unknown key. It belongs under 'settings'"),
        (RIG + "  frames: 8", "line 13, trigger.frames: unknown key. It belongs at the start"),
        (RIG + "kind: tof", "line 13: not valid YAML: 'kind' is given twice"),
        (
            RIG.replace("18", "1,5"),
            "line 9, settings.gain_db: expected a number, not '1,5'. Write d",
        ),
        (
            RIG.replace("2000 ", "2 ms "),
            "line 8, settings.exposure_us: expected a number, not '2 ms'",
        ),
        (RIG.replace("2000 ", "-1 "), "line 8, settings.exposure_us: must be greater than 0"),
        (RIG.replace("18", ".nan"), "line 9, settings.gain_db: expected a number"),
        (RIG.replace("18", "true"), "line 9, settings.gain_db: expected a number, not true"),
        (RIG.replace("  gain_db: 18\n", ""), "line 7, settings.gain_db: this key is missing"),
        (RIG.replace("20010002", "12E3"), "line 6, cameras[1].serial: this reads as a decimal"),
        (
            RIG.replace("20010002", "01234567"),
            "line 6, cameras[1].serial: serial 01234567 is listed",
        ),
        (RIG.replace("20010002", "LEFT"), "line 6, cameras[1].name: another camera is called"),
        (RIG.replace("left", "../left"), "line 5, cameras[0].name: '../left' cannot be a folder"),
        (RIG.replace("left", "aux"), "line 5, cameras[0].name: Windows allows no folder"),
        (RIG.replace("20010002", "a/b"), "line 6, cameras[1]: give this camera a 'name'"),
        (RIG.replace("name:", "link:"), "line 5, cameras[0].link: add 'left'"),
        (RIG.replace("wired", "wire"), "line 12, trigger.mode: expected 'software', 'wired'"),
        (RIG.replace("wired", "free"), "line 12, trigger.mode: free-running cameras"),
        (RIG + "  primary: right", "line 13, trigger.primary: 'right' is not one of the cameras"),
        (RIG + "layout: {rows: 2, columns: 2}", "line 13, layout: 2 rows of 2 make 4 places"),
        (RIG + "layout: 1x2", "line 13, layout: expected keys and values"),
        (RIG.replace("BayerRG16", "YUV422"), "line 10, settings.pixel_format: 'YUV422' cannot"),
        (
            RIG.replace("16\n", "16\n  region: {x: 1, width: 8, height: 8}\n"),
            "line 11, settings.region: an odd x or y shifts the Bayer pattern",
        ),
        (RIG + "calibrations: {noise: n.yaml}", "line 13, calibrations.noise: there is no file"),
        (RIG + "simulation: {seed: 1}", "line 13, simulation: this section needs 'driver: simul"),
        (RIG + "format_version: 2", "line 13, format_version: this release reads formats up to 1"),
        (RIG.replace("array", "rail"), "line 1, kind: 'kind: rail' and a 'rail' section go"),
        (RAIL, "line 13, rail: give either 'stops'"),
        (RAIL + "  stops_mm: [0, 5, 0]", "line 15, rail.stops_mm: 0 mm is listed twice"),
        (RAIL + "  stops_mm: [0, x]", "line 15, rail.stops_mm[1]: expected a number"),
        (
            RAIL + "  stops_mm: [5, 30]\n  limits_mm: [0, 20]",
            "line 15, rail.stops_mm: the stop at 30",
        ),
        (RAIL + "  stops: {first_mm: 0, step_mm: 1, count: 1e9}", "rail.stops.count: must be less"),
        (
            RAIL.replace("manual", "grbl") + "  stops_mm: [0]",
            "line 13, rail.port: this key is miss",
        ),
        ("hello: world", "is not a rig file"),
        (RIG.encode("latin-1"), "not UTF-8"),
        pytest.param(RIG + "#" * 10**6, "is over 1 MB", id="huge"),
    ],
    ids=lambda value: value[:50] if value[:4] == "line" else "",
)
def test_one_mistake_gives_one_message_with_its_line_and_key(read, typed, fault):
    (found,) = faults(read, typed)
    assert fault in found


def test_faults_within_and_between_sections_are_listed_together(read):
    typed = RIG.replace("18", "high").replace("20010002", "left") + "  primary: x\nframe: 2\n"
    assert [fault.split(",")[1] for fault in faults(read, typed)] == [
        " line 6",
        " line 9",
        " line 13",
        " line 14",
    ]


def test_a_camera_keeps_the_rigs_settings_but_for_its_own(read):
    config = read(RIG.replace("name: left", "settings: {gain_db: 0}"))
    own, usual = (config.settings_of(camera) for camera in config.cameras)
    assert (own.gain_db, own.exposure_us, usual.gain_db) == (0, 2000, 18)


def test_paths_start_at_the_rig_files_folder(read):
    (read.folder / "noise.yaml").touch()
    config = read(RIG + "calibrations: {noise: noise.yaml}")
    assert config.calibrations.noise == read.folder / "noise.yaml"


def test_even_stops_do_not_gather_rounding_errors(read):
    config = read(RAIL + "  stops: {first_mm: 0, step_mm: 0.1, count: 4}\n  limits_mm: [0, 0.3]")
    assert config.rail.positions_mm == (0, 0.1, 0.2, 0.3)


@pytest.mark.parametrize(
    "junk", ["", "[]", "[[1]]", "{1: 2}", "~", "0", "x", "-", "&a [*a]", "1e999"]
)
@given(line=st.sampled_from(RAIL.splitlines()))
def test_no_value_gives_anything_but_a_message(read, junk, line):
    assert faults(read, RAIL.replace(line, f"{line.partition(':')[0]}: {junk}"))

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from stenope.formats.emva import find_descriptor
from stenope.formats.images import write_png
from stenope.formats.noise_profiles import read_noise_file, writing_noise_file
from stenope.model.errors import CalibrationMismatchError, InputError
from stenope.model.noise import NoiseModel
from stenope.model.profile import ChannelNoise, FixedPattern, NoiseProfile, Readout
from stenope.simulation.sensor import Sensor
from stenope.workflows.calibrations import choose_calibrations
from tests.calibration.stills import SHAPE, ramp, record, saved

SENSOR = Sensor(layout="mono", counts_per_electron=0.5, read_noise_e=6, hot_pixel_share=0.01)
SHAPES = {"view": (*SHAPE, 1)}


@pytest.fixture
def calibrate(stenope, tmp_path):
    def run(source, *options):
        return stenope("calibrate", "noise", source, "-o", tmp_path / "noise.yaml", *options)

    return run


@pytest.fixture
def with_maps(calibrate, tmp_path):
    still = saved(tmp_path / "still", record(SENSOR, ramp(9000), 10))
    dark = saved(tmp_path / "dark", record(SENSOR, ramp(0), 10, first=100))
    assert calibrate(still, "--dark", dark).status == 0
    return tmp_path / "noise.yaml"


def typed(tmp_path, text):
    (tmp_path / "typed.yaml").write_text(text, encoding="utf-8")
    return tmp_path / "typed.yaml"


def test_the_real_ccd_agrees_with_the_emva1288_package(calibrate, real_data):
    (found,) = calibrate(real_data / "noise" / "emva_ccd12", "--json").json["profiles"]
    assert found["kappa"] == pytest.approx(0.2811, rel=0.02)
    assert found["tau2"] ** 0.5 == pytest.approx(3.075, rel=0.03)
    assert found["black_level"] == pytest.approx(14.7, abs=0.3)
    assert found["gain_db"] is None


@pytest.mark.parametrize("layout", ["mono", "rgb", "RGGB"])
def test_an_eight_bit_emva_series_of_pairs(calibrate, tmp_path, layout):
    sensor = Sensor(8, layout, 0.03, 18, black_level=6, offset_pattern_e=9, response_pattern=0.01)
    sensor, lines = replace(sensor, response=(0.6, 1, 0.4)), ["v 3.0", "n 8 128 96"]
    for step, electrons in enumerate([*np.linspace(100, 12_000, 14), 0]):
        lines.append(f"b 5000,0 {electrons}" if electrons else "d 5000.0")
        for frame in (2 * step, 2 * step + 1):
            image = sensor.expose(ramp(electrons, electrons), frame=frame)
            write_png(tmp_path / "set" / "my images" / f"{frame}.png", image)
            lines.append(f"i my images\\{frame}.png")
    (tmp_path / "set" / "Data.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    profiles = calibrate(tmp_path / "set" / "Data.txt", "--json").json["profiles"]
    assert len(profiles) == (3 if layout == "rgb" else 1)
    for found in profiles:
        assert found["kappa"] == pytest.approx(0.03, rel=0.02)
        assert found["tau2"] == pytest.approx(sensor.noise_model().tau2, rel=0.06)
        assert found["black_level"] == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n 8 1 1\nb 1 1\ni gone.png", "line 3: there is no image"),
        ("b soon 1", "line 1: 'soon 1' is no exposure"),
        ("Dear diary", "line 1: 'Dear diary' has no place"),
        ("# nothing", "lists no images"),
    ],
)
def test_a_bad_descriptor_names_its_line(calibrate, tmp_path, text, cause):
    (tmp_path / "data.txt").write_text(text)
    outcome = calibrate(tmp_path / "data.txt")
    assert outcome.status == 2 and cause in outcome.err


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\n\n# µs\n"])
def test_a_folders_descriptor_is_told_from_its_notes(tmp_path, line_end):
    (tmp_path / "notes.txt").write_text("b 2 is the better lamp\n")
    (tmp_path / "data.txt").write_bytes(line_end.join(["b 1 1", "i 0.png"]).encode("utf-8-sig"))
    assert find_descriptor(tmp_path) == tmp_path / "data.txt"


def test_a_folder_per_camera_gives_each_its_profile(calibrate, tmp_path):
    for name, gain_db in (("left", 0), ("r&ght", 6)):
        saved(tmp_path / "in" / name, record(SENSOR, ramp(3500), 15, gain_db=gain_db))
    profiles = calibrate(tmp_path / "in", "--json").json["profiles"]
    assert [one["camera"] for one in profiles] == ["left", "r&ght"]
    assert [one["black_level"] for one in profiles] == [None, None]
    report = (tmp_path / "noise.html").read_text(encoding="utf-8")
    assert "r&amp;ght" in report and report.count("<svg") == 4

    shapes = dict.fromkeys(["r&ght", "left"], (*SHAPE, 1))
    chosen = choose_calibrations(shapes, noise_path=tmp_path / "noise.yaml").noise
    assert [chosen[name].kappa for name in shapes] == pytest.approx([1, 0.5], rel=0.02)
    with pytest.raises(CalibrationMismatchError, match="third has no profile"):
        choose_calibrations(shapes | {"third": (*SHAPE, 1)}, noise_path=tmp_path / "noise.yaml")


def test_every_failed_camera_is_named_and_the_others_are_written(calibrate, with_maps, tmp_path):
    saved(tmp_path / "in" / "flat", record(SENSOR, ramp(900, 900), 5))
    saved(tmp_path / "in" / "stuck", record(SENSOR, ramp(5000), 1) * 5)
    before = with_maps.read_bytes()
    assert "already exists" in calibrate(tmp_path / "in").err
    outcome = calibrate(tmp_path / "in", "--overwrite")
    assert outcome.status == 2 and "flat: too little range" in outcome.err
    assert "stuck: " in outcome.err and "duplicate" in outcome.err
    assert with_maps.read_bytes() == before
    assert all(one.read().size for one in read_noise_file(with_maps)[0].maps)

    saved(tmp_path / "in" / "good", record(SENSOR, ramp(5000), 5))
    outcome = calibrate(tmp_path / "in", "--overwrite", "--json")
    assert list(outcome.json["failed"]) == ["flat", "stuck"]
    assert "flat has no new profile: too little range" in outcome.err
    assert [one.profile.readout.camera for one in read_noise_file(with_maps)] == ["good"]


def test_a_profile_holds_the_noises_spectrum_and_colour_covariance(calibrate, tmp_path):
    rng = np.random.default_rng(0)
    mixing, clean = np.array([[0.8, 0.6, 0], [0, 1, 0], [0, 0.6, 0.8]]), ramp(3000) + 200
    kernel = np.array([1, 2, 1]) / 6**0.5
    noises = (cv2.sepFilter2D(rng.normal(size=(*SHAPE, 3)), -1, kernel, kernel) for _ in range(12))
    frames = [np.float32(clean + np.sqrt(clean / 2) * (noise @ mixing.T)) for noise in noises]
    assert calibrate(saved(tmp_path / "still", frames)).status == 0
    spectrum = read_noise_file(tmp_path / "noise.yaml")[0].profile.noise_model().spectrum
    assert spectrum.colour_covariance == pytest.approx(mixing @ mixing.T, abs=0.15)
    assert spectrum.fine[0, 1:3, 1:3].mean() > 20 * spectrum.fine[0, 5:, 5:].mean()


def test_white_noise_is_stored_in_one_word(with_maps):
    assert "spectrum: white" in with_maps.read_text(encoding="utf-8")
    assert np.all(read_noise_file(with_maps)[0].profile.spectrum.fine == 1)


def test_the_terminal_says_how_well_tau2_is_known(calibrate, tmp_path):
    still = saved(tmp_path / "still", record(SENSOR, ramp(7000, 3000), 20))
    outcome = calibrate(still, "--black-level", 128)
    assert "±" in outcome.out and "tau2 is unknown" in outcome.err and "dark take" in outcome.err


@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_a_response_that_cannot_be_divided_by_is_never_written(tmp_path, value):
    ones = np.ones((*SHAPE, 1), np.float32)
    pattern = FixedPattern({None: ones}, value * ones, np.zeros(SHAPE, bool))
    profile = NoiseProfile(Readout(), (ChannelNoise("mono", 9, 0.5),))
    with (
        pytest.raises(InputError, match="not finite"),
        writing_noise_file(tmp_path / "n.yaml") as out,
    ):
        out.add(profile, pattern)
    assert not list(tmp_path.iterdir())


def test_overwriting_removes_our_old_maps_and_nothing_else(calibrate, with_maps, tmp_path):
    (tmp_path / "noise.maps" / "mine.tiff").write_text("mine")
    assert calibrate(tmp_path / "still", "--overwrite").status == 0
    assert [path.name for path in (tmp_path / "noise.maps").iterdir()] == ["mine.tiff"]


def test_a_crop_is_corrected_as_the_whole_is(with_maps):
    image = SENSOR.expose(ramp(9000), frame=500)
    chosen = choose_calibrations(SHAPES, noise_path=with_maps, read_view=lambda name: image)
    whole, weights = chosen.corrections["view"](image)
    crop, crop_weights = chosen.corrections["view"](image[20:70, 30:], (30, 20))
    assert np.array_equal(crop[2:-2, 2:], whole[22:68, 32:])
    assert np.array_equal(crop_weights, weights[20:70, 30:])
    assert np.mean(weights[SENSOR.hot_pixels(SHAPE)] == 0) > 0.8
    assert np.all(whole[(image == 4095) & (weights[..., None] > 0)] == 4095)


def test_another_sensors_maps_are_not_applied(with_maps, caplog):
    image = replace(SENSOR, seed=5).expose(ramp(900))
    chosen = choose_calibrations(SHAPES, noise_path=with_maps, read_view=lambda name: image)
    assert chosen.noise and not chosen.corrections
    assert "another sensor's" in caplog.text


def test_pictures_of_another_bit_depth_are_refused(with_maps):
    image = 16 * SENSOR.expose(ramp(900))
    with pytest.raises(CalibrationMismatchError, match="white level is 4095"):
        choose_calibrations(SHAPES, noise_path=with_maps, read_view=lambda name: image)


@pytest.mark.parametrize(
    ("shift", "limits"), [(0, (0, 4095)), (-200, (None, 4095)), (200, (0, None))]
)
def test_a_limit_that_float_pictures_run_past_is_not_theirs(with_maps, shift, limits):
    image = SENSOR.expose(ramp(9000), frame=500).astype(np.float32) + shift
    chosen = choose_calibrations(SHAPES, noise_path=with_maps, read_view=lambda name: image)
    assert (chosen.noise["view"].floor_level, chosen.noise["view"].white_level) == limits


def test_a_long_list_of_faults_is_cut_short(tmp_path):
    path = typed(tmp_path, "profiles: [{camera: v0, tau2: 1, kappa: 1}]")
    with pytest.raises(CalibrationMismatchError, match=r"v30 has no profile\.\n  and 69 more"):
        choose_calibrations({f"v{index}": (*SHAPE, 1) for index in range(100)}, noise_path=path)


def test_a_changed_map_is_refused(with_maps):
    dark, defects = (one.path for one in read_noise_file(with_maps)[0].maps)
    shutil.copy(defects, dark)
    with pytest.raises(InputError, match="dark map, is missing or has been changed"):
        choose_calibrations(SHAPES, noise_path=with_maps)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tau2: 9\nkappa: 3e-1", NoiseModel(9, 0.3)),
        ("tau2: 0\nkappa: '38'\nnote: the thesis's", NoiseModel(0, 38)),
        ("{tau2: 4, kappa: [1, 2, 3], black_level: 8}", NoiseModel((4,) * 3, (1, 2, 3), (8,) * 3)),
        ("profiles:\n- {camera: x, channel: mono, tau2: -96, kappa: 2}", NoiseModel(0, 2, 48)),
        (
            "profiles:\n"
            + "".join(f"- {{channel: {c}, tau2: {ord(c)}, kappa: 1}}\n" for c in "BGR"),
            NoiseModel((82, 71, 66), (1,) * 3, (0,) * 3),
        ),
    ],
)
def test_typed_profiles(tmp_path, text, expected):
    assert choose_calibrations(SHAPES, noise_path=typed(tmp_path, text)).noise["view"] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tau2: 9", "kappa: this key is missing"),
        ("tau2: 9\nkappa: 0,3", "line 2, kappa: write a number"),
        ("tau2: .nan\nkappa: 1", "line 1, tau2: write a number"),
        ("tau2: 9\nkappa: 1\nspectrum: pink", "line 3, spectrum: it must be 'white'"),
        ("{tau2: 9, kappa: 1, spectrum: {colour_axes: 1, octaves: 1, fine: 1}}", "the shape"),
        ("tau2: 9\nkappa: -1", "cannot fall"),
        ("tau2: -9\nkappa: 1\nblack_level: 3", "above 0"),
        ("tau2: 9\nkappa: 1\nBlack-Level: 64", "Write 'black_level'"),
        ("format_version: 2\ntau2: 9\nkappa: 1", "Update Stenope"),
        ("profiles: [{tau2: 1, kappa: 1}, {tau2: 2, kappa: 1}]", "Keep one"),
        ("profiles: [{gain_db: 0, tau2: 1, kappa: 1}, {gain_db: 6, tau2: 2, kappa: 1}]", "several"),
    ],
)
def test_a_bad_profile_names_its_fault(tmp_path, text, cause):
    with pytest.raises((InputError, CalibrationMismatchError), match=cause):
        choose_calibrations(SHAPES, noise_path=typed(tmp_path, text))

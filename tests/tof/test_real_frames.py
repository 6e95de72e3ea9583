import cv2
import numpy as np
import pytest

from benchmarks.tof_scenes import SCENES, StillScene
from stenope.formats.depth_series import DepthInput, open_depth
from stenope.tof.denoise import denoise_depth
from stenope.tof.options import TofOptions
from stenope.tof.truth import average_depth
from tests.tof.planted import rms


def frames_at(path):
    series = open_depth(path, DepthInput())
    return [series.reader.read(stored) for stored in series.frames]


def score(folder, method):
    return StillScene(folder).score(lambda f: denoise_depth(f, TofOptions(method)).frame.depth_m)


@pytest.mark.parametrize(
    ("scene", "least_db"),
    [("boxes", (7.9, 8.1, 1.0)), ("floor", (10.3, 5.3, 1.0)), ("ifm", (8.2, 12.2, 2.0))],
)
def test_the_default_gains_everywhere_in_bright_parts_and_at_edges(real_data, scene, least_db):
    gains = score(real_data / "tof" / scene, "nonlocal")
    assert np.all(np.array([gains.everywhere, gains.bright, gains.edges]) >= least_db), gains


@pytest.mark.parametrize("method", ["kmeans", "kmeans-luminance", "activity"])
def test_the_wavelet_methods_gain_on_every_scene(real_data, method):
    assert min(score(real_data / "tof" / scene, method).everywhere for scene in SCENES) > 3.5


def test_only_the_drifting_floor_is_not_still(real_data):
    for scene in SCENES:
        assert average_depth(frames_at(real_data / "tof" / scene)).motion.faults == ()
    motion = average_depth(frames_at(real_data / "tof/floor_drifting")).motion
    assert motion.faults and motion.drift_px == pytest.approx(0.8, abs=0.15)


def test_kinect_keeps_its_holes_with_no_halo(real_data):
    frame, following = frames_at(real_data / "tof/kinect")
    result_m = denoise_depth(frame).frame.depth_m
    holes = np.isnan(frame.depth_m)
    assert np.array_equal(np.isnan(result_m), holes)
    rim = cv2.dilate(holes.view(np.uint8), np.ones((5, 5))).view(bool) & ~holes
    assert abs(np.mean((result_m - frame.depth_m)[rim])) < 0.0005
    steady = rim & (np.abs(frame.depth_m - following.depth_m) < 0.3)
    before, after = (rms((one - following.depth_m)[steady]) for one in (frame.depth_m, result_m))
    assert after < before


def test_the_swissranger_text_is_z_and_its_rays_give_the_range(real_data):
    (frame,) = frames_at(real_data / "tof/boxes/frm_0001.dat.gz")
    range_m = np.load(real_data / "tof/boxes/range.npy")[0]
    assert rms(frame.depth_m * frame.range_per_depth - range_m) < 0.001

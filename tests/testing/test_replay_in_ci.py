import shutil
from pathlib import Path

import numpy as np
import pytest

from stenope import DenoiseOptions, DenoiseSettings
from stenope.formats.images import read_image, write_tiff
from stenope.model.errors import InputError
from stenope.testing import assert_replay_matches
from tests.capture.rigs import frame_files, rig_file

HERE = Path(__file__).parent


def test_a_stored_recording_still_gives_its_stored_results():
    assert_replay_matches(HERE / "recording", HERE / "expected")


@pytest.fixture(params=["Mono12", "BayerGR12", "tof"])
def stored(request, stenope, tmp_path):
    """A recording, its results, and the file of one of them."""
    tof = request.param == "tof"
    settings = {} if tof else {"pixel_format": request.param, "gain_db": 24}
    rig = rig_file(tmp_path, kind="tof" if tof else "array", settings=settings, frames=2)
    session, expected = tmp_path / "session", tmp_path / "expected"
    stenope("capture", rig, "-o", session)
    assert stenope(*["tof"] * tof, "denoise", session, "-o", expected).status == 0
    return session, expected, max(expected.glob("depth/*/*" if tof else "views/*/*"))


def test_equal_results_match_and_a_changed_one_is_named(stored):
    session, expected, one = stored
    frames = frame_files(session)
    assert assert_replay_matches(session, expected) == 0
    assert frame_files(session) == frames

    write_tiff(one, read_image(one) * np.float32(1.02))
    with pytest.raises(AssertionError, match=f"{one.relative_to(expected).as_posix()} differs by"):
        assert_replay_matches(session, expected)
    assert 0.1 < assert_replay_matches(session, expected, tolerance=50) < 50

    write_tiff(one, read_image(one) * np.nan)
    with pytest.raises(AssertionError, match="differs by inf"):
        assert_replay_matches(session, expected, tolerance=50)


def test_missing_results_other_settings_and_damage_all_fail(tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)store the new ones with.*is not stored"):
        assert_replay_matches(HERE / "recording", tmp_path / "nothing")
    for other in (DenoiseSettings(tau2=10), DenoiseSettings(options=DenoiseOptions(fast=True))):
        with pytest.raises(AssertionError, match="differs by"):
            assert_replay_matches(HERE / "recording", HERE / "expected", settings=other)
    damaged = shutil.copytree(HERE / "recording", tmp_path / "damaged")
    next(damaged.rglob("*.tiff")).write_bytes(b"")
    with pytest.raises(InputError, match=r"000000\.tiff is empty or cut short"):
        assert_replay_matches(damaged, HERE / "expected")

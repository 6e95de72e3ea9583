import numpy as np
import pytest
import tifffile

from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import planted_views
from tests.capture.rigs import CONFIGS, last_take


@pytest.mark.parametrize("kind", ["array", "rail"])
def test_capture_then_denoise_gains_8_db_with_no_further_option(stenope, tmp_path, kind):
    rig, session, out = CONFIGS / f"sim-{kind}.yaml", tmp_path / "session", tmp_path / "out"
    assert stenope("capture", rig, "-o", session).status == 0
    outcome = stenope("denoise", session, "-o", out)
    assert outcome.status == 0, outcome.err
    take, gains_db = last_take(session), []
    for name, planted in planted_views(read_rig_file(rig)).items():
        noisy = take.read_view(take.instants["000000"][name]).image
        result = np.atleast_3d(tifffile.imread(out / "views" / name / "000000.tiff"))
        before, after = (np.mean((image - planted.image) ** 2) for image in (noisy, result))
        gains_db.append(10 * np.log10(before / after))
    assert len(gains_db) == 25
    assert np.mean(gains_db) >= 8

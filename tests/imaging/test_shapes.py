"""No public function lets arrays of different shapes broadcast."""

import numpy as np
import pytest

from stenope import Camera, DepthFrame, StenopeError, psnr, ssim

PICTURE = np.random.default_rng(0).random((16, 16))


def test_a_grey_picture_may_have_a_channel_axis_or_not():
    assert psnr(PICTURE[..., None], PICTURE + 0.1, peak=1) == pytest.approx(20)
    assert ssim(PICTURE, PICTURE[..., None], peak=1) == pytest.approx(1)


@pytest.mark.parametrize("score", [psnr, ssim])
@pytest.mark.parametrize(
    "other", [PICTURE[0], PICTURE[:1], np.dstack([PICTURE] * 3), PICTURE[None]]
)
def test_scores_refuse_other_shapes(score, other):
    for pair in ((PICTURE, other), (other, PICTURE)):
        with pytest.raises(StenopeError, match="shape"):
            score(*pair, peak=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: psnr(PICTURE, PICTURE, peak=0),
        lambda: DepthFrame(PICTURE, rays=np.ones((1, 16, 3))),
        lambda: Camera(np.eye(4)),
        lambda: Camera(np.eye(3), np.eye(3)),
        lambda: Camera(np.eye(3), distortion=np.ones(5), fisheye=True),
    ],
)
def test_values_of_the_wrong_shape_are_refused(make):
    with pytest.raises(StenopeError):
        make()

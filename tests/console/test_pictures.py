import base64
from dataclasses import replace

import cv2
import numpy as np
import pytest

from stenope.capture.devices import CameraState, Frame, RangeEncoding
from stenope.capture.settings import Region
from stenope.console import board
from stenope.console.pictures import enlarged, focus_measure, sheet
from stenope.model.board import Board
from stenope.model.views import BAYER_PATTERNS
from stenope.workflows.status.verdicts import exposure_faults, exposure_figures

MONO = CameraState("1", "", "Mono12", 12, Region(width=64, height=48), black_level=100)


def decoded(uri):
    content = np.frombuffer(base64.b64decode(uri.partition(",")[2]), np.uint8)
    return cv2.imdecode(content, cv2.IMREAD_COLOR)[..., ::-1]


def even(level):
    return Frame({"image": np.full((48, 64), level, np.uint16)})


def test_the_sheet_is_laid_out_as_the_rig_on_one_brightened_scale():
    frames = [even(110), even(120), even(130), None, even(100), even(140)]
    shown = sheet(frames, [MONO] * 6, (2, 3))
    levels = decoded(shown["picture"])[24::48, 32::64, 0]
    assert np.argsort(levels.ravel(), kind="stable").tolist() == [3, 4, 0, 1, 2, 5]
    assert levels.max() == 255
    assert shown["brightening"] == pytest.approx(3995 / 40)
    assert shown["highlights_share"] == pytest.approx(40 / 3995)
    assert sheet([even(100)], [MONO], (1, 1))["highlights_share"] == 0
    assert frames[0].parts["image"].max() == 110


@pytest.mark.parametrize("bayer", BAYER_PATTERNS)
def test_a_red_mosaic_looks_red(bayer):
    cell = np.reshape([1000 if colour == "R" else 100 for colour in bayer], (2, 2))
    frame = Frame({"image": np.tile(cell, (24, 32)).astype(np.uint16)})
    picture = decoded(enlarged(frame, replace(MONO, bayer=bayer))["picture"])
    assert picture[20, 20] == pytest.approx([255, 0, 0], abs=3)


def test_clipping_and_the_histogram_are_of_the_recorded_counts():
    frame = even(1000)
    frame.parts["image"][:12] = 4095
    shown = enlarged(frame, MONO)
    assert shown["clipped_share"] == 0.25
    assert {i: n for i, n in enumerate(shown["histogram"][0]) if n} == {15: 36 * 64, 63: 12 * 64}


def test_focus_follows_the_blur_and_not_the_noise_or_the_light():
    rng = np.random.default_rng(0)
    blocks = np.kron(rng.uniform(0, 100, (32, 32)), np.ones((8, 8)))
    blurred = [cv2.GaussianBlur(blocks, (0, 0), sigma) for sigma in (0.5, 1, 2, 4)]
    clean = [focus_measure(image) for image in blurred]
    noisy = [focus_measure(3 * image + rng.normal(0, 90, image.shape)) for image in blurred]
    assert clean == sorted(clean, reverse=True)
    assert clean[0] > 2 * clean[-1]
    assert noisy == pytest.approx(clean, abs=0.1 * clean[0])
    assert focus_measure(rng.normal(100, 30, (256, 256))) == focus_measure(np.ones((8, 8))) == 0


@pytest.mark.parametrize("shape", [(240, 320), (1081, 1443)])
def test_a_forgotten_cap_is_named_either_way(shape):
    rng = np.random.default_rng(0)
    scene = cv2.resize(rng.uniform(0, 1, (6, 8)), shape[::-1], interpolation=cv2.INTER_NEAREST)
    banding, hot = rng.normal(0, 3, (shape[0], 1)), 3000 * (rng.random(shape) < 1e-4)
    frames = {
        name: Frame({"image": rng.normal(100 + banding + hot + light * scene, 10).astype("u2")})
        for name, light in {"capped": 0, "dim": 15, "lit": 100}.items()
    }
    figures = {name: [exposure_figures(one.parts["image"], 4095)] for name, one in frames.items()}
    [in_darks], [in_scene] = (exposure_faults(one, figures) for one in ("dark", "scene"))
    assert "reach lit." in in_darks
    assert "noise shows in capped." in in_scene
    assert list(exposure_faults("flat", figures)) == []


def test_corners_are_drawn_only_on_the_frame_that_they_were_found_in(monkeypatch, tmp_path):
    monkeypatch.setattr(board, "glance", lambda image, board: np.array([[31.5, 11.5]]))
    watch, searched, later = board.BoardCoverage(tmp_path), even(1), even(2)
    watch.look({"a": searched}, Board.parse("chessboard:9x6:25mm"), recorded=False)
    assert watch.summary("a", searched)["corners"].tolist() == [[0.5, 0.25]]
    assert (watch.summary("a", later)["seen"], watch.summary("a", later)["corners"]) == (True, None)
    assert (watch.is_behind({"a": searched}), watch.is_behind({"a": later})) == (False, True)


def test_depth_is_scaled_in_metres_without_its_sentinels():
    counts = np.tile(np.linspace(4000, 8000, 64).astype(np.uint16), (48, 1))
    counts[:6] = 65535
    state = replace(MONO, range_encoding=RangeEncoding(0.00025, invalid=65535))
    shown = enlarged(Frame({"range": counts}), state)
    assert (shown["depth"].low, shown["depth"].high) == pytest.approx((1, 2), abs=0.02)
    assert shown["invalid_share"] == 0.125

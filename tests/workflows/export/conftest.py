"""A small calibrated take of a rendered scene, with its truth, denoised once."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import stenope as api
from stenope.formats.cameras import write_cameras
from stenope.formats.images import write_png
from stenope.simulation.rigs import render_grid

BLACK, CAST = 200, np.array([0.5, 1, 0.7])


@dataclass
class Scene:
    out: Path
    cameras: dict
    depths: dict


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """Linear 16-bit counts with a green cast. The right camera lacks the second instant."""
    root, rng = tmp_path_factory.mktemp("scene"), np.random.default_rng(0)
    views = dict(
        zip(("left", "mid dle", "right"), render_grid(1, 3, (161, 120), 0.08), strict=True)
    )
    # The world's axes are no camera's, so that a pose used backwards cannot pass.
    moved = np.eye(4)
    moved[:3, :3], moved[:3, 3] = cv2.Rodrigues(np.array([0.3, -0.5, 0.2]))[0], [0.4, -1, 2]
    cameras = {
        name: replace(view.camera, cam_from_world=view.camera.cam_from_world @ moved)
        for name, view in views.items()
    }
    write_cameras(root / "cameras.yaml", cameras)
    for name, view in views.items():
        for instant in [0, 2] if name == "right" else [0, 1, 2]:
            counts = rng.normal(BLACK + 600 * CAST * view.image, 8)
            write_png(root / "in" / name / f"t{instant}.png", counts.round().astype(np.uint16))
    settings = api.DenoiseSettings(tau2=64, black_level=BLACK, cameras=root / "cameras.yaml")
    api.denoise_files(root / "in", root / "out", settings)
    return Scene(root / "out", cameras, {name: view.depth_m for name, view in views.items()})

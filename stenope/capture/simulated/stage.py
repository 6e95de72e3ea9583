"""Where a simulated rig's cameras stand, and what is set up in front of them."""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from stenope.capture.simulated.settings import SimulatedRigConfig
from stenope.formats.images import list_images, read_header, read_image
from stenope.formats.session import view_name
from stenope.model.board import Board
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.simulation import targets
from stenope.simulation.cameras import mounted, pinhole
from stenope.simulation.motion import Motion
from stenope.simulation.render import render
from stenope.simulation.scene import Scene

_SPACING_MM = 20.0
_RAIL_FACES_SCENE_AT_MM = 60.0


@dataclass(frozen=True)
class Shot:
    """All that decides which clean picture a camera sees.

    Attributes:
        purpose: a take's.
        position_mm: of the carriage, if there is one.
        pose: the take's number and the repeat, which together place a board; else zeros.
        instant: the trigger's number in a scene take in which something moves; else 0.
    """

    purpose: str = "scene"
    position_mm: float | None = None
    pose: tuple[int, int] = (0, 0)
    instant: int = 0


class Stage:
    """The world of one simulated rig.

    Attributes:
        purpose, take_number: what the operator has set up, and for which take.
    """

    def __init__(self, config: SimulatedRigConfig) -> None:
        self.config = config
        self.settings = config.simulation
        self.purpose, self.take_number = "scene", 0
        self._motion = Motion(**self.settings.motion.model_dump())
        self._building = threading.Lock()

    def show(self, purpose: str, take_number: int = 0) -> None:
        """Put up what a take of that purpose needs: the lens caps, a flat field or the board."""
        self.purpose, self.take_number = purpose, take_number

    def camera(self, index: int, size_px: tuple[int, int], shot: Shot) -> Camera:
        """Return the true calibration of the rig's nth camera."""
        layout, mounts = self.config.layout, self.settings.mounts
        rows, columns = (layout.rows, layout.columns) if layout else (1, len(self.config.cameras))
        spacing_mm = (layout and layout.spacing_mm) or _SPACING_MM
        row, column = divmod(index, columns)
        centre_mm = spacing_mm * np.array([column - (columns - 1) / 2, row - (rows - 1) / 2, 0])
        if shot.position_mm is not None:
            centre_mm[0] += shot.position_mm - _RAIL_FACES_SCENE_AT_MM
        camera = pinhole(size_px, centre_mm / 1000, distortion=self.settings.distortion or None)
        rng = np.random.default_rng([self.settings.seed, index, 1])
        camera = mounted(camera, rng, mounts.rotation_deg, mounts.shift_mm / 1000)
        return self._motion.camera(camera, shot.instant)

    def scene(self, shot: Shot) -> Scene:
        """Return what stands before the rig."""
        if shot.purpose == "dark":
            return targets.lens_cap()
        if shot.purpose == "flat":
            return targets.flat_field()
        if shot.purpose == "board":
            board, (take_number, repeat) = Board.parse(self.settings.board), shot.pose
            pose = targets.board_pose(repeat, targets.board_distance_m(board), take_number)
            return targets.board_scene(board, pose)
        with self._building:
            return self._motion.scene(shot.instant, self.settings.seed, self.settings.distance_m)

    def picture(self, index: int, size_px: tuple[int, int], shot: Shot) -> np.ndarray:
        """Return the nth camera's (row, column, channel) clean view, from 0 to 1."""
        width, height = size_px
        if shot.purpose in ("dark", "flat"):
            return np.full((height, width, 3), shot.purpose == "flat", np.float32)
        if self.settings.views is None or shot.purpose == "board":
            return render(self.scene(shot), self.camera(index, size_px, shot)).image
        path = self._view_file(index, shot.position_mm)
        image = read_image(path)[:height, :width]
        if image.shape[:2] != (height, width):
            raise InputError(
                f"{path} is smaller than the camera's {width}×{height} pixels. "
                "Leave out the region, and give each camera views of one size."
            )
        with self._building:
            return np.nan_to_num(image.astype(np.float32), posinf=0).clip(0) / self._white

    def view_size_px(self, index: int) -> tuple[int, int] | None:
        """Return the (width, height) of a camera's pictures, if it looks at the user's own."""
        if self.settings.views is None:
            return None
        height, width, _ = read_header(self._view_file(index, None)).shape
        return width, height

    def _view_file(self, index: int, position_mm: float | None) -> Path:
        stops_mm = np.array(self.config.rail.positions_mm if self.config.rail else [0.0])
        stop = 0 if position_mm is None else int(np.abs(stops_mm - position_mm).argmin())
        return self._view_files[index * len(stops_mm) + stop]

    @cached_property
    def _view_files(self) -> list[Path]:
        """One for each camera and stop: by the views' names if they all fit, else in order."""
        folder, rail = self.settings.views, self.config.rail
        assert folder is not None
        stops = range(len(rail.positions_mm)) if rail else [None]
        names = [view_name(entry.label, stop) for entry in self.config.cameras for stop in stops]
        files = list_images(folder) if folder.is_dir() else []
        by_stem = {path.stem: path for path in files}
        if all(name in by_stem for name in names):
            return [by_stem[name] for name in names]
        if len(files) != len(names):
            raise InputError(
                f"{folder} holds {len(files)} pictures, and the rig has {len(names)} views. "
                "Point simulation.views at a folder with one picture for each view."
            )
        return files

    @cached_property
    def _white(self) -> np.float32:
        """The folder's brightest sample, so that any bit depth gets the same light."""
        peaks = (np.nan_to_num(read_image(path), posinf=0).max() for path in self._view_files)
        return np.float32(max(peaks) or 1)

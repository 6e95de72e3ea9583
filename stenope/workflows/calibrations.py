"""Choose each view's noise profile, maps and camera, and refuse those made for something else."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.cameras import camera_files
from stenope.formats.noise_profiles import read_noise_file
from stenope.formats.pose_files import read_poses
from stenope.formats.session import Take
from stenope.model.camera import Camera
from stenope.model.errors import CalibrationMismatchError
from stenope.model.noise import NoiseModel
from stenope.model.poses import RigPoses
from stenope.model.profile import Readout
from stenope.model.wording import itemised, listed
from stenope.workflows.noise_choice import Correction, ViewReadout, choose_noise, readout_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Calibrations:
    """What is known of each view, by name. A view that nothing is known of is absent.

    Attributes:
        files: every file that the choice rests on.
        note: what was chosen, as plain data.
    """

    noise: dict[str, NoiseModel] = field(default_factory=dict)
    corrections: dict[str, Correction] = field(default_factory=dict)
    cameras: dict[str, Camera] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    note: dict[str, Any] = field(default_factory=dict)


def choose_calibrations(
    shapes: Mapping[str, tuple[int, ...]],
    *,
    take: Take | None = None,
    noise_path: Path | None = None,
    cameras_path: Path | None = None,
    all_views: Sequence[str] = (),
    use_noise: bool = True,
    read_view: Callable[[str], np.ndarray] | None = None,
) -> Calibrations:
    """Return what a noise file and a camera file hold for some views.

    Args:
        shapes: each view's (row, column, channel).
        all_views: the rig's, if ``shapes`` may hold only some. A file may number them in order.
        use_noise: False where the user has stated the noise.
        read_view: returns a whole picture of a view. Without a take to say which sensor and
            settings the pictures came from, they are checked against the profile themselves.
    """
    chosen = Calibrations()
    if noise_path and use_noise:
        views = [_view_readout(name, shape, take) for name, shape in shapes.items()]
        choices = choose_noise(
            read_noise_file(noise_path), noise_path, views, None if take else read_view
        )
        for name, choice in choices.items():
            chosen.noise[name] = choice.noise
            if choice.correction:
                chosen.corrections[name] = choice.correction
        maps = {path for one in chosen.corrections.values() for path in one.paths}
        chosen.files.extend([noise_path, *sorted(maps)])
        profiles = {name: choice.summary() for name, choice in choices.items()}
        chosen.note["noise"] = {"file": noise_path, "profiles": profiles}
    if cameras_path:
        poses = read_poses(cameras_path, all_views or list(shapes))
        if len(all_views) > len(shapes) and not shapes.keys() <= poses.cameras.keys():
            poses = read_poses(cameras_path, list(shapes))
        chosen.cameras.update(_choose_cameras(poses, cameras_path, shapes, take))
        chosen.files.extend(camera_files(cameras_path))
        chosen.note["cameras"] = {"file": cameras_path, "metric": poses.metric}
        if not poses.metric:
            logger.info("The scale of %s is arbitrary, so depth is not in metres.", cameras_path)
    return chosen


def _view_readout(name: str, shape: tuple[int, ...], take: Take | None) -> ViewReadout:
    if take is None:
        return ViewReadout(name, shape, Readout(name))
    device = take.views[name].device
    return ViewReadout(name, shape, readout_of(device), device.exposure_us)


def _choose_cameras(
    poses: RigPoses, path: Path, shapes: Mapping[str, tuple[int, ...]], take: Take | None
) -> dict[str, Camera]:
    """Return each view's camera, or raise one error with a line for each view that has none."""
    cameras, faults = {}, []
    for name, shape in shapes.items():
        try:
            cameras[name] = camera_for(poses, name, shape, take)
        except CalibrationMismatchError as error:
            faults.append(str(error))
    if faults:
        heading = f"The cameras in {path} do not fit these views:"
        remedy = (
            "Calibrate poses again, give another file with `cameras`, or choose the other views "
            "with `views`."
        )
        raise CalibrationMismatchError(itemised(heading, faults, remedy))
    return cameras


def camera_for(poses: RigPoses, name: str, shape: tuple[int, ...], take: Take | None) -> Camera:
    """Return one view's camera at the view's size, or raise ``CalibrationMismatchError``."""
    camera = _recorded_camera(poses, name, take) if take else _named_camera(poses, name)
    height, width = shape[:2]
    # In a recording, another size means another region of the sensor.
    if take and camera.size_px and tuple(camera.size_px) != (width, height):
        raise CalibrationMismatchError(
            f"{take.views[name].device.name} is {width}×{height} pixels, "
            f"but was calibrated at {camera.size_px[0]}×{camera.size_px[1]}."
        )
    try:
        return camera.resized((width, height))
    except ValueError as error:
        raise CalibrationMismatchError(f"{name} is {error}.") from None


def _named_camera(poses: RigPoses, name: str) -> Camera:
    if name in poses.cameras:
        return poses.cameras[name]
    known = listed(poses.cameras)
    raise CalibrationMismatchError(f"{name} is missing from the file, which has {known}.")


def _recorded_camera(poses: RigPoses, name: str, take: Take) -> Camera:
    view = take.views[name]
    device = view.device
    # A serial stays with the camera on its mount, whatever a later rig file calls it.
    by_serial = {one.serial: known for known, one in poses.devices.items()}
    known = by_serial.get(device.serial, device.name)
    calibrated = poses.devices.get(known)
    if calibrated and calibrated.serial != device.serial:
        raise CalibrationMismatchError(
            f"{device.name} is serial {device.serial}, but {calibrated.serial} was calibrated."
        )
    if calibrated and calibrated.region != tuple(device.region):
        raise CalibrationMismatchError(
            f"{device.name} recorded the region {device.region}, "
            f"but {calibrated.region} was calibrated."
        )
    if poses.rail and view.rail_position_m is not None and known in poses.rail.cameras_at_zero:
        return poses.rail.camera_at(known, view.rail_position_m)
    return _named_camera(poses, known + name.removeprefix(device.name))

"""The figures of the calibrations that a session uses, and whether they fit some cameras."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stenope.formats.files import file_checksum
from stenope.formats.noise_profiles import StoredProfile, read_noise_file
from stenope.formats.pose_files import read_poses, read_solve
from stenope.formats.session import DamageError, DeviceRecord, Session, Take
from stenope.model.errors import CalibrationMismatchError, InputError
from stenope.model.poses import RigPoses
from stenope.model.profile import NoiseProfile, Readout
from stenope.model.wording import listed, spanned
from stenope.workflows.calibrations import camera_for
from stenope.workflows.noise_choice import ViewReadout, readout_of, views_without_profile


@dataclass(frozen=True)
class NoiseStatus:
    """The profiles for one gain, format and region. Figures span their cameras and colours."""

    gain_db: float | None
    cameras: list[str | None]
    tau2: tuple[float, float]
    kappa: tuple[float, float]
    text: str


@dataclass(frozen=True)
class PoseStatus:
    """A camera file. Only one that Stenope solved states its error."""

    views: int
    metric: bool
    rms_px: float | None
    text: str


@dataclass(frozen=True, eq=False)
class CalibrationsInUse:
    """A session's calibrations, without their maps. It stays the same object while they do.

    Attributes:
        names: such as ``noise-2``, by kind.
        faults: why one cannot be read, by kind.
        rms_px: of the poses, where their file states it.
    """

    names: dict[str, str]
    faults: dict[str, str]
    profiles: Sequence[StoredProfile] | None
    poses: RigPoses | None
    rms_px: float | None

    @staticmethod
    def of(session: Session) -> "CalibrationsInUse":
        """Return those that a session uses now."""
        files = []
        for kind, name in session.contents().calibrations.items():
            path = session.folder / name
            try:
                session.calibration(kind)
                files.append(_File(kind, path, file_checksum(path), None))
            except DamageError as error:
                files.append(_File(kind, path, None, str(error)))
        return _read(tuple(files))

    def noise_status(self) -> list[NoiseStatus]:
        """Return the figures at each setting, the lowest gain first."""
        groups: dict[str, list[NoiseProfile]] = {}
        profiles = [stored.profile for stored in self.profiles or ()]
        for profile in sorted(profiles, key=lambda one: one.readout.gain_db or 0):
            groups.setdefault(profile.readout.describe_settings(), []).append(profile)
        return [_noise_status(settings, group) for settings, group in groups.items()]

    def pose_status(self) -> PoseStatus | None:
        """Return the figures of the cameras, if the session has any."""
        poses, rms_px = self.poses, self.rms_px
        if poses is None:
            return None
        error = "" if rms_px is None else f", to {rms_px:.2f} px RMS"
        scale = "in metres" if poses.metric else "of arbitrary scale"
        text = f"{len(poses.cameras)} views placed{error}. Lengths are {scale}."
        return PoseStatus(len(poses.cameras), poses.metric, rms_px, text)

    def noise_misfit(self, devices: Iterable[DeviceRecord]) -> str | None:
        """Return why the noise calibration would be refused for cameras at their settings."""
        if (profiles := self.profiles) is None:
            return self.faults.get("noise")
        views = [ViewReadout(one.name, (), readout_of(one)) for one in devices]
        if not (lacking := views_without_profile(profiles, views)):
            return None
        gains = {stored.profile.readout.gain_db for stored in profiles}
        # Format and region are worth naming only where the gain is not the cause.
        readouts = (view.readout for view in lacking)
        causes = (one if one.gain_db in gains else Readout(gain_db=one.gain_db) for one in readouts)
        settings = listed(one.describe_settings() for one in causes)
        cameras = f"for {listed([one.name for one in lacking])} " * (len(lacking) < len(views))
        return f"{self.names['noise']} has no profile {cameras}at {settings}."

    def misfits(self, take: Take) -> dict[str, str]:
        """Return why each calibration that does not fit a take would be refused, by kind."""
        found = {
            "noise": self.noise_misfit(take.devices.values()),
            "cameras": self._misplaced(take),
        }
        return {kind: why for kind, why in found.items() if why}

    def _misplaced(self, take: Take) -> str | None:
        if self.poses is None:
            return self.faults.get("cameras")
        faults = {}
        for name, view in take.views.items():
            _, _, width, height = view.device.region
            try:
                camera_for(self.poses, name, (height, width), take)
            except CalibrationMismatchError as error:
                faults[view.device.name] = str(error)
        if not faults:
            return None
        return (
            f"{self.names['cameras']} does not fit {listed(faults)}: {next(iter(faults.values()))}"
        )


class _File(NamedTuple):
    kind: str
    path: Path
    checksum: str | None
    damage: str | None


@lru_cache(maxsize=4)
def _read(files: tuple[_File, ...]) -> CalibrationsInUse:
    """A camera file holds every corner of its boards, and is too slow to parse for each look."""
    faults = {file.kind: file.damage for file in files if file.damage}
    profiles = poses = rms_px = None
    for kind, path, _, damage in files:
        try:
            if kind == "noise" and not damage:
                profiles = read_noise_file(path)
            elif kind == "cameras" and not damage:
                poses, rms_px = read_poses(path), _solved_rms_px(path)
        except InputError as error:
            faults[kind] = str(error)
    names = {file.kind: file.path.parent.name for file in files}
    return CalibrationsInUse(names, faults, profiles, poses, rms_px)


def _solved_rms_px(path: Path) -> float | None:
    rms_px = read_solve(path).get("rms_px")
    return rms_px if isinstance(rms_px, float) else None


def _noise_status(settings: str, profiles: Sequence[NoiseProfile]) -> NoiseStatus:
    models = [profile.noise_model() for profile in profiles]
    tau2 = np.hstack([model.tau2 for model in models]).tolist()
    kappa = np.hstack([model.kappa for model in models]).tolist()
    count = f"{len(profiles)} camera{'s' * (len(profiles) > 1)}"
    return NoiseStatus(
        profiles[0].readout.gain_db,
        [profile.readout.camera for profile in profiles],
        (min(tau2), max(tau2)),
        (min(kappa), max(kappa)),
        f"{settings}: τ² {_span(tau2)} and κ {_span(kappa)}, for {count}.",
    )


def _span(values: Sequence[float]) -> str:
    return spanned((float(f"{value:.3g}") for value in values), ".9g")

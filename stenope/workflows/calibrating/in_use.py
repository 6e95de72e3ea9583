"""Whether a new calibration may take the place of the one that its session uses."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stenope.calibration.noise.fit_warnings import looseness
from stenope.formats.noise_profiles import StoredProfile, read_noise_file, writing_noise_file
from stenope.formats.pose_files import read_poses, read_solve
from stenope.formats.session import Session
from stenope.model.errors import InputError
from stenope.model.poses import RigPoses
from stenope.model.profile import NoiseProfile
from stenope.model.wording import listed
from stenope.workflows.calibrating.results import adopt
from stenope.workflows.noise_choice import same_settings

# The newer of two usable calibrations wins, since a camera may have moved or aged in between. One
# is worse only if it is loose in itself, and this many times as loose as the other.
_CLEARLY_LOOSER = 2.0
_LOOSE_FOCAL_UNCERTAINTY = 0.02


@dataclass(frozen=True)
class Kept:
    """A session's calibration that stays in use, with the reason for the user.

    Attributes:
        profiles: for noise, those that are better than the new ones.
    """

    file: Path
    sentence: str
    profiles: Sequence[StoredProfile] = ()


def better_poses_in_use(
    session: Session | None, new: RigPoses, focal_uncertainty: float, unplaced: Sequence[str]
) -> Kept | None:
    """Return the session's cameras if they are of the same devices, and better than the new ones.

    Args:
        focal_uncertainty: half of the loosest new focal length's 95% interval, as a share.
        unplaced: the views that the new calibration could not place.
    """
    if not (path := session and session.intact_calibration("cameras")):
        return None
    try:
        old = read_poses(path)
    except InputError:
        return None
    if old.devices and not set(new.devices.values()) <= set(old.devices.values()):
        return None
    old_uncertainty, reasons = _focal_uncertainty(path), []
    if focal_uncertainty > max(_LOOSE_FOCAL_UNCERTAINTY, _CLEARLY_LOOSER * old_uncertainty):
        known = math.isfinite(focal_uncertainty)
        how = f"known only to ±{focal_uncertainty:.1%}" if known else "undetermined"
        reasons.append(f"its focal lengths are {how}")
    if old.metric and not new.metric:
        reasons.append("its lengths are not in metres")
    if lost := [view for view in unplaced if view in old.cameras]:
        reasons.append(f"it lacks {listed(lost)}")
    return Kept(path, _stays(path, ", and ".join(reasons))) if reasons else None


def _focal_uncertainty(path: Path) -> float:
    if not (solve := read_solve(path)):
        return 0.0
    if isinstance(uncertainty := solve.get("focal_uncertainty"), float | int):
        return uncertainty if uncertainty < 1 else math.inf
    # Format version 1 need not state it.
    sound = solve.get("method") == "board" or solve.get("lenses_given")
    return _LOOSE_FOCAL_UNCERTAINTY / _CLEARLY_LOOSER if sound else math.inf


def earlier_profiles(session: Session | None) -> list[StoredProfile]:
    """Return the noise profiles that a session uses for its own cameras."""
    path = session and session.intact_calibration("noise")
    return [one for one in read_noise_file(path) if one.profile.readout.serial] if path else []


def same_readout(one: NoiseProfile, other: NoiseProfile) -> bool:
    """Return whether two profiles are for one camera at the same settings."""
    return one.readout.serial == other.readout.serial and same_settings(one.readout, other.readout)


def better_noise_in_use(
    session: Session | None, earlier: Sequence[StoredProfile], new: Sequence[NoiseProfile]
) -> Kept | None:
    """Return those of a session's ``earlier_profiles`` that are better than the new ones."""

    def loosest(profile: NoiseProfile) -> float:
        return max(max(looseness(channel)) for channel in profile.channels)

    better = [
        old
        for old in earlier
        for profile in new
        if same_readout(old.profile, profile)
        and loosest(profile) > max(1, _CLEARLY_LOOSER * loosest(old.profile))
    ]
    if not (better and session and (path := session.calibration("noise"))):
        return None
    readouts = (one.profile.readout for one in better)
    which = listed([f"{one.camera} at {one.describe_settings()}" for one in readouts])
    return Kept(path, _stays(path, f"it leaves the noise of {which} unsettled"), better)


def adopt_noise(
    session: Session | None, path: Path, better: Sequence[StoredProfile]
) -> Path | None:
    """Put a new noise file to use, with some earlier profiles in place of its own for them."""
    if not better:
        return adopt(session, "noise", path)
    new = [
        one
        for one in read_noise_file(path)
        if not any(same_readout(one.profile, old.profile) for old in better)
    ]
    earlier = [one.profile for one in earlier_profiles(session)]
    if all(one.profile in earlier for one in new):
        return None
    with tempfile.TemporaryDirectory(prefix="stenope-noise-") as folder:
        with writing_noise_file(merged := Path(folder) / path.name) as writer:
            for stored in (*new, *better):
                writer.carry_over(stored)
        return adopt(session, "noise", merged)


def _stays(path: Path, reason: str) -> str:
    return (
        f"The new calibration is worse than the session's {path.parent.name}: {reason}. "
        "It was written, but the better one stays in use."
    )

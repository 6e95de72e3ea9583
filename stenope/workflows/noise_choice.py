"""Match views with noise profiles by serial, gain, pixel format and region."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stenope.calibration.noise.correction import remove_pattern, shows_pattern
from stenope.formats.images import read_image
from stenope.formats.noise_profiles import MapFile, StoredProfile
from stenope.formats.session.records import DeviceRecord
from stenope.model.errors import CalibrationMismatchError
from stenope.model.names import composed
from stenope.model.noise import NoiseModel
from stenope.model.profile import Readout
from stenope.model.wording import itemised, listed

GAIN_TOLERANCE_DB = 0.1

_EXPOSURE_TOLERANCE = 0.1

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ViewReadout:
    """A view, and what is known of how it was taken."""

    name: str
    shape: tuple[int, ...]
    readout: Readout
    exposure_us: float | None = None


@dataclass(frozen=True)
class Correction:
    """Takes the fixed pattern out of any crop of a view.

    It holds absolute paths, so that it pickles small and serves a worker in any folder.

    Attributes:
        darks: dark maps, each with its share in the one for the view's exposure.
    """

    noise: NoiseModel
    darks: tuple[tuple[Path, float], ...]
    response: Path | None
    defects: Path | None

    @property
    def paths(self) -> list[Path]:
        """The maps' files."""
        return [*(path for path, _ in self.darks), *filter(None, [self.response, self.defects])]

    def __call__(
        self, image: np.ndarray, origin_px: tuple[int, int] = (0, 0)
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the float32 crop whose first pixel is at (x, y), and weights if it has defects."""
        (x, y), (height, width) = origin_px, image.shape[:2]
        window = slice(y, y + height), slice(x, x + width)
        darks = [np.float32(share) * read_image(path, window) for path, share in self.darks]
        response = read_image(self.response, window) if self.response else None
        defects = read_image(self.defects, window)[..., 0] > 0 if self.defects else None
        dark = np.sum(darks, axis=0) if darks else None
        corrected = remove_pattern(np.atleast_3d(image), self.noise, dark, response, defects)
        if defects is None or not defects.any():
            return corrected, None
        return corrected, (~defects).astype(np.float32)


@dataclass(frozen=True)
class NoiseChoice:
    """The profile that a view gets."""

    readout: Readout
    noise: NoiseModel
    correction: Correction | None

    def summary(self) -> dict[str, Any]:
        """Plain data for a run's record."""
        paths = self.correction.paths if self.correction else []
        return asdict(self.readout) | {"maps": [path.name for path in paths]}


def readout_of(device: DeviceRecord) -> Readout:
    """Return the settings of a recorded device that decide its noise."""
    return Readout(device.name, device.serial, device.gain_db, device.pixel_format, device.region)


def same_settings(one: Readout, other: Readout) -> bool:
    """Return whether two readouts agree in all that both know."""
    gains_differ = abs((one.gain_db or 0) - (other.gain_db or 0)) > GAIN_TOLERANCE_DB
    if gains_differ and None not in (one.gain_db, other.gain_db):
        return False
    pairs = ((one.pixel_format, other.pixel_format), (one.region, other.region))
    return all(first == second or None in (first, second) for first, second in pairs)


def choose_noise(
    profiles: Sequence[StoredProfile],
    path: Path,
    views: Sequence[ViewReadout],
    read_view: Callable[[str], np.ndarray] | None,
) -> dict[str, NoiseChoice]:
    """Return each view's choice, or raise one error that names every camera without one."""
    for_all = _is_for_all(profiles, views)
    chooser = _Chooser(read_view, len({view.readout.serial for view in views}) > 1)
    choices, faults = {}, []
    for view in views:
        try:
            stored = _pick(profiles, view.readout, for_all)
            identified = bool(_own_profiles([stored], view.readout))
            choices[view.name] = chooser.choose(stored, view, identified)
        except CalibrationMismatchError as error:
            faults.append(str(error))
    if faults:
        heading = f"The noise profiles in {path} do not fit these views:"
        remedy = (
            "Calibrate noise with these cameras and settings, give the right file with `noise`, "
            "or state the noise with `tau2` and `kappa`."
        )
        raise CalibrationMismatchError(itemised(heading, faults, remedy))
    for warning, cameras in chooser.warnings.items():
        logger.warning("%s: %s", listed(cameras), warning)
    return choices


def views_without_profile(
    profiles: Sequence[StoredProfile], views: Sequence[ViewReadout]
) -> list[ViewReadout]:
    """Return the views for which ``choose_noise`` would find no one profile. No map is read."""
    for_all, lacking = _is_for_all(profiles, views), []
    for view in views:
        try:
            _pick(profiles, view.readout, for_all)
        except CalibrationMismatchError:
            lacking.append(view)
    return lacking


def _is_for_all(profiles: Sequence[StoredProfile], views: Sequence[ViewReadout]) -> bool:
    """A file that was made for one camera and names none of these is meant for them all."""
    identities = {(one.profile.readout.camera, one.profile.readout.serial) for one in profiles}
    return len(identities) == 1 and not any(_own_profiles(profiles, v.readout) for v in views)


def _own_profiles(profiles: Sequence[StoredProfile], readout: Readout) -> list[StoredProfile]:
    def is_own(made_for: Readout) -> bool:
        if made_for.serial and readout.serial:
            return made_for.serial == readout.serial
        return not _names(made_for).isdisjoint(_names(readout))

    return [one for one in profiles if is_own(one.profile.readout)]


def _names(readout: Readout) -> set[str]:
    return {composed(name) for name in (readout.camera, readout.serial) if name}


def _general_profiles(
    profiles: Sequence[StoredProfile], readout: Readout, for_all: bool
) -> list[StoredProfile]:
    def serves(made_for: Readout) -> bool:
        if made_for.serial and readout.serial:
            return False
        return for_all or not (made_for.camera or made_for.serial)

    return [one for one in profiles if serves(one.profile.readout)]


def _pick(profiles: Sequence[StoredProfile], readout: Readout, for_all: bool) -> StoredProfile:
    candidates = _own_profiles(profiles, readout) or _general_profiles(profiles, readout, for_all)
    who = f"{readout.camera} (serial {readout.serial})" if readout.serial else readout.camera
    if not candidates:
        raise CalibrationMismatchError(f"{who} has no profile.")
    fitting = [one for one in candidates if same_settings(one.profile.readout, readout)]
    if len(fitting) == 1:
        return fitting[0]
    held = "; ".join(one.profile.readout.describe_settings() for one in fitting or candidates)
    if fitting:
        raise CalibrationMismatchError(
            f"{who} has several profiles ({held}), and the pictures do not say which holds."
        )
    raise CalibrationMismatchError(
        f"{who} recorded at {readout.describe_settings()}, but was calibrated at {held}."
    )


class _Chooser:
    """Fits a profile's maps to a view, verifying each once, and gathers what is worth a warning."""

    def __init__(self, read_view: Callable[[str], np.ndarray] | None, many_sensors: bool) -> None:
        self._read_view = read_view
        self._many_sensors = many_sensors
        self._shapes: dict[MapFile, tuple[int, ...]] = {}
        self._sound: dict[MapFile, bool] = {}
        self.warnings: dict[str, list[str]] = {}

    def choose(self, stored: StoredProfile, view: ViewReadout, identified: bool) -> NoiseChoice:
        made_for, noise = stored.profile.readout, stored.profile.noise_model()
        stored = self._with_sound_maps(stored, view)
        if made_for.gain_db is None and view.readout.gain_db is not None and made_for.camera:
            self._warn(view, "the profile states no gain. See that it was made at this take's.")
        if made_for.gain_db is not None and view.readout.gain_db is None:
            settings = made_for.describe_settings()
            self._warn(view, f"the profile holds for {settings}. The pictures state no settings.")
        needs_look = stored.maps or (noise.floor_level, noise.white_level) != (None, None)
        image = self._read_view(view.name) if self._read_view and needs_look else None
        if image is not None:
            _check_counts(image, noise, view.name)
            noise = _without_passed_limits(noise, image)
        if not stored.maps or not self._maps_fit(stored.maps, view, image, identified):
            return NoiseChoice(made_for, noise, None)
        paths = {one.kind: one.path.absolute() for one in stored.maps}
        darks = self._darks([one for one in stored.maps if one.kind == "dark"], view)
        darks = tuple((path.absolute(), share) for path, share in darks)
        correction = Correction(noise, darks, paths.get("response"), paths.get("defects"))
        return NoiseChoice(made_for, noise, correction)

    def _with_sound_maps(self, stored: StoredProfile, view: ViewReadout) -> StoredProfile:
        self._sound |= {one: one.is_sound() for one in stored.maps if one not in self._sound}
        unsound = sorted({one.kind for one in stored.maps if not self._sound[one]})
        if not unsound:
            return stored
        self._warn(
            view,
            f"the profile's {listed(unsound)} map is not finite, and is not applied. "
            "Calibrate noise again.",
        )
        sound = tuple(one for one in stored.maps if self._sound[one])
        return replace(stored, maps=() if "dark" in unsound else sound)

    def _maps_fit(
        self, maps: Sequence[MapFile], view: ViewReadout, image: np.ndarray | None, identified: bool
    ) -> bool:
        for one in maps:
            if one not in self._shapes:
                self._shapes[one] = one.read().shape
        dark = maps[0]
        if self._shapes[dark] != tuple(view.shape):
            cause = "are of another size"
        elif not identified and (
            self._many_sensors or (image is not None and not shows_pattern(image, dark.read()))
        ):
            cause = "are another sensor's"
        else:
            return True
        self._warn(view, f"the profile's fixed-pattern maps {cause}, and are not applied.")
        return False

    def _darks(self, maps: list[MapFile], view: ViewReadout) -> tuple[tuple[Path, float], ...]:
        """Dark signal is an offset plus a current, so two exposures' maps give any other's."""
        timed = sorted((one.exposure_us, one.path) for one in maps if one.exposure_us is not None)
        if view.exposure_us is None or not timed:
            return tuple((one.path, 1.0) for one in maps[:1])
        (short_us, short), (long_us, long) = timed[0], timed[-1]
        if long_us > short_us and view.exposure_us <= 2 * long_us - short_us:
            share = max((view.exposure_us - short_us) / (long_us - short_us), -1.0)
            return (short, 1 - share), (long, share)
        if math.isclose(view.exposure_us, long_us, rel_tol=_EXPOSURE_TOLERANCE):
            return ((long, 1.0),)
        # A longer exposure holds all of the map's offsets and at least its current.
        usable = view.exposure_us > long_us / 2
        self._warn(
            view,
            f"the dark map is for {long_us:g} µs, not {view.exposure_us:g} µs, and is "
            f"{'applied as it is' if usable else 'not applied'}. Record darks at this exposure.",
        )
        return ((long, 1.0),) if usable else ()

    def _warn(self, view: ViewReadout, warning: str) -> None:
        self.warnings.setdefault(warning, []).append(view.readout.camera or view.name)


def _check_counts(image: np.ndarray, noise: NoiseModel, name: str) -> None:
    if noise.white_level is None or image.dtype.kind == "f":
        return
    if image.max() > 1.1 * noise.white_level or np.iinfo(image.dtype).max < noise.white_level:
        raise CalibrationMismatchError(
            f"{name} holds {image.dtype} counts up to {image.max()}, but the profile is for a "
            f"pixel format whose white level is {noise.white_level:g}."
        )


def _without_passed_limits(noise: NoiseModel, image: np.ndarray) -> NoiseModel:
    """Floating-point pictures may run past the limits, and were then not cut off at them."""
    if image.dtype.kind != "f":
        return noise
    if noise.floor_level is not None and np.any(image < noise.floor_level):
        noise = replace(noise, floor_level=None)
    if noise.white_level is not None and np.any(image > noise.white_level):
        noise = replace(noise, white_level=None)
    return noise

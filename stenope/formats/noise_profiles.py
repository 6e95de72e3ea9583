"""``noise.yaml``: each camera's noise by readout, with checksummed maps in a folder beside it."""

import difflib
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from stenope.formats.images import read_image, write_tiff
from stenope.formats.noise_spectra import parse_spectrum, plain_spectrum
from stenope.formats.yaml_files import VERSION_KEY, Keys, YamlFile, read_yaml, write_yaml
from stenope.model.errors import InputError
from stenope.model.profile import (
    COLOUR_CHANNELS,
    MONO_CHANNEL,
    ChannelNoise,
    FixedPattern,
    NoiseProfile,
    Readout,
)

FORMAT_VERSION = 1
MAPS_SUFFIX = ".maps"

_COMMENT = "variance = tau2 + kappa * (value - black_level), in the frames' own counts"
_LINE_KEYS = ("tau2", "kappa", "black_level")
_PROFILE_KEYS = (
    *("camera", "serial", "gain_db", "pixel_format", "region", "floor_level", "white_level"),
    *("channel", "channels", "spectrum", "maps", VERSION_KEY, *_LINE_KEYS),
)


@dataclass(frozen=True)
class MapFile:
    """One stored map. ``kind`` is dark, response or defects; only a dark map has an exposure."""

    kind: str
    path: Path
    checksum: str
    exposure_us: float | None = None

    def is_sound(self) -> bool:
        """Whether the map can be applied. Release 0.1.0 made one of NaN from unlit flats."""
        return _is_sound(self.kind, self.read())

    def read(self) -> np.ndarray:
        """Return the (row, column, channel) map, if it is the one that was written."""
        if self.path.is_file() and _checksum(values := read_image(self.path)) == self.checksum:
            return values
        raise InputError(
            f"{self.path}, a noise profile's {self.kind} map, is missing or has been changed. "
            "Copy the maps' folder along with the profile, or calibrate noise again."
        )


@dataclass(frozen=True)
class StoredProfile:
    """A profile and its maps' files."""

    profile: NoiseProfile
    maps: tuple[MapFile, ...] = ()


class NoiseFileWriter:
    """Stores maps as each camera is done, so that only one camera's are ever in memory."""

    def __init__(self, path: Path) -> None:
        self._folder = maps_folder(path)
        self.stored: list[StoredProfile] = []
        self.created: list[Path] = []

    def add(self, profile: NoiseProfile, pattern: FixedPattern | None) -> None:
        """Add a new profile."""
        maps = []
        if pattern:
            maps += [self._store("dark", counts, us) for us, counts in pattern.darks.items()]
            maps += [] if pattern.response is None else [self._store("response", pattern.response)]
            maps.append(self._store("defects", pattern.defects.astype(np.uint8)))
        self.stored.append(StoredProfile(profile, tuple(maps)))

    def carry_over(self, stored: StoredProfile) -> None:
        """Add a profile of another file."""
        sound = (one for one in stored.maps if one.is_sound())
        maps = (self._store(one.kind, one.read(), one.exposure_us) for one in sound)
        self.stored.append(StoredProfile(stored.profile, tuple(maps)))

    def _store(self, kind: str, values: np.ndarray, exposure_us: float | None = None) -> MapFile:
        if not _is_sound(kind, values):
            raise InputError(
                f"the {kind} map holds values that are not finite. Check the dark and flat frames."
            )
        # Named by content, a map never replaces one that the earlier file still needs.
        checksum = _checksum(values)
        path = self._folder / f"{kind}-{checksum}.tiff"
        if not path.exists():
            self.created.append(path)
        write_tiff(path, values)
        return MapFile(kind, path, checksum, exposure_us)


def maps_folder(path: Path) -> Path:
    """Return the folder that holds a noise file's maps."""
    return path.with_suffix(MAPS_SUFFIX)


@contextmanager
def writing_noise_file(path: Path) -> Iterator[NoiseFileWriter]:
    """Write the file when the block succeeds. If it fails, an earlier file stays as it was."""
    earlier: list[StoredProfile] = []
    with suppress(InputError):
        earlier = read_noise_file(path)
    writer = NoiseFileWriter(path)
    unused = writer.created
    try:
        yield writer
        profiles = [_plain_profile(stored, path.parent) for stored in writer.stored]
        write_yaml(path, {VERSION_KEY: FORMAT_VERSION, "profiles": profiles}, _COMMENT)
        unused = list(_map_paths(earlier) - _map_paths(writer.stored))
    finally:
        for one in unused:
            if one.parent == maps_folder(path):
                one.unlink(missing_ok=True)
        with suppress(OSError):
            maps_folder(path).rmdir()


def read_noise_file(path: Path) -> list[StoredProfile]:
    """Read our own file, or a typed one that holds no more than ``tau2`` and ``kappa``."""
    document = read_yaml(path)
    document.check_version(FORMAT_VERSION)
    if "profiles" not in document.data:
        return [_read_profile(_Entry(document, [], document.data))]
    entries = _Entry(document, [], document.data).entries("profiles")
    if not entries:
        raise document.fault(["profiles"], "there are none. Calibrate noise again.")
    return _with_colours_joined([_read_profile(entry) for entry in entries], document)


def _is_sound(kind: str, values: np.ndarray) -> bool:
    # Pictures are divided by a response.
    return bool(np.isfinite(values).all() and (kind != "response" or values.min() > 0))


def _checksum(values: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(values).tobytes())


def _map_paths(profiles: Sequence[StoredProfile]) -> set[Path]:
    return {one.path for stored in profiles for one in stored.maps}


def _plain_profile(stored: StoredProfile, folder: Path) -> dict[str, Any]:
    profile = stored.profile
    maps = [
        {"kind": one.kind, "file": one.path.relative_to(folder).as_posix(), "xxh3": one.checksum}
        | ({"exposure_us": one.exposure_us} if one.kind == "dark" else {})
        for one in stored.maps
    ]
    limits = {"floor_level": profile.floor_level, "white_level": profile.white_level}
    spectrum = {"spectrum": plain_spectrum(profile.spectrum)} if profile.spectrum else {}
    noise = {"channels": profile.channels, **spectrum, "maps": maps}
    return asdict(profile.readout) | limits | noise


@dataclass(frozen=True)
class _Entry:
    """A mapping in the file. It is checked here: pydantic would slow the start of ``denoise``."""

    document: YamlFile
    keys: Keys
    data: dict[Any, Any]

    def fault(self, key: str, message: str) -> InputError:
        return self.document.fault([*self.keys, key], message)

    def entries(self, key: str) -> list["_Entry"]:
        items = self.data.get(key) or []
        if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            raise self.fault(key, "this must be a list, each item starting with '- '.")
        return [_Entry(self.document, [*self.keys, key, i], item) for i, item in enumerate(items)]

    def text(self, key: str) -> str | None:
        return None if self.data.get(key) is None else str(self.data[key])

    def numbers(self, key: str, *counts: int) -> tuple[float, ...] | None:
        if (given := self.data.get(key)) is None:
            return None
        items = given if isinstance(given, list) else [given]
        with suppress(ValueError):
            values = tuple(float(str(item)) for item in items)
            if len(values) in counts and all(map(math.isfinite, values)):
                return values
        wanted = " or ".join("a number" if n == 1 else f"a list of {n} numbers" for n in counts)
        raise self.fault(key, f"write {wanted}, with a decimal point if any, not {given!r}.")

    def number(self, key: str) -> float | None:
        values = self.numbers(key, 1)
        return None if values is None else values[0]

    def interval(self, key: str) -> tuple[float, float] | None:
        values = self.numbers(key, 2)
        return None if values is None else (values[0], values[1])


def _read_profile(entry: _Entry) -> StoredProfile:
    for key in map(str, entry.data):
        # Unknown keys may be notes or a later release's, but a misspelt one would go unused.
        close = difflib.get_close_matches(re.sub(r"\W", "_", key.lower()), _PROFILE_KEYS, 1, 0.8)
        if close and key not in _PROFILE_KEYS:
            raise entry.fault(key, f"there is no such key. Write '{close[0]}'.")
    region = entry.numbers("region", 4)
    readout = Readout(
        entry.text("camera"),
        entry.text("serial"),
        entry.number("gain_db"),
        entry.text("pixel_format"),
        None if region is None else tuple(map(int, region)),
    )
    channels = [line for one in entry.entries("channels") or [entry] for line in _read_lines(one)]
    levels = entry.number("floor_level"), entry.number("white_level")
    try:
        spectrum = parse_spectrum(entry.data.get("spectrum"), len(channels))
    except ValueError as error:
        raise entry.fault("spectrum", f"{error}. Delete it, or calibrate noise again.") from error
    profile = NoiseProfile(readout, tuple(channels), *levels, spectrum)
    return StoredProfile(profile, tuple(map(_read_map, entry.entries("maps"))))


def _read_lines(entry: _Entry) -> list[ChannelNoise]:
    """One channel's line, or three where the values are lists for red, green and blue."""
    tau2, kappa, black = (entry.numbers(key, 1, 3) for key in _LINE_KEYS)
    if tau2 is None or kappa is None:
        missing = "tau2" if tau2 is None else "kappa"
        raise entry.fault(missing, "this key is missing. A profile needs both tau2 and kappa.")
    count = max(len(tau2), len(kappa), len(black or ()))
    names = COLOUR_CHANNELS if count == 3 else (entry.text("channel") or MONO_CHANNEL,)
    lines = [
        ChannelNoise(
            name,
            tau2[i % len(tau2)],
            kappa[i % len(kappa)],
            black[i % len(black)] if black else None,
            entry.interval("tau2_interval"),
            entry.interval("kappa_interval"),
            entry.interval("linear_range"),
            entry.number("bend"),
        )
        for i, name in enumerate(names)
    ]
    for line in lines:
        if line.kappa < 0:
            raise entry.fault("kappa", "noise cannot fall as the signal grows. Give 0 or more.")
        if line.dark_point()[1] < 0 or not (line.tau2 or line.kappa):
            raise entry.fault("tau2", "a variance must be above 0. Mend the value.")
    return lines


def _read_map(entry: _Entry) -> MapFile:
    kind, name, checksum = (entry.text(key) for key in ("kind", "file", "xxh3"))
    if kind not in ("dark", "response", "defects") or not name or not checksum:
        raise entry.fault("kind", "a map needs its kind, file and xxh3. Calibrate noise again.")
    return MapFile(kind, entry.document.path.parent / name, checksum, entry.number("exposure_us"))


def _with_colours_joined(entries: list[StoredProfile], document: YamlFile) -> list[StoredProfile]:
    """Make one profile of the entries that list a readout's colours apart, as ``--json`` does."""
    by_readout: dict[Readout, list[StoredProfile]] = {}
    for entry in entries:
        by_readout.setdefault(entry.profile.readout, []).append(entry)
    joined = []
    for readout, (first, *others) in by_readout.items():
        lines = [line for one in (first, *others) for line in one.profile.channels]
        if len(lines) > 1 and sorted(line.channel for line in lines) != sorted(COLOUR_CHANNELS):
            raise document.fault(
                ["profiles"],
                f"{readout.camera or 'the camera'} at {readout.describe_settings()} has "
                f"{len(lines)} lines. Keep one, or one each for the channels R, G and B.",
            )
        lines.sort(key=lambda line: "RGB".find(line.channel))
        spectrum = None if others else first.profile.spectrum
        profile = replace(first.profile, channels=tuple(lines), spectrum=spectrum)
        joined.append(StoredProfile(profile, first.maps))
    return joined

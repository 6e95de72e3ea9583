"""Gather each camera's still, dark and flat series from a session, folders or an EMVA set."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from stenope.calibration.noise.series import Series
from stenope.formats import emva
from stenope.formats.footage import Frame, open_footage
from stenope.formats.images import (
    IMAGE_SUFFIXES,
    JPEG_SUFFIXES,
    list_images,
    natural_key,
    read_header,
)
from stenope.formats.noise_profiles import MAPS_SUFFIX
from stenope.formats.session import IMAGE, DeviceRecord, Session, Take, is_session
from stenope.model.errors import InputError
from stenope.model.names import spelt_as_in
from stenope.model.profile import Readout
from stenope.workflows.noise_choice import readout_of, same_settings

Subject = Literal["still", "dark", "flat"]

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class SensorFrames:
    """All frames of one camera at one readout, and what is already known of its sensor."""

    readout: Readout
    series: list[Series] = field(default_factory=list)
    bayer: str | None = None
    black_level: float | None = None
    white_level: float | None = None


def gather_frames(
    source: Path, take: str | None, dark: Path | None, flat: Path | None
) -> tuple[list[SensorFrames], Session | None]:
    """Return the sensors to calibrate, and the session if the source is one or a take of one."""
    for path in filter(None, (source, dark, flat)):
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if source.suffix.lower() in IMAGE_SUFFIXES and source.is_file():
        raise InputError(
            f"{source} is one picture, and noise is measured over time. "
            "Give a folder with 20 or more frames of a still scene."
        )
    session = None
    if take or is_session(source) or _is_take(source):
        footage = open_footage(source, take, ("still", "flat"))
        session, chosen = footage.session, footage.take if take or _is_take(source) else None
        assert session is not None
        sensors = _from_session(session, chosen)
    elif descriptor := emva.find_descriptor(source):
        sensors = [_from_descriptor(descriptor)]
    else:
        folders = _camera_folders(source, apart_from=[dark, flat])
        sensors = [_from_folder(name, paths) for name, paths in folders.items()]
    if dark:
        _add_folder(sensors, dark, "dark")
    if flat:
        _add_folder(sensors, flat, "flat")
    return sensors, session


def _is_take(path: Path) -> bool:
    return path.resolve().parent.name == "takes" and is_session(path.resolve().parent.parent)


def _series(subject: Subject, frames: Iterable[Frame], exposure_us: float | None = None) -> Series:
    by_name = {str(frame.path): frame for frame in frames}

    def read(name: str) -> np.ndarray:
        return by_name[name].read()

    return Series(subject, list(by_name), read, exposure_us)


def _from_descriptor(path: Path) -> SensorFrames:
    series = [
        _series("dark" if one.dark else "flat", map(Frame, one.images), one.exposure_us)
        for one in emva.read_descriptor(path)
    ]
    return SensorFrames(Readout(path.resolve().parent.name), series)


def _camera_folders(folder: Path, apart_from: Sequence[Path | None] = ()) -> dict[str, list[Path]]:
    """A flat folder is one camera; otherwise each folder of images in it is one."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the frames.")
    others = {path.resolve() for path in apart_from if path}
    cameras = {
        path.name: images
        for path in sorted(folder.iterdir(), key=lambda path: natural_key(path.name))
        if path.is_dir() and path.resolve() not in others
        if not path.name.startswith(".") and path.suffix != MAPS_SUFFIX
        if (images := list_images(path))
    }
    images = list_images(folder)
    if len(images) > 1 or (images and not cameras):
        frames = open_footage(folder).instants.values()
        return {folder.resolve().name: [one.path for views in frames for one in views.values()]}
    if not cameras:
        raise InputError(
            f"{folder} holds no images. Give a folder of frames of a still scene, one such folder "
            "for each camera, an EMVA 1288 descriptor or a recorded session."
        )
    return cameras


def _from_folder(name: str, paths: Sequence[Path]) -> SensorFrames:
    if paths[0].suffix.lower() in JPEG_SUFFIXES:
        logger.warning("%s: JPEG compression removes noise, so the fit is not the sensor's.", name)
    header = read_header(paths[0])
    black_level = float(np.mean(header.black_level)) if header.black_level else None
    series = [_series("still", map(Frame, paths))]
    return SensorFrames(Readout(name), series, header.bayer, black_level, header.white_level)


def _add_folder(sensors: Sequence[SensorFrames], folder: Path, subject: Subject) -> None:
    folders = _camera_folders(folder)
    for sensor in sensors:
        only = next(iter(folders.values())) if len(folders) == len(sensors) == 1 else None
        if not (paths := folders.get(spelt_as_in(folders, sensor.readout.camera or ""), only)):
            raise InputError(
                f"{folder} has no folder for the camera {sensor.readout.camera}. "
                f"Give each camera's {subject} frames in a folder of its own name."
            )
        # An EMVA set's flats are also its only lit frames.
        kept = [one for one in sensor.series if one.subject != subject or subject == "flat"]
        sensor.series = [*kept, _series(subject, map(Frame, paths))]


def _from_session(session: Session, chosen: Take | None) -> list[SensorFrames]:
    """The latest still take at each readout, with the latest darks and flats at the same."""
    takes = [one for one in reversed(session.takes()) if one.kind != "tof" and one.instants]
    stills = [chosen] if chosen else [one for one in takes if one.purpose == "still"]
    sensors: list[SensorFrames] = []
    for take in stills or [one for one in takes if one.purpose == "flat"]:
        for device in take.devices.values():
            if not any(_is_same_sensor(one.readout, device) for one in sensors):
                sensors.append(_recorded_sensor(take, device, takes))
    return sensors


def _is_same_sensor(readout: Readout, device: DeviceRecord) -> bool:
    return readout.serial == device.serial and same_settings(readout, readout_of(device))


def _recorded_sensor(lit: Take, device: DeviceRecord, takes: Sequence[Take]) -> SensorFrames:
    readout = readout_of(device)
    views = [name for name, view in lit.views.items() if view.device.name == device.name]
    series = [_recorded_series("still", lit, [view], device) for view in views]
    subjects: tuple[Subject, ...] = ("dark", "flat")
    for subject in subjects:
        of_subject = [take for take in takes if take.purpose == subject]
        by_exposure: dict[float | None, Series] = {}
        for take in of_subject:
            for same in (one for one in take.devices.values() if _is_same_sensor(readout, one)):
                views = [name for name, view in take.views.items() if view.device.name == same.name]
                if views and same.exposure_us not in by_exposure:
                    by_exposure[same.exposure_us] = _recorded_series(subject, take, views, same)
        if of_subject and not by_exposure:
            settings = readout.describe_settings()
            logger.warning("%s has no %s take at %s. Record one.", device.name, subject, settings)
        series += by_exposure.values()
    return SensorFrames(readout, series, device.bayer, device.black_level, device.white_level)


def _recorded_series(
    subject: Subject, take: Take, views: Sequence[str], device: DeviceRecord
) -> Series:
    records = [one[view] for view in views for one in take.instants.values() if view in one]
    frames = (Frame(take.path(record), record.checksums.get(IMAGE)) for record in records)
    return _series(subject, frames, device.exposure_us)

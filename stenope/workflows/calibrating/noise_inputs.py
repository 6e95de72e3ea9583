"""Gather each camera's still, dark and flat series from a session, folders or an EMVA set."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stenope.calibration.noise.series import Series, Subject
from stenope.formats import emva
from stenope.formats.files import check_exists
from stenope.formats.folders import is_footage_file, list_contents
from stenope.formats.footage import Hints, StoredFrame, is_recorded, open_footage
from stenope.formats.images import JPEG_SUFFIXES
from stenope.formats.session import IMAGE, DeviceRecord, Session, Take, is_session
from stenope.formats.video import VIDEO_SUFFIXES
from stenope.model.errors import InputError
from stenope.model.names import spelt_as_in
from stenope.model.profile import Readout
from stenope.workflows.noise_choice import readout_of, same_settings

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
    source: Path, take: str | None, dark: Path | None, flat: Path | None, raw: str | None = None
) -> tuple[list[SensorFrames], Session | None]:
    """Return the sensors to calibrate, and the session if the source is one or a take of one."""
    check_exists(source, dark, flat)
    hints = Hints(raw=raw, usual_pages="instants")
    session = None
    if take or is_recorded(source):
        footage = open_footage(source, take, ("still", "flat"))
        session, chosen = footage.session, footage.take if take or not is_session(source) else None
        assert session is not None
        sensors = _from_session(session, chosen)
    elif not is_footage_file(source) and (descriptor := emva.find_descriptor(source)):
        sensors = [_from_descriptor(descriptor)]
    else:
        cameras = list_contents(source, hints, list(filter(None, (dark, flat)))).series()
        if source.is_file() and all(len(frames) == 1 for frames in cameras.values()):
            raise InputError(
                f"{source} is one picture, and noise is measured over time. "
                "Give a folder, stack or video with 20 or more frames of a still scene."
            )
        sensors = [_from_folder(name, frames) for name, frames in cameras.items()]
    if dark:
        _add_folder(sensors, dark, "dark", hints)
    if flat:
        _add_folder(sensors, flat, "flat", hints)
    return sensors, session


def _series(
    subject: Subject, frames: Iterable[StoredFrame], exposure_us: float | None = None
) -> Series:
    by_name = {str(frame): frame for frame in frames}

    def read(name: str) -> np.ndarray:
        return by_name[name].read()

    return Series(subject, list(by_name), read, exposure_us)


def _from_descriptor(path: Path) -> SensorFrames:
    series = [
        _series("dark" if one.dark else "flat", map(StoredFrame, one.images), one.exposure_us)
        for one in emva.read_descriptor(path)
    ]
    return SensorFrames(Readout(path.resolve().parent.name), series)


def _from_folder(name: str, frames: Sequence[StoredFrame]) -> SensorFrames:
    if (suffix := frames[0].path.suffix.lower()) in JPEG_SUFFIXES:
        logger.warning("%s: JPEG compression removes noise, so the fit is not the sensor's.", name)
    elif suffix in VIDEO_SUFFIXES:
        logger.warning("%s: unless the video is lossless, the fit is not the sensor's.", name)
    header = frames[0].header()
    black_level = float(np.mean(header.black_level)) if header.black_level else None
    series = [_series("still", frames)]
    return SensorFrames(Readout(name), series, header.bayer, black_level, header.white_level)


def _add_folder(
    sensors: Sequence[SensorFrames], folder: Path, subject: Subject, hints: Hints
) -> None:
    folders = list_contents(folder, hints).series()
    for sensor in sensors:
        only = next(iter(folders.values())) if len(folders) == len(sensors) == 1 else None
        if not (frames := folders.get(spelt_as_in(folders, sensor.readout.camera or ""), only)):
            raise InputError(
                f"{folder} has no frames of the camera {sensor.readout.camera}. "
                f"Give each camera's {subject} frames in a folder or file of its own name."
            )
        # An EMVA set's flats are also its only lit frames.
        kept = [one for one in sensor.series if one.subject != subject or subject == "flat"]
        sensor.series = [*kept, _series(subject, frames)]


def _from_session(session: Session, chosen: Take | None) -> list[SensorFrames]:
    """The latest still take at each readout, with the latest darks and flats at the same."""
    purposes = ("dark", "flat") if chosen else ("still", "dark", "flat")
    takes = session.usable_takes(purposes, ("array", "rail"))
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
    take.announce()
    records = [one[view] for view in views for one in take.instants.values() if view in one]
    frames = (StoredFrame(take.path(record), record.checksums.get(IMAGE)) for record in records)
    return _series(subject, frames, device.exposure_us)

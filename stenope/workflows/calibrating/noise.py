"""``calibrate noise``: fit every camera, and write ``noise.yaml``, its maps and its report."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stenope.calibration.noise.sensor import SensorCalibration, calibrate_sensor
from stenope.formats.noise_profiles import writing_noise_file
from stenope.formats.outputs import check_output_file
from stenope.formats.session.portable import portable, short_path
from stenope.imaging.bayer import checked_pattern
from stenope.jit.threads import library_limits
from stenope.model.errors import InputError
from stenope.model.profile import NoiseProfile
from stenope.model.progress import Progress, silent, with_spans
from stenope.report import noise_calibration as report
from stenope.workflows.calibrating.in_use import (
    adopt_noise,
    better_noise_in_use,
    earlier_profiles,
    same_readout,
)
from stenope.workflows.calibrating.noise_inputs import SensorFrames, gather_frames
from stenope.workflows.calibrating.results import report_beside

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class NoiseResult:
    """The new profiles, and where they were written.

    Attributes:
        defect_counts: for each profile; None without dark frames.
        failed: for each camera and gain that could not be fitted, the reason.
        session_copy: the copy that the session now uses, if the frames came from one.
        kept_in_use: the session's earlier file, if it has better profiles than some of these.
    """

    profiles: list[NoiseProfile]
    defect_counts: list[int | None]
    failed: dict[str, str]
    file: Path
    report: Path
    session_copy: Path | None
    kept_in_use: Path | None
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        """Plain data, with an entry for each camera, gain and channel."""
        entries = [
            asdict(profile.readout)
            | asdict(channel)
            | {"white_level": profile.white_level, "defective_pixels": defects}
            for profile, defects in zip(self.profiles, self.defect_counts, strict=True)
            for channel in profile.channels
        ]
        others = ("failed", "file", "report", "session_copy", "kept_in_use", "warnings")
        return {"profiles": entries} | {name: getattr(self, name) for name in others}


@library_limits()
def calibrate_noise(
    source: str | Path,
    output: str | Path,
    *,
    dark: str | Path | None = None,
    flat: str | Path | None = None,
    take: str | None = None,
    bayer: str | None = None,
    black_level: float | None = None,
    raw: str | None = None,
    always_use: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> NoiseResult:
    """Fit the noise of every camera in a session, folder or EMVA 1288 set.

    A camera or gain that cannot be fitted is named and left out. It is an error if none can be.

    Args:
        output: the profile. Its maps' folder and its report are named after it.
        dark, flat: folders laid out as ``source`` is. A session's own takes are found unasked.
        bayer: the mosaic's pattern, where the files do not state it.
        black_level: in counts, where there are no dark frames.
        raw: the size and pixel format of headerless frames, such as ``640x480:Mono12p``.
        always_use: put the result to use in its session even if the one in use is better.
    """
    source, output = Path(source), Path(output)
    dark, flat = (Path(folder) if folder else None for folder in (dark, flat))
    bayer = checked_pattern(bayer)
    if black_level is not None and not np.isfinite(black_level):
        raise InputError(f"The black level cannot be {black_level}. Give it in counts.")
    report_path = report_beside(output)
    for path in (output, report_path):
        check_output_file(path, inputs=[source], overwrite=overwrite)
    sensors, session = gather_frames(source, take, dark, flat, raw)
    sections, warnings, failed = [], [], {}
    with writing_noise_file(output) as writer:
        for sensor, share in with_spans(sensors, progress):
            name = _title(sensor, sensors)
            try:
                found = calibrate_sensor(
                    sensor.series,
                    bayer=sensor.bayer or bayer,
                    black_level=sensor.black_level if black_level is None else black_level,
                    white_level=sensor.white_level,
                    progress=share,
                )
                writer.add(profile := found.profile(sensor.readout), found.pattern)
            except InputError as error:
                failed[name] = str(error)
                continue
            sections.append(_section(name, profile, found, len(sensors)))
            warnings += [f"{name}: {warning}" for warning in found.warnings]
        if not writer.stored:
            raise InputError("\n".join(f"{name}: {why}" for name, why in failed.items()))
        profiles = [stored.profile for stored in writer.stored]
        earlier = earlier_profiles(session)
        for stored in earlier:
            # A session's profiles for other cameras and gains stay in use beside the new ones.
            if not any(same_readout(stored.profile, new) for new in profiles):
                writer.carry_over(stored)
    warnings += [f"{name} has no new profile: {why}" for name, why in failed.items()]
    kept = None if always_use else better_noise_in_use(session, earlier, profiles)
    warnings += [kept.sentence] if kept else []
    for warning in warnings:
        logger.warning("%s", warning)
    report.write_report(report_path, short_path(source), sections, portable(warnings, [source]))
    defects = [section.defect_count for section in sections]
    copy = adopt_noise(session, output, kept.profiles if kept else [])
    files = output, report_path, copy, kept.file if kept else None
    return NoiseResult(profiles, defects, failed, *files, warnings)


def _title(sensor: SensorFrames, sensors: list[SensorFrames]) -> str:
    name = sensor.readout.camera or "camera"
    several = sum(one.readout.camera == name for one in sensors) > 1
    return f"{name} at {sensor.readout.describe_settings()}" if several else name


def _section(
    name: str, profile: NoiseProfile, found: SensorCalibration, sensor_count: int
) -> report.CameraSection:
    curves = [
        report.ChannelCurve(fit.curve.mean, fit.curve.variance, fit.error, fit.fitted)
        for fit in found.fits
    ]
    evidence = report.Evidence(found.picture, found.left_out, found.flicker, found.frame_count)
    return report.section(name, profile, curves, evidence, found.pattern, sensor_count)

"""Testing a whole rig before the day's work, to learn of every fault at once."""

import os
import shutil
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from stenope.capture.devices import CameraDevice, CameraState
from stenope.capture.rail import Rail
from stenope.capture.rig import Rig
from stenope.capture.takes import collect
from stenope.capture.usb_memory import usb_memory_faults
from stenope.imaging.pixel_formats import pixel_format
from stenope.model.errors import DeviceError, StenopeError
from stenope.model.progress import Progress, silent

BURST_TRIGGERS = 10
_TRIAL_BYTES = 16 * 10**6
_ROOMY_TAKES = 10

Status = Literal["ok", "warning", "fault", "skipped"]


@dataclass(frozen=True)
class Finding:
    """One result of one check."""

    check: str
    status: Status
    message: str


@dataclass
class Examination:
    """All that a check of a rig has learnt.

    Attributes:
        timings_s: how long each check took.
        cameras, rail: what the devices say of themselves, if they were asked.
        burst: the counts of the test triggers' frames.
        crash: the traceback of a fault in a driver's own code.
    """

    findings: list[Finding] = field(default_factory=list)
    timings_s: dict[str, float] = field(default_factory=dict)
    cameras: dict[str, Mapping[str, object]] = field(default_factory=dict)
    rail: Mapping[str, object] = field(default_factory=dict)
    burst: Mapping[str, object] = field(default_factory=dict)
    crash: str | None = None


def examine_rig(
    rig: Rig,
    folder: Path,
    move_rail: bool = True,
    progress: Progress = silent,
    record: Examination | None = None,
) -> list[Finding]:
    """Open ``rig``, test it and the disk under ``folder``, and close it again.

    A ``record`` is filled in, with every setting of every device too, which can take seconds.
    """
    found = record or Examination()
    checks: list[tuple[str, str, float, Callable[[], list[Finding]]]] = [
        ("cameras", "Opening the cameras", 0.0, lambda: _cameras(rig)),
        ("settings", "Reading back", 0.3, lambda: _settings(rig) + _links(rig) + _usb_memory(rig)),
        ("disk", "Trying the disk", 0.4, lambda: _disk(rig, folder)),
        ("rail", "Trying the rail", 0.5, lambda: _rail(rig, move_rail)),
        ("sync", "Triggering a burst", 0.7, lambda: _sync(rig, found)),
    ]
    try:
        for name, doing, share, check in checks:
            progress(doing, share)
            if not _run(name, check, found):
                break
        if record is not None:
            _run("diagnostics", lambda: _diagnose(rig, found), found)
    finally:
        rig.close()
    return found.findings


def _run(name: str, check: Callable[[], list[Finding]], found: Examination) -> bool:
    """Return whether the drivers survived. A driver's bug is what a report is most needed for."""
    started_s = time.perf_counter()
    try:
        found.findings += check()
    except StenopeError:
        raise
    except Exception as error:
        found.crash = found.crash or traceback.format_exc()
        fault = f"A driver failed in its own code ({error!r}). Send its authors a report."
        found.findings.append(Finding(name, "fault", fault))
        return False
    finally:
        found.timings_s[name] = round(time.perf_counter() - started_s, 4)
    return True


def _diagnose(rig: Rig, found: Examination) -> list[Finding]:
    def ask(device: CameraDevice | Rail) -> Mapping[str, object]:
        try:
            return device.diagnostics()
        except DeviceError as error:
            return {"error": str(error)}

    found.cameras = {name: ask(camera) for name, camera in rig.cameras.items()}
    found.rail = ask(rig.rail) if rig.rail else {}
    return []


def _verdict(
    check: str, all_well: str, faults: Iterable[str], warnings: Iterable[str] = ()
) -> list[Finding]:
    found = [Finding(check, "fault", text) for text in faults] or [Finding(check, "ok", all_well)]
    return found + [Finding(check, "warning", text) for text in warnings]


def _cameras(rig: Rig) -> list[Finding]:
    return _verdict("cameras", f"{len(rig.cameras)} found and opened.", rig.open_cameras())


def _settings(rig: Rig) -> list[Finding]:
    if not rig.states:
        return [Finding("settings", "skipped", "No camera is open.")]
    warnings = [text for state in rig.states.values() for text in state.warnings]
    warnings += [
        f"{rig.cameras[name]}: no 'exposure_us' is set, so it keeps {state.exposure_us:g} µs."
        for name, state in rig.states.items()
        if rig.asked[name].exposure_us is None and state.exposure_us and rig.config.kind != "tof"
    ]
    all_well = "Read back as asked, with no processing found on."
    return _verdict("settings", all_well, rig.setting_faults(), warnings)


def _links(rig: Rig) -> list[Finding]:
    config = rig.config
    faults, unplanned, slowest_s = [], [], 0.0
    for entry in config.cameras:
        if (state := rig.states.get(entry.label)) is None:
            continue
        if entry.link is None and state.transport != "other":
            unplanned.append(entry.label)
        limits_mb_s = filter(None, (state.link_mb_s, config.hookup_of(entry).link_share_mb_s))
        if (link_mb_s := min(limits_mb_s, default=None)) is not None:
            slowest_s = max(slowest_s, state.frame_bytes / link_mb_s / 1e6)
        faults += [f"{rig.cameras[entry.label]}: {text}" for text in _pace(rig, state, link_mb_s)]
    if not faults and not slowest_s:
        return [Finding("links", "skipped", "No link's rate is known.")]
    warning = (
        f"Cameras {', '.join(unplanned)} name no 'link'. If they share a hub or a network port "
        "they may lose frames: give them one, and its rate in 'links_mb_s'."
    )
    all_well = f"A set of frames takes {1000 * slowest_s:.1f} ms to arrive."
    return _verdict("links", all_well, faults, [warning] if len(unplanned) > 1 else [])


def _pace(rig: Rig, state: CameraState, link_mb_s: float | None) -> Iterator[str]:
    """Yield the reasons why a camera cannot keep up with the rig's triggers."""
    trigger, frame_mb = rig.config.trigger, state.frame_bytes / 1e6
    rate_hz = trigger.rate_hz or 0
    if (state.exposure_us or 0) * rate_hz >= 1e6:
        yield f"{state.exposure_us:g} µs is too long for {rate_hz:g} Hz. Lower either."
    if link_mb_s and frame_mb * rate_hz > link_mb_s:
        yield (
            f"at {rate_hz:g} Hz it sends {frame_mb * rate_hz:.3g} MB/s, but its link gives it "
            f"{link_mb_s:.3g}. Lower 'rate_hz' to {link_mb_s / frame_mb:.3g}, or add a link."
        )
    if link_mb_s and frame_mb / link_mb_s > trigger.timeout_s:
        yield f"a frame takes {frame_mb / link_mb_s:.3g} s on its link. Raise 'timeout_s'."


def _usb_memory(rig: Rig) -> list[Finding]:
    if not any(state.transport == "usb" for state in rig.states.values()):
        return []
    return _verdict("usb memory", "The buffers fit.", usb_memory_faults(rig.states.values()))


def _disk(rig: Rig, folder: Path) -> list[Finding]:
    config = rig.config
    folder = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    set_mb = sum(map(_stored_bytes, rig.states.values())) / 1e6
    take_mb = set_mb * config.frame_count * (len(config.rail.positions_mm) if config.rail else 1)
    try:
        free_mb = shutil.disk_usage(folder).free / 1e6
        if take_mb > free_mb:
            fault = f"A take needs {take_mb:.0f} MB, but {folder} has {free_mb:.0f} MB. Make room."
            return [Finding("disk", "fault", fault)]
        speed_mb_s = _write_speed_mb_s(folder)
    except OSError as error:
        fault = f"{folder} cannot be written ({error.strerror}). Record somewhere else."
        return [Finding("disk", "fault", fault)]
    faults, warnings = [], []
    if (needed_mb_s := set_mb * (config.trigger.rate_hz or 0)) > speed_mb_s:
        faults.append(
            f"The rig makes {needed_mb_s:.0f} MB/s, but {folder} takes {speed_mb_s:.0f} MB/s. "
            "Lower 'rate_hz', or record to a faster disk."
        )
    if free_mb < _ROOMY_TAKES * take_mb:
        warnings.append(f"{folder} has room for {free_mb // take_mb:.0f} takes only.")
    all_well = f"{free_mb / 1000:.1f} GB free, written at {speed_mb_s:.0f} MB/s."
    if len(rig.states) == len(rig.cameras):
        all_well += f" A take needs {take_mb:.1f} MB."
    return _verdict("disk", all_well, faults, warnings)


def _stored_bytes(state: CameraState) -> int:
    """Packed pixels are stored in 16 bits."""
    known = pixel_format(state.pixel_format)
    unpacked = known is not None and known.packing is not None
    return 2 * state.region.width * state.region.height if unpacked else state.frame_bytes


def _write_speed_mb_s(folder: Path) -> float:
    noise = os.urandom(_TRIAL_BYTES)  # Like frames, it gains nothing from a compressing disk.
    with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
        started_s = time.perf_counter()
        trial.write(noise)
        os.fsync(trial.fileno())
        return _TRIAL_BYTES / 1e6 / (time.perf_counter() - started_s)


def _rail(rig: Rig, move: bool) -> list[Finding]:
    if rig.rail is None:
        return []
    if rig.rail.config.by_hand:
        return [Finding("rail", "skipped", "It is moved by hand.")]
    if faults := rig.open_rail():
        return _verdict("rail", "", faults)
    try:
        return _verdict("rail", _try_rail(rig.rail, move), (), rig.rail.warnings)
    except DeviceError as error:
        return _verdict("rail", "", [str(error)], rig.rail.warnings)


def _try_rail(rail: Rail, move: bool) -> str:
    stops_mm = rail.config.positions_mm
    for end_mm in (min(stops_mm), max(stops_mm)):
        rail.check_within_limits(end_mm)
    planned = f"{len(stops_mm)} stops from {min(stops_mm):g} to {max(stops_mm):g} mm"
    if not move:
        return f"{planned} are within its limits. It was not moved."
    rail.home()
    return f"Homed. {planned}; at the first it reads {rail.move_to(stops_mm[0]):.3f} mm."


def _sync(rig: Rig, found: Examination) -> list[Finding]:
    """A burst is tried despite most faults, but not where it could crash or mean nothing."""
    failed = {finding.check for finding in found.findings if finding.status == "fault"}
    if blocking := sorted(failed & {"cameras", "usb memory"}):
        return [Finding("sync", "skipped", f"Mend the {' and the '.join(blocking)} first.")]
    try:
        tally = collect(rig, BURST_TRIGGERS)
    except DeviceError as error:
        return [Finding("sync", "fault", str(error))]
    found.burst = tally.summary()
    all_well = f"{tally.complete_sets} of {BURST_TRIGGERS} triggers gave a complete set."
    if tally.skew_us is not None and len(rig.cameras) > 1:
        all_well += f" The cameras' timing wavers by {tally.skew_us:.0f} µs."
    return _verdict("sync", all_well, tally.faults())

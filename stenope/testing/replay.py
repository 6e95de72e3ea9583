"""Replay a recording in a test, and compare what comes of it with stored results."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from stenope.formats.depth_series import DepthInput
from stenope.formats.footage import result_name
from stenope.formats.images import read_image
from stenope.formats.session import FrameRecord, Session, Take
from stenope.imaging.bayer import to_mosaic
from stenope.tof.options import TofOptions
from stenope.workflows.denoising import DenoiseSettings, denoise_files
from stenope.workflows.replay import replay
from stenope.workflows.tof.denoise import denoise_depth_files

_MOST_LISTED = 10
# Rounding on another processor may tip a few pixels between a depth and a hole.
_MOST_CHANGED_HOLES = 0.01


def assert_replay_matches(
    session: Path | str,
    expected: Path | str,
    *,
    take: str | None = None,
    settings: DenoiseSettings | TofOptions | None = None,
    tolerance: float = 0.1,
) -> float:
    """Replay a take through simulated devices, denoise it, and compare every result.

    Args:
        session: a recording, with its calibrations. It is not changed.
        expected: an earlier output of ``stenope denoise`` or ``stenope tof denoise`` for it.
        take: by default the latest scene.
        settings: those that ``expected`` was made with.
        tolerance: the RMS difference allowed in any frame, as a share of the RMS noise that was
            removed from it. The depth that goes with a picture may differ, at the median, by this
            share of its median size.

    Returns:
        The largest such share.

    Raises:
        AssertionError: naming the results that differ, or that only one side has.
    """
    __tracebackhide__ = True
    session, expected = Path(session), Path(expected)
    recorded = Session(session).take(take)
    with tempfile.TemporaryDirectory(prefix="stenope-replay-") as folder:
        replayed, result = Path(folder, "session"), Path(folder, "result")
        replay(session, replayed, take=recorded.name)
        _denoise(replayed, result, recorded, settings)
        made, stored = _results_in(result), _results_in(expected)
        shares = dict(_differences(recorded, result, expected, made & stored))
    faults = [
        *(f"{name} is not stored" for name in sorted(made - stored)),
        *(f"{name} was not made" for name in sorted(stored - made)),
        *(f"{name} differs by {share:.3g}" for name, share in shares.items() if share > tolerance),
    ]
    if faults:
        command = "tof denoise" if recorded.kind == "tof" else "denoise"
        heading = (
            f"Replaying {recorded.name} of {session} gave {len(faults)} results that do not match "
            f"{expected} within {tolerance:g}. If that is meant, store the new ones with: "
            f'stenope {command} "{session}" --take "{recorded.name}" -o "{expected}" --overwrite'
        )
        heading += " (and the options that stand for 'settings')" if settings else ""
        raise AssertionError("\n  ".join([heading, *faults[:_MOST_LISTED]]))
    return max(shares.values())


def _denoise(
    session: Path, output: Path, take: Take, settings: DenoiseSettings | TofOptions | None
) -> None:
    if take.kind == "tof" and not isinstance(settings, DenoiseSettings):
        denoise_depth_files(session, output, DepthInput(take=take.name), settings)
    elif take.kind != "tof" and not isinstance(settings, TofOptions):
        denoise_files(session, output, replace(settings or DenoiseSettings(), take=take.name))
    else:
        raise TypeError("A ToF take is denoised with TofOptions, and others with DenoiseSettings.")


def _results_in(folder: Path) -> set[str]:
    paths = (path for kind in ("views", "depth") for path in folder.glob(f"{kind}/*/[!.]*.tiff"))
    return {path.relative_to(folder).as_posix() for path in paths}


def _differences(
    take: Take, result: Path, expected: Path, names: set[str]
) -> Iterator[tuple[str, float]]:
    for instant, frames in take.instants.items():
        for view, frame in frames.items():
            for kind in ("views", "depth"):
                if (name := f"{kind}/{result_name(view, instant)}") not in names:
                    continue
                new, old = read_image(result / name), read_image(expected / name)
                if new.shape != old.shape or _changed_holes(new, old) > _MOST_CHANGED_HOLES:
                    yield name, np.inf
                elif kind == "depth" and take.kind != "tof":
                    yield name, _share(_median_size(new - old), _median_size(old))
                else:
                    yield name, _share(_rms(new - old), _rms(_removed(take, frame, new)))


def _removed(take: Take, frame: FrameRecord, result: np.ndarray) -> np.ndarray:
    """Return a recorded frame less its (row, column, channel) result."""
    if take.kind == "tof":
        return take.read_tof(frame).range_m - result[..., 0]
    view = take.read_view(frame)
    if view.bayer:
        result = to_mosaic(result, view.bayer)[..., None]
    return view.image - result


def _changed_holes(new: np.ndarray, old: np.ndarray) -> float:
    return float(np.mean(np.isfinite(new) != np.isfinite(old)))


def _rms(values: np.ndarray) -> float:
    known = values[np.isfinite(values)].astype(np.float64)
    return float(np.sqrt(np.mean(known**2))) if known.size else 0.0


def _median_size(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(np.abs(known))) if known.size else 0.0


def _share(part: float, whole: float) -> float:
    return part and (part / whole if whole else np.inf)

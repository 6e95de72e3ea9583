"""A finished result of ``stenope denoise``, read back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stenope.formats.footage import FLAT_INSTANT, result_name
from stenope.formats.images import Window, read_image
from stenope.formats.outputs import (
    RECORD_NAME,
    RECORD_VERSION,
    is_unfinished,
    settle_results,
)
from stenope.formats.results import read_record
from stenope.model.camera import Camera
from stenope.model.errors import InputError, SettingError
from stenope.workflows.calibrations import choose_calibrations

CAMERAS_NAME = "cameras.yaml"


@dataclass(frozen=True)
class ResultView:
    """What a result records of one view. Levels are in its counts.

    Attributes:
        black_level: one value, or one for each channel.
        correction_px: how far the pictures moved the view from where its camera puts it.
    """

    size_px: tuple[int, int]
    black_level: np.ndarray
    white_level: float | None
    grid_position: tuple[float, ...] | None
    correction_px: float


@dataclass(frozen=True, eq=False)
class Result:
    """A result folder.

    Attributes:
        instants: each one's views.
        sample_type: NumPy's name for the input's number type.
        encoding: ``sensor`` for a sensor's linear counts with no white balance, ``display`` for
            pictures that have a tone curve, and ``unknown`` for floats that may be either.
        camera_file: the name of the one that it was made with. If there is one, depth is z.
    """

    folder: Path
    views: Mapping[str, ResultView]
    instants: Mapping[str, Sequence[str]]
    files: frozenset[str]
    sample_type: str
    encoding: str
    camera_file: str | None
    frame_rate_hz: float | None

    def frames(self) -> list[tuple[str, str]]:
        """Return every picture's view and instant."""
        return [(view, instant) for instant, views in self.instants.items() for view in views]

    def image(self, view: str, instant: str, window: Window | None = None) -> np.ndarray:
        """Return (row, column, channel) counts."""
        return read_image(self.folder / "views" / result_name(view, instant), window)

    def depth(self, view: str, instant: str) -> np.ndarray:
        """Return (row, column) depth, NaN where it is unknown."""
        return read_image(self.folder / "depth" / result_name(view, instant))[..., 0]

    def confidence(self, view: str, instant: str) -> np.ndarray | None:
        """Return the depth's (row, column) confidence, if the result has any."""
        name = f"confidence/{result_name(view, instant)}"
        return read_image(self.folder / name)[..., 0] if name in self.files else None

    def cameras(self, views: Sequence[str], given: Path | None) -> dict[str, Camera]:
        """Return the cameras that the result holds, or else those of a camera file."""
        if CAMERAS_NAME in self.files:
            if given is not None:
                message = f"{self.folder} holds the cameras that it was made with. Give no others."
                raise SettingError(message, "cameras")
            given = self.folder / CAMERAS_NAME
        if given is None and self.camera_file:
            raise SettingError(
                f"{self.folder} does not hold its cameras. Give the camera file that it was made "
                f"with, which was {self.camera_file}.",
                "cameras",
            )
        if given is None:
            raise SettingError(
                f"{self.folder} was made without calibrated cameras, which this export needs. "
                "Make a camera file with 'stenope calibrate poses', and denoise again with it.",
                "cameras",
            )
        shapes = {view: (*self.views[view].size_px[::-1], 1) for view in views}
        return choose_calibrations(shapes, cameras_path=given, all_views=list(self.views)).cameras


def open_result(folder: Path) -> Result:
    """Read a result's record, which may be of any release so far."""
    settle_results(folder)
    if is_unfinished(folder):
        raise InputError(f"{folder} is not finished. Run the same 'stenope denoise' again first.")
    record = read_record(folder / RECORD_NAME)
    if record.get("command") != "denoise":
        raise InputError(
            f"{folder} is no result of 'stenope denoise'. Give the folder that holds its "
            f"{RECORD_NAME} and its views."
        )
    try:
        if record["format_version"] > RECORD_VERSION:
            raise InputError(f"{folder} was written by a later release. Update Stenope.")
        return _described(folder, record)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(
            f"{folder / RECORD_NAME} is damaged ({error!r}). Copy it again, or denoise again."
        ) from error


def _described(folder: Path, record: Mapping[str, Any]) -> Result:
    inputs, files, typical = record["inputs"], frozenset(record["files"]), record["views"][0]
    corrections_px = {one["name"]: one.get("correction_px") for one in record["geometry"]["views"]}
    views = {
        one["name"]: ResultView(
            (int(one["size_px"][0]), int(one["size_px"][1])),
            np.array(one["black_level"] or 0, np.float32),
            one["white_level"] and float(one["white_level"]),
            one["grid_position"] and tuple(map(float, one["grid_position"])),
            float(corrections_px.get(one["name"]) or 0),
        )
        for one in record["views"]
    }
    instants = {
        instant: [view for view in views if f"views/{result_name(view, instant)}" in files]
        for instant in inputs["instants"] or [FLAT_INSTANT]
    }
    if not all(instants.values()):
        raise ValueError("an instant has no views")
    # Release 0.1.0 did not record the number type.
    sample_type = inputs.get("sample_type", "uint8" if typical["white_level"] == 255 else "float32")
    if any(one["tone_curve"] for one in record["views"]):
        encoding = "display"
    elif inputs["take"] or typical["bayer"] or "noise" in record["calibrations"]:
        encoding = "sensor"
    else:
        encoding = {"uint8": "display", "uint16": "sensor"}.get(sample_type, "unknown")
    return Result(
        folder,
        views,
        instants,
        files,
        sample_type,
        encoding,
        record["calibrations"]["cameras"]["file"] if record["geometry"]["calibrated"] else None,
        inputs.get("frame_rate_hz"),
    )

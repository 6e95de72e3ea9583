"""Setting a GenICam ToF camera to give unfiltered range, and learning how to read it."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.capture.devices import RANGE, CameraState, RangeEncoding
from stenope.capture.drivers.nodes import Nodes, NodeWriter
from stenope.capture.drivers.range_formats import range_type, split_parts
from stenope.capture.drivers.sensor_setup import Payload, SensorSetup, switch_off
from stenope.capture.drivers.tof_profiles import PROFILES, TofProfile, profile_name_for
from stenope.capture.settings import CameraSettings
from stenope.model.errors import DeviceError

_METRES_PER_UNIT = {"Millimeter": 0.001, "Inch": 0.0254}
_OTHER_COMPONENTS = {"Intensity": ("Mono16", "Mono8"), "Confidence": ("Confidence16",)}
_EXPOSURE_STEP = re.compile(r"Exp(\d+)(?:_(\d+))?Us")


class TofSetup(SensorSetup):
    """A ToF camera of the named profile, or of the one that its model name tells."""

    def __init__(self, profile_name: str | None = None) -> None:
        self._profile_name = profile_name

    def expose(self, ledger: NodeWriter, exposure_us: float | None, gain_db: float | None) -> None:
        steps = _exposure_steps(ledger.nodes)
        if exposure_us is not None and steps:
            entry = next((name for name, us in steps.items() if us == exposure_us), None)
            if entry is None:
                offered = ", ".join(f"{us:g}" for us in sorted(steps.values()))
                ledger.fault("ExposureTime", f"in this mode, 'exposure_us' is one of {offered}.")
            else:
                ledger.require("ExposureTimeSelector", entry, "exposure_us")
            exposure_us = None
        super().expose(ledger, exposure_us, gain_db)

    def exposure_us(self, nodes: Nodes) -> float | None:
        step = _exposure_steps(nodes).get(str(nodes.read("ExposureTimeSelector")))
        return step or super().exposure_us(nodes)

    def describe(self, ledger: NodeWriter, state: CameraState) -> CameraState:
        sample = range_type(state.pixel_format)
        if sample is None:
            ledger.fault(
                "format",
                f"{state.pixel_format} holds no range that can be read. "
                "Check that this is a ToF camera, and set 'pixel_format' to a Coord3D format.",
            )
            return state
        profile = self._profile(ledger)
        ledger.note("Scan3dDistanceUnit", "Scan3dOutputMode", *profile.recorded)
        encoding = _range_encoding(ledger, profile.invalid.get(sample.name))
        return replace(state, bit_depth=8 * sample.itemsize, range_encoding=encoding)

    def decode(self, payloads: Sequence[Payload], state: CameraState) -> dict[str, np.ndarray]:
        parts = {name: part for one in payloads for name, part in split_parts(one).items()}
        if RANGE not in parts or parts[RANGE].dtype != range_type(state.pixel_format):
            delivered = ", ".join(payload.pixel_format for payload in payloads)
            raise DeviceError(
                f"it is set to {state.pixel_format} but delivers {delivered}. "
                "Choose another 'pixel_format', or the maker's own producer."
            )
        return parts

    def _profile(self, ledger: NodeWriter) -> TofProfile:
        name = self._profile_name or profile_name_for(str(ledger.nodes.read("DeviceModelName")))
        ledger.held["profile"] = name
        return PROFILES[name]

    def _choose_format(self, ledger: NodeWriter, settings: CameraSettings) -> None:
        """Leaves the range component selected, so that ``PixelFormat`` is the range's."""
        components = ledger.nodes.choices("ComponentSelector")
        for component, formats in _OTHER_COMPONENTS.items():
            if component in components:
                _enable(ledger, component)
                _prefer(ledger, formats)
        if "Range" in components:
            _enable(ledger, "Range")
        if settings.pixel_format is not None:
            ledger.require("PixelFormat", settings.pixel_format, "pixel_format")
        else:
            readable = [name for name in ledger.nodes.choices("PixelFormat") if range_type(name)]
            _prefer(ledger, [*self._profile(ledger).range_formats, *readable])

    def _turn_processing_off(self, ledger: NodeWriter, settings: CameraSettings) -> None:
        nodes, profile = ledger.nodes, self._profile(ledger)
        plain = {"ExposureAuto": False, **profile.plain_if_present, **profile.plain}
        switch_off(ledger, plain, settings)
        for name in (*profile.lowest, *profile.highest):
            if (bounds := nodes.bounds(name)) and name not in settings.features:
                ledger.attempt(name, bounds.low if name in profile.lowest else bounds.high)
        filters = nodes.choices("Scan3dDataFilterSelector")
        if "Scan3dDataFilterEnable" not in settings.features:
            for name in filters:
                _turn_filter_off(ledger, name)
        unseen = [name for name in profile.plain if nodes.read(name) is None]
        if unseen or not (profile.plain or filters):
            ledger.warn(
                "filters",
                f"{', '.join(unseen) or 'its filters'} could not be found, so unfiltered range "
                "is not confirmed. Turn any filter off under 'features'.",
            )


def _enable(ledger: NodeWriter, component: str) -> None:
    if not (
        ledger.attempt("ComponentSelector", component) and ledger.attempt("ComponentEnable", True)
    ):
        ledger.fault(component, f"its {component} component stays off. Power-cycle the camera.")


def _prefer(ledger: NodeWriter, formats: Sequence[str]) -> None:
    any(ledger.attempt("PixelFormat", name) for name in formats)


def _turn_filter_off(ledger: NodeWriter, name: str) -> None:
    selected = ledger.attempt("Scan3dDataFilterSelector", name)
    if not (selected and ledger.attempt("Scan3dDataFilterEnable", False)):
        ledger.fault(f"processing {name}", f"its {name} filter is still on. Power-cycle it.")


def _exposure_steps(nodes: Nodes) -> dict[str, float]:
    """Return the microseconds of each entry, such as ``Exp62_5Us``, that a Helios offers."""
    matches = map(_EXPOSURE_STEP.fullmatch, nodes.choices("ExposureTimeSelector"))
    return {match[0]: float(f"{match[1]}.{match[2] or 0}") for match in matches if match}


def _range_encoding(ledger: NodeWriter, usual_invalid: float | None) -> RangeEncoding:
    nodes = ledger.nodes
    ledger.attempt("Scan3dCoordinateSelector", "CoordinateC")
    unit, mode = (
        str(nodes.read("Scan3dDistanceUnit") or "Millimeter"),
        nodes.read("Scan3dOutputMode"),
    )
    scale = nodes.number("Scan3dCoordinateScale")
    unmeasured = str(mode).startswith(("Uncalibrated", "Disparity"))
    if scale is None or unit not in _METRES_PER_UNIT or unmeasured:
        ledger.fault(
            "scale",
            f"its range has no known length (Scan3dCoordinateScale {scale}, unit {unit}, "
            f"mode {mode}). Choose a calibrated Scan3dOutputMode under 'features'.",
        )
    unit_m = _METRES_PER_UNIT.get(unit, 1.0)
    invalid = nodes.number("Scan3dInvalidDataValue")
    if invalid is None or nodes.read("Scan3dInvalidDataFlag") is False:
        invalid = usual_invalid
    return RangeEncoding(
        scale_m=(scale or 1.0) * unit_m,
        offset_m=(nodes.number("Scan3dCoordinateOffset") or 0.0) * unit_m,
        invalid=None if invalid is None or math.isnan(invalid) else invalid,
        radial=nodes.read("Scan3dCoordinateSystem") == "Spherical",
        intrinsics_px=_intrinsics_px(nodes),
    )


def _intrinsics_px(nodes: Nodes) -> tuple[float, float, float, float] | None:
    """The second name of each pair is the Helios's."""
    focal_x = nodes.number("Scan3dFocalLength", "CalibFocalLengthX")
    centre_x = nodes.number("Scan3dPrincipalPointU", "CalibOpticalCenterX")
    centre_y = nodes.number("Scan3dPrincipalPointV", "CalibOpticalCenterY")
    if not focal_x or centre_x is None or centre_y is None:
        return None
    focal_y = nodes.number("CalibFocalLengthY") or focal_x * (
        nodes.number("Scan3dAspectRatio") or 1
    )
    return focal_x, focal_y, centre_x, centre_y

"""What each family of ToF camera calls its formats and filters."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stenope.capture.drivers.nodes import Value


@dataclass(frozen=True)
class TofProfile:
    """One family's departures from the standard names.

    Attributes:
        model_words: one of which its model names contain, in lower case.
        range_formats: in order of preference.
        plain: the value at which each of its filters does nothing.
        plain_if_present: the same, for filters that only some of its models have.
        lowest, highest: thresholds that throw away least at that end of their range.
        invalid: the sentinel for each type of sample, where the camera does not tell it.
        recorded: further nodes that shape the data.
    """

    model_words: tuple[str, ...] = ()
    range_formats: tuple[str, ...] = ("Coord3D_C16", "Coord3D_C32f", "Coord3D_ABC32f")
    plain: Mapping[str, Value] = field(default_factory=dict)
    plain_if_present: Mapping[str, Value] = field(default_factory=dict)
    lowest: tuple[str, ...] = ()
    highest: tuple[str, ...] = ()
    invalid: Mapping[str, float] = field(default_factory=dict)
    recorded: tuple[str, ...] = ()


PROFILES = {
    "helios": TofProfile(
        model_words=("helios", "hls", "hlt", "htp", "htr", "htw"),
        range_formats=("Coord3D_ABCY16", "Coord3D_ABCY16s", "Coord3D_C16Y8", "Coord3D_C16"),
        plain={
            "Scan3dSpatialFilterEnable": False,
            "Scan3dFlyingPixelsRemovalEnable": False,
            "Scan3dConfidenceThresholdEnable": False,
            "Scan3dImageAccumulation": 1,
        },
        plain_if_present={"Scan3dHDRMode": "Off"},
        invalid={"uint16": 65535, "int16": -32768},
        recorded=("Scan3dOperatingMode", "ExposureTimeSelector", "ConversionGain"),
    ),
    "blaze": TofProfile(
        model_words=("blaze",),
        range_formats=("Coord3D_C16", "Coord3D_ABC32f"),
        plain={
            "SpatialFilter": False,
            "TemporalFilter": False,
            "OutlierRemoval": False,
            "AmbiguityFilter": False,
            "GammaCorrection": False,
            "HDRMode": False,
        },
        lowest=("ConfidenceThreshold", "DepthMin"),
        highest=("DepthMax",),
        invalid={"uint16": 0, "float32": 0},
        recorded=("OperatingMode", "DistortionCorrection", "ThermalDriftCorrection"),
    ),
    "visionary-t": TofProfile(model_words=("visionary", "v3s"), range_formats=("Coord3D_C16",)),
    "standard": TofProfile(),
}


def profile_name_for(model: str) -> str:
    """Return the name of the profile for a camera's model name."""
    for name, profile in PROFILES.items():
        if any(word in model.lower() for word in profile.model_words):
            return name
    return "standard"

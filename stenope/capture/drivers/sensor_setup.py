"""Setting a GenICam camera's sensor to give plain, linear counts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.capture.devices import IMAGE, CameraState
from stenope.capture.drivers.gain import raw_gain_law, read_gain, write_gain
from stenope.capture.drivers.nodes import Nodes, NodeWriter, Value
from stenope.capture.settings import CameraSettings, RawGain, Region
from stenope.imaging.pixel_formats import KNOWN_FORMATS, is_byte_swapped, pixel_format
from stenope.model.errors import DeviceError

EXPOSURE_NODES = ("ExposureTime", "ExposureTimeAbs")
_EXPOSURE_TOLERANCE = 0.02
_LINE_TIME_US = 20.0  # Exposures come in whole sensor lines.
_CONVERTER_NODES = ("AdcBitDepth", "ADCBitDepth", "SensorBitDepth")
_FEWEST_CONVERTER_BITS = 10
_BALANCE_NODES = ("BalanceRatio", "BalanceRatioAbs")
_BALANCE_TOLERANCE = 0.01

# Blackfly S and standard names, then those of older Point Grey models.
_GAMMA_SWITCHES = ("GammaEnable", "GammaEnabled")
_AUTOMATICS = (
    *("ExposureAuto", "GainAuto", "BalanceWhiteAuto"),
    *("pgrExposureCompensationAuto", "AcquisitionFrameRateAuto", "SharpnessAuto"),
)
_PROCESSING = (
    *_GAMMA_SWITCHES,
    *("SharpeningEnable", "SaturationEnable", "ColorTransformationEnable", "LUTEnable"),
    *("DefectCorrectStaticEnable", "IspEnable"),
    *("SharpnessEnabled", "SaturationEnabled", "HueEnabled", "OnBoardColorProcessEnabled"),
    "pgrDefectPixelCorrectionEnable",
    # With any light source preset, or sRGB, a Basler camera adds a gamma that Gamma does not show.
    *("LightSourcePreset", "BslLightSourcePreset", "LightSourceSelector", "BslColorSpace"),
)


@dataclass(frozen=True, eq=False)
class Payload:
    """One image of a delivered buffer: its (N,) bytes, which the library will soon use again."""

    data: np.ndarray
    pixel_format: str
    width: int
    height: int
    padding_x: int = 0


class SensorSetup(ABC):
    """What differs between a 2D and a ToF camera, whichever library reaches it."""

    _raw_gain: RawGain | None = None

    def apply(self, ledger: NodeWriter, settings: CameraSettings) -> None:
        """Write the features, format and region, and turn the camera's processing off."""
        self._raw_gain = raw_gain_law(ledger.nodes, settings.raw_gain)
        # Nodes unlock each other in an order that differs between models, hence two rounds.
        for _ in range(2):
            for name, value in settings.features.items():
                ledger.require_text(name, str(value), "features")
            self._choose_format(ledger, settings)
            self._turn_processing_off(ledger, settings)
        _set_region(ledger, settings.region)

    def expose(self, ledger: NodeWriter, exposure_us: float | None, gain_db: float | None) -> None:
        """Write whichever of the two is given."""
        if exposure_us is not None:
            name = ledger.nodes.first(*EXPOSURE_NODES) or EXPOSURE_NODES[0]
            tolerance_us = max(_EXPOSURE_TOLERANCE * exposure_us, _LINE_TIME_US)
            ledger.require(name, exposure_us, "exposure_us", tolerance_us)
        if gain_db is not None:
            write_gain(ledger, gain_db, self._raw_gain)

    def gain_db(self, ledger: NodeWriter) -> float | None:
        """Return the gain as the camera has it."""
        return read_gain(ledger, self._raw_gain)

    def exposure_us(self, nodes: Nodes) -> float | None:
        """Return the exposure as the camera has it."""
        return nodes.number(*EXPOSURE_NODES)

    @abstractmethod
    def describe(self, ledger: NodeWriter, state: CameraState) -> CameraState:
        """Return ``state`` with what its pixel format means filled in."""

    @abstractmethod
    def decode(self, payloads: Sequence[Payload], state: CameraState) -> dict[str, np.ndarray]:
        """Return a frame's parts as new arrays.

        Raises ``ValueError`` if bytes are missing, ``DeviceError`` if the format is another.
        """

    @abstractmethod
    def _choose_format(self, ledger: NodeWriter, settings: CameraSettings) -> None: ...

    @abstractmethod
    def _turn_processing_off(self, ledger: NodeWriter, settings: CameraSettings) -> None: ...


class ImageSetup(SensorSetup):
    """A 2D camera. ``black_level`` is what ``BlackLevel`` is raised to if it is 0."""

    def __init__(self, black_level: float | None = None) -> None:
        self._black_level = black_level
        self._byte_swapped: bool | None = None

    def describe(self, ledger: NodeWriter, state: CameraState) -> CameraState:
        known = pixel_format(state.pixel_format)
        if known is None:
            ledger.fault(
                "format",
                f"{state.pixel_format} cannot be recorded. Set 'pixel_format' to {KNOWN_FORMATS}.",
            )
            return state
        mosaics = [name for name in ledger.nodes.choices("PixelFormat") if name.startswith("Bayer")]
        if mosaics and known.bayer is None:
            ledger.warn(
                "mosaic",
                f"a colour sensor interpolates {known.name}, which blurs its noise. "
                f"Record its raw mosaic, such as {mosaics[-1]}.",
            )
        # A converter's counts stand in the upper bits of a 16-bit format. Older Point Grey models
        # do not say whether it has 10 or 12, and every clipped pixel reaches the lower ceiling.
        stated = ledger.nodes.first(*_CONVERTER_NODES)
        converter_bits = _converter_bits(stated and ledger.nodes.read(stated))
        unused_bits = 16 - (converter_bits or _FEWEST_CONVERTER_BITS)
        white_level = 2**16 - 2**unused_bits if known.bit_depth == 16 else None
        return replace(state, bit_depth=known.bit_depth, bayer=known.bayer, white_level=white_level)

    def decode(self, payloads: Sequence[Payload], state: CameraState) -> dict[str, np.ndarray]:
        image, known = payloads[0], pixel_format(state.pixel_format)
        if known is None or known != pixel_format(image.pixel_format):
            raise DeviceError(
                f"it is set to {state.pixel_format} but delivers {image.pixel_format}. "
                "Choose another 'pixel_format'."
            )
        counts = known.decode(image.data, image.width, image.height, image.padding_x)
        if known.bit_depth < 16:
            return {IMAGE: counts}
        if self._byte_swapped is None:
            self._byte_swapped = is_byte_swapped(counts)
        return {IMAGE: counts.byteswap(inplace=True) if self._byte_swapped else counts}

    def _choose_format(self, ledger: NodeWriter, settings: CameraSettings) -> None:
        nodes = ledger.nodes
        if settings.pixel_format is not None:
            ledger.require("PixelFormat", settings.pixel_format, "pixel_format")
        elif _bit_depth(nodes.read("PixelFormat")) == 8:
            deeper = [name for name in nodes.choices("PixelFormat") if _bit_depth(name) > 8]
            if deeper:
                ledger.warn("bits", f"it delivers 8 bits; 'pixel_format: {deeper[0]}' keeps more.")
        depths = nodes.choices("AdcBitDepth")
        if depths and "AdcBitDepth" not in settings.features:
            ledger.attempt("AdcBitDepth", max(depths, key=_converter_bits))

    def _turn_processing_off(self, ledger: NodeWriter, settings: CameraSettings) -> None:
        plain: dict[str, Value] = dict.fromkeys((*_AUTOMATICS, *_PROCESSING), False)
        plain |= {"ExposureMode": "Timed", "BslColorSpaceMode": "RGB"}
        if ledger.nodes.first(*_GAMMA_SWITCHES) is None:
            plain["Gamma"] = 1.0
            if ledger.nodes.read("Gamma") is None:
                ledger.warn(
                    "gamma",
                    "it has no gamma switch, so linear output is not confirmed. "
                    "'stenope calibrate noise' shows whether it is.",
                )
        switch_off(ledger, plain, settings)
        _level_white_balance(ledger, settings)
        if ledger.nodes.number("BlackLevel") == 0 and "BlackLevel" not in settings.features:
            self._lift_black_level(ledger)

    def _lift_black_level(self, ledger: NodeWriter) -> None:
        if self._black_level is not None and ledger.nodes.writable("BlackLevel"):
            ledger.require("BlackLevel", self._black_level, "features", self._black_level / 2)
        else:
            ledger.warn(
                "black", "BlackLevel is 0, which clips dark noise. Raise it under 'features'."
            )


def switch_off(ledger: NodeWriter, plain: Mapping[str, Value], settings: CameraSettings) -> None:
    """Give each node that the camera has its ``plain`` value, unless the rig file sets it."""
    for name, value in plain.items():
        # One maker's switch is another's enumeration.
        if value is False and "Off" in ledger.nodes.choices(name):
            value = "Off"
        if name not in settings.features:
            ledger.attempt(name, value)
        present, subject = ledger.nodes.read(name), f"processing {name}"
        ledger.faults.pop(subject, None)
        if present in (None, value):
            continue
        if name in settings.features:
            ledger.warn(subject, f"'features' sets {name} to {present}, which alters the noise.")
        else:
            ledger.fault(
                subject,
                f"{name} is still {present}, which alters the noise. Choose a raw "
                f"'pixel_format', or accept it with 'features: {{{name}: {present}}}'.",
            )


def _level_white_balance(ledger: NodeWriter, settings: CameraSettings) -> None:
    """Set each colour's ratio to 1: with the automatic off, it keeps what was last chosen."""
    nodes = ledger.nodes
    for colour in nodes.choices("BalanceRatioSelector"):
        subject, selected = f"BalanceRatio{colour}", ledger.attempt("BalanceRatioSelector", colour)
        if not selected or (name := nodes.first(*_BALANCE_NODES)) is None:
            continue
        if name not in settings.features:
            ledger.attempt(name, 1.0)
        ratio = ledger.held[subject] = nodes.number(name) or 0.0
        ledger.held.pop(name, None)
        ledger.warnings.pop(subject, None)
        if abs(ratio - 1) > _BALANCE_TOLERANCE:
            ledger.warn(subject, f"its white balance multiplies {colour.lower()} by {ratio:.3g}.")
    ledger.held.pop("BalanceRatioSelector", None)


def read_region(nodes: Nodes) -> Region:
    """Return the window that the camera is set to."""
    x, y, width, height = (
        int(nodes.number(name) or 0) for name in ("OffsetX", "OffsetY", "Width", "Height")
    )
    return Region(x=x, y=y, width=width, height=height)


def _set_region(ledger: NodeWriter, region: Region | None) -> None:
    """Offsets go to 0 first, since they limit the size."""
    for offset in ("OffsetX", "OffsetY"):
        ledger.attempt(offset, 0)
    if region is None:
        for size, largest in (("Width", "WidthMax"), ("Height", "HeightMax")):
            if (bounds := ledger.nodes.bounds(size)) and ledger.nodes.read(largest):
                ledger.attempt(size, int(bounds.high))
        return
    ledger.require("Width", region.width, "region")
    ledger.require("Height", region.height, "region")
    for offset, value in (("OffsetX", region.x), ("OffsetY", region.y)):
        if value:
            ledger.require(offset, value, "region")


def _bit_depth(name: Value | None) -> int:
    known = pixel_format(str(name))
    return known.bit_depth if known else 0


def _converter_bits(entry: Value | None) -> int:
    """Return the 12 of ``Bit12``, or 0."""
    return int("".join(filter(str.isdigit, str(entry))) or 0)

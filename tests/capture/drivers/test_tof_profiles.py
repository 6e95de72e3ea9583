"""The ToF profiles, against node maps modelled on each maker's documents."""

import pytest

from stenope.capture.devices import CameraState, RangeEncoding
from stenope.capture.drivers.nodes import NodeWriter
from stenope.capture.drivers.sensor_setup import read_region
from stenope.capture.drivers.spinnaker import SpinnakerNodes
from stenope.capture.drivers.tof_setup import TofSetup
from stenope.capture.rig_file import read_rig_file
from stenope.capture.settings import CameraSettings
from tests.capture.drivers.camera_models import Feature, Features, choice, fixed
from tests.capture.drivers.pyspin_stand_in import NodeMap, PySpin
from tests.capture.drivers.rigs import CONFIGS


def tof_camera(model, scale_mm, **features):
    """Only coordinate C has the true scale."""
    camera = Features(
        DeviceModelName=fixed(model),
        Width=fixed(640),
        Height=fixed(480),
        Scan3dCoordinateSelector=choice("CoordinateA", "CoordinateB", "CoordinateC"),
        Scan3dCoordinateScale=Feature(9.0, selector="Scan3dCoordinateSelector"),
        Scan3dCoordinateOffset=Feature(-8192.0, selector="Scan3dCoordinateSelector"),
        **features,
    )
    camera.values["Scan3dCoordinateScale", "CoordinateC"] = scale_mm
    camera.values["Scan3dCoordinateOffset", "CoordinateC"] = 0.0
    return camera


def components(*names):
    return {
        "ComponentSelector": choice(*names),
        "ComponentEnable": Feature(False, selector="ComponentSelector"),
        "PixelFormat": choice(
            "Coord3D_ABC32f", "Coord3D_C16", "Mono16", "Confidence16", selector="ComponentSelector"
        ),
    }


def helios():
    switches = ("SpatialFilter", "FlyingPixelsRemoval", "ConfidenceThreshold")
    return tof_camera(
        "HLT003S-001",
        0.25,
        PixelFormat=choice("Mono8", "Coord3D_C16", "Coord3D_ABCY16"),
        Scan3dOperatingMode=choice("Distance1250mmSingleFreq", "Distance5000mmMultiFreq"),
        ExposureTimeSelector=choice("Exp250Us", "Exp62_5Us", "Exp1000Us"),
        ConversionGain=choice("High", "Low"),
        Scan3dImageAccumulation=Feature(4, low=1),
        **{f"Scan3d{name}Enable": Feature(True) for name in switches},
    )


def blaze():
    switches = ("SpatialFilter", "TemporalFilter", "OutlierRemoval", "AmbiguityFilter")
    return tof_camera(
        "blaze-101",
        0.152,
        **components("Intensity", "Range", "Confidence"),
        **{name: Feature(True) for name in (*switches, "GammaCorrection")},
        HDRMode=choice("On", "Off"),
        OperatingMode=choice("ShortRange", "LongRange"),
        ExposureTime=Feature(1000.0, low=50.0, high=1000.0),
        ConfidenceThreshold=Feature(32),
        DepthMin=Feature(300),
        DepthMax=Feature(5000, high=9990),
        DistortionCorrection=Feature(True),
        Scan3dInvalidDataFlag=fixed(True),
        Scan3dInvalidDataValue=Feature(7.0),
        Scan3dFocalLength=fixed(510.0),
        Scan3dPrincipalPointU=fixed(320.5),
        Scan3dPrincipalPointV=fixed(239.0),
    )


def visionary():
    return tof_camera(
        "Visionary-T Mini AP",
        0.25,
        **components("Intensity", "Range"),
        Scan3dDataFilterSelector=choice("IsolatedPixel", "RangeLimits", "Ambiguity"),
        Scan3dDataFilterEnable=Feature(True, selector="Scan3dDataFilterSelector"),
        Scan3dInvalidDataValue=fixed(0.0),
    )


def set_up(camera, settings):
    """Return the camera's state and ledger; ``settings`` may name an example rig file."""
    if isinstance(settings, str):
        settings = read_rig_file(CONFIGS / f"tof-{settings}.yaml").settings
    nodes, setup = SpinnakerNodes(PySpin([]), NodeMap(camera)), TofSetup()
    ledger = NodeWriter("Camera tof", nodes)
    setup.apply(ledger, settings)
    setup.expose(ledger, settings.exposure_us, settings.gain_db)
    state = CameraState(
        "1", "", camera["PixelFormat"], 0, read_region(nodes), setup.exposure_us(nodes)
    )
    return setup.describe(ledger, state), ledger


def test_helios():
    camera = helios()
    state, ledger = set_up(camera, "helios")
    assert ledger.faults == ledger.warnings == {}
    assert state.range_encoding == RangeEncoding(scale_m=0.00025, invalid=65535)
    assert (state.pixel_format, state.exposure_us) == ("Coord3D_ABCY16", 1000)
    assert not any(camera[name] for name in camera.features if name.endswith("Enable"))
    assert (camera["Scan3dImageAccumulation"], ledger.held["ConversionGain"]) == (1, "Low")


def test_a_helios_takes_only_its_own_exposures():
    state, _ = set_up(helios(), CameraSettings(exposure_us=62.5))
    assert (state.exposure_us, state.pixel_format) == (62.5, "Coord3D_ABCY16")
    _, ledger = set_up(helios(), CameraSettings(exposure_us=500))
    assert "one of 62.5, 250, 1000" in ledger.faults["ExposureTime"]


def test_blaze():
    camera = blaze()
    state, ledger = set_up(camera, "blaze")
    assert ledger.faults == ledger.warnings == {}
    assert state.range_encoding.scale_m == pytest.approx(0.000152)
    assert state.range_encoding.invalid == 7
    assert state.range_encoding.intrinsics_px == (510, 510, 320.5, 239)
    assert not (camera["TemporalFilter"] or camera["GammaCorrection"])
    assert (camera["HDRMode"], camera["ConfidenceThreshold"]) == ("Off", 0)
    assert (camera["DepthMin"], camera["DepthMax"]) == (0, 9990)
    assert ledger.held["DistortionCorrection"] is True
    formats = {"Range": "Coord3D_C16", "Intensity": "Mono16", "Confidence": "Confidence16"}
    for component, pixel_format in formats.items():
        assert camera.selected("ComponentEnable", component)
        assert camera.selected("PixelFormat", component) == pixel_format


def test_visionary_t():
    camera = visionary()
    state, ledger = set_up(camera, "visionary-t")
    assert ledger.faults == ledger.warnings == {}
    assert (state.exposure_us, state.range_encoding.invalid) == (None, 0)
    for name in camera.features["Scan3dDataFilterSelector"].choices:
        assert not camera.selected("Scan3dDataFilterEnable", name)


def test_another_camera_is_read_by_the_standard_names():
    camera = tof_camera(
        "Depth 3000",
        0.01,
        **components("Range"),
        Scan3dDistanceUnit=choice("Inch"),
        Scan3dCoordinateSystem=choice("Spherical"),
    )
    camera.values["Scan3dCoordinateOffset", "CoordinateC"] = 10.0
    state, ledger = set_up(camera, CameraSettings())
    encoding = state.range_encoding
    assert (encoding.scale_m, encoding.offset_m) == pytest.approx((0.000254, 0.254))
    assert encoding.radial
    assert "not confirmed" in ledger.warnings["filters"]


def test_a_filter_that_stays_on_and_a_range_without_length_are_faults():
    camera = blaze()
    camera.features["TemporalFilter"].ignores_writes = True
    camera.features["Scan3dOutputMode"] = choice("UncalibratedC")
    faults = " ".join(set_up(camera, "blaze")[1].faults.values())
    assert "TemporalFilter is still True" in faults
    assert "no known length" in faults


def test_a_helios_with_hdr_has_it_turned_off_or_says_that_it_is_on():
    camera = helios()
    camera.features["Scan3dHDRMode"] = choice("StandardHDR", "Off")
    _, ledger = set_up(camera, "helios")
    assert (camera["Scan3dHDRMode"], ledger.warnings) == ("Off", {})
    _, ledger = set_up(camera, CameraSettings(features={"Scan3dHDRMode": "StandardHDR"}))
    assert "sets Scan3dHDRMode to StandardHDR" in str(ledger.warnings)

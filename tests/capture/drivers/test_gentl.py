"""The harvesters driver, against the two producers that come in genicam's wheels."""

import gc
import signal
import subprocess
import sys
import time
import weakref
from contextlib import closing

import numpy as np
import pytest

from stenope.capture.devices import AMPLITUDE, IMAGE, RANGE, RangeEncoding
from stenope.model.errors import DeviceError
from tests.capture.drivers.rigs import (
    TLSIMU_SERIALS,
    free_genicam,
    shoot,
    tlsimu,
    triggered_genicam,
    viky,
)

gentl = pytest.importorskip("genicam.gentl")
harvesters = pytest.importorskip("harvesters.core")

XML_HEAD = """<RegisterDescription ModelName="Stream" VendorName="Test" StandardNameSpace="None"
    SchemaMajorVersion="1" SchemaMinorVersion="1" SchemaSubMinorVersion="0"
    MajorVersion="1" MinorVersion="0" SubMinorVersion="0"
    ProductGuid="11111111-2222-3333-4444-555555555555"
    VersionGuid="11111111-2222-3333-4444-555555555555"
    xmlns="http://www.genicam.org/GenApi/Version_1_1">"""


def test_a_multi_part_frame_gives_range_and_amplitude(bench):
    with bench.rig(free_genicam("tof")) as rig, rig.streaming():
        (frame,) = shoot(rig)
    assert rig.states["0"].range_encoding == RangeEncoding(scale_m=0.001)
    assert set(frame.parts) == {RANGE, AMPLITUDE}
    assert frame.parts[RANGE].dtype == np.float32
    # viky shows a ball of radius 20 on a flat ground; its x and y planes would vary everywhere.
    raised = frame.parts[RANGE] > 0
    assert 0 < raised.mean() < 0.5
    assert frame.parts[RANGE].max() < 60


def test_colour_comes_as_rgb_without_alpha(bench):
    strongest = []
    for serial in ("0", "1", "2"):  # viky's red, green and blue cameras
        with bench.rig(free_genicam("array", cameras=[serial])) as rig, rig.streaming():
            image = shoot(rig)[0].parts[IMAGE]
        assert image.shape == (100, 120, 3)
        strongest.append(image.sum(axis=(0, 1)).argmax())
    assert strongest == [0, 1, 2]


def test_a_free_camera_gives_a_frame_from_after_the_request(bench):
    with bench.rig(free_genicam("array")) as rig, rig.streaming():
        (first,) = shoot(rig)
        for _ in range(20):  # In steps, since a busy computer may hold the simulator up as well.
            time.sleep(0.02)
        (second,) = shoot(rig)
    assert second.frame_id - first.frame_id > 2


def test_a_format_that_is_accepted_but_not_delivered_is_refused(bench):
    with (
        bench.rig(triggered_genicam(settings={"pixel_format": "Mono12"})) as rig,
        rig.streaming(),
        pytest.raises(DeviceError, match="A_0: it is set to Mono12 but delivers Mono8"),
    ):
        shoot(rig)


def test_what_a_camera_lacks_is_named(bench):
    values = free_genicam("array", trigger={"mode": "software"}, settings={"gain_db": 3})
    with pytest.raises(DeviceError, match=r"(?s)takes no trigger.*Gain cannot be 3"):
        bench.rig(values).__enter__()
    with pytest.raises(DeviceError, match="Mono8 holds no range"):
        bench.rig(triggered_genicam(kind="tof", settings={})).__enter__()


def test_producers_that_are_missing_or_broken_are_named(bench):
    values = {"kind": "array", "driver": "genicam", "cameras": ["1"]}
    with pytest.raises(DeviceError, match="No GenTL producer is registered"):
        bench.rig(values).__enter__()
    (bench.folder / "broken.cti").write_text("no library")
    with pytest.raises(DeviceError, match=r"broken\.cti cannot be loaded"):
        bench.rig(values | {"producers": ["broken.cti"]}).__enter__()


def test_ctrl_c_still_raises_once_a_camera_is_open(bench):
    before = signal.getsignal(signal.SIGINT)
    with bench.rig(free_genicam("array")):
        assert signal.getsignal(signal.SIGINT) is before


# https://github.com/genicam/harvesters/issues/276
def test_chunks_are_off_unless_asked_for_and_the_frame_says_so(bench, monkeypatch):
    fetched = []
    monkeypatch.setattr(
        harvesters.ImageAcquirer,
        "_update_chunk_data",
        lambda self, buffer, is_manual: fetched.append(buffer.is_containing_chunk_data()),
    )
    with bench.rig(free_genicam("array")) as rig, rig.streaming():
        (frame,) = shoot(rig)
    assert fetched
    assert not any(fetched)
    assert not frame.metadata_from_frame
    asking = free_genicam("array", settings={"features": {"ChunkModeActive": True}})
    with bench.rig(asking) as rig, rig.streaming():
        assert shoot(rig)[0].complete
    assert fetched[-1]


# https://github.com/genicam/harvesters/issues/418
def test_incomplete_buffers_are_reported_and_never_extend_the_wait(bench, monkeypatch):
    with bench.rig(free_genicam("array")) as rig, rig.streaming():
        monkeypatch.setattr(gentl.Buffer, "is_complete", lambda self: False)
        assert rig.cameras["0"].grab(0.2) is None
        assert not shoot(rig)[0].complete


# https://github.com/genicam/harvesters/issues/246
def test_a_camera_can_be_opened_again_after_its_teardown_failed(bench, monkeypatch):
    def fail(self):
        raise gentl.IoException("the cable was pulled")

    values = triggered_genicam()
    with monkeypatch.context() as pulled:
        pulled.setattr(harvesters.ImageAcquirer, "_release_remote_device", fail)
        with bench.rig(values) as rig, rig.streaming():
            shoot(rig)
    with bench.rig(values) as rig, rig.streaming():
        assert all(frame.complete for frame in shoot(rig))


# https://github.com/genicam/harvesters/issues/248
def test_one_acquirer_serves_every_take_and_is_freed(bench, monkeypatch):
    created, create = [], harvesters.Harvester.create

    def counted(self, key):
        acquirer = create(self, key)
        created.append(weakref.ref(acquirer))
        return acquirer

    monkeypatch.setattr(harvesters.Harvester, "create", counted)
    with bench.rig(triggered_genicam(cameras=TLSIMU_SERIALS[:1])) as rig:
        for _ in range(3):
            with rig.streaming():
                shoot(rig)
    gc.collect()
    assert [reference() for reference in created] == [None]


# https://github.com/genicam/harvesters/issues/47
def test_using_a_closed_camera_or_leaving_one_open_does_not_crash_python(bench):
    script = """
import sys
from stenope.capture.assembly import assemble_rig
from stenope.capture.rig_file import read_rig_file
from stenope.model.errors import DeviceError

with assemble_rig(read_rig_file(sys.argv[1])) as rig:
    pass
try:
    rig.adjust(gain_db=1)
except DeviceError as error:
    print(error)
rig.__enter__().cameras["0"].start()
"""
    command = [sys.executable, "-c", script, bench.file(free_genicam("tof"))]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode == 0, ended.stderr
    assert "Camera 0 must be opened" in ended.stdout


def test_a_producer_that_fails_to_list_is_named_and_hides_no_other(bench, monkeypatch):
    def open_systems(self):
        if any("viky" in path for path in self.files):
            raise gentl.IoException("no driver")
        usual(self)

    usual = harvesters.Harvester._open_systems
    monkeypatch.setattr(harvesters.Harvester, "_open_systems", open_systems)
    values = triggered_genicam(producers=[viky(), tlsimu()])
    with bench.rig(values) as rig, rig.streaming():
        assert all(frame.complete for frame in shoot(rig))
    with pytest.raises(DeviceError, match=r"not found.*viky\.cti failed while it listed"):
        bench.rig(values | {"cameras": ["0"]}).__enter__()


def test_a_start_that_fails_half_way_is_undone(bench, monkeypatch):
    def start(self):
        usual(self)
        raise gentl.IoException("no buffers")

    usual = harvesters.ImageAcquirer.start
    with bench.rig(triggered_genicam()) as rig:
        with monkeypatch.context() as failing, pytest.raises(DeviceError, match="could not start"):
            failing.setattr(harvesters.ImageAcquirer, "start", start)
            rig.streaming().__enter__()
        assert not rig.cameras[TLSIMU_SERIALS[0]]._acquirer.is_acquiring()


@pytest.mark.parametrize("features", [{}, {"GevSCPSPacketSize": 1500}])
def test_the_stream_resends_and_finds_its_packet_size_unless_given_one(
    bench, monkeypatch, features
):
    from genicam import genapi

    names = ("StreamPacketResendEnable", "StreamAutoNegotiatePacketSize")
    booleans = "".join(f'<Boolean Name="{name}"><Value>0</Value></Boolean>' for name in names)
    stream = genapi.NodeMap()
    stream.load_xml_from_string(f"{XML_HEAD}{booleans}</RegisterDescription>")
    monkeypatch.setattr(harvesters.DataStream, "node_map", stream, raising=False)
    with closing(bench.rig(free_genicam("array", settings={"features": features}))) as rig:
        assert rig.open_cameras() == []
    assert [stream.get_node(name).value for name in names] == [True, not features]

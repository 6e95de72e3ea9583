"""Cameras as sets of GenICam nodes, with the ranges and locks of real ones."""

import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np


def now(value):
    return value() if callable(value) else value


@dataclass
class Feature:
    """A node. Everything but its value may be a function of the camera's present state."""

    value: Any = None
    choices: Any = None
    low: Any = 0
    high: Any = 2**32
    step: Any = 1
    writable: Any = True
    readable: Any = True
    selector: str | None = None
    command: Any = None
    ignores_writes: bool = False


class Refused(Exception):
    pass


class Features:
    """A node map that enforces access modes, types, ranges and increments."""

    def __init__(self, **features):
        self.features = features
        self.values, self.written_s = {}, {}

    def _slot(self, name):
        selector = self.features[name].selector
        return name, selector and self[selector]

    def __getitem__(self, name):
        return self.values.get(self._slot(name), now(self.features[name].value))

    def selected(self, name, selection):
        return self.values.get((name, selection), now(self.features[name].value))

    def __setitem__(self, name, value):
        feature = self.features[name]
        if not now(feature.writable):
            raise Refused(f"{name} is not writable")
        if type(value) is not type(now(feature.value)):
            raise TypeError(f"{name} takes no {type(value).__name__}")
        if feature.choices is not None and value not in now(feature.choices):
            raise Refused(f"{name} has no entry {value}")
        if type(value) in (int, float):
            if not now(feature.low) <= value <= now(feature.high):
                raise Refused(f"{name} is out of range")
            if type(value) is int and (value - now(feature.low)) % feature.step:
                raise Refused(f"{name} is off its increment")
        if not feature.ignores_writes:
            self.values[self._slot(name)] = value
            self.written_s[name] = time.monotonic()

    def execute(self, name):
        if not now(self.features[name].writable):
            raise Refused(f"{name} cannot be executed")
        self.features[name].command()


def choice(*entries, **options):
    return Feature(entries[0], entries, **options)


def fixed(value):
    return Feature(value, writable=False)


def pack(counts, pixel_format, byte_order="<"):
    """Return the bytes that a camera sends for these counts."""
    if pixel_format.endswith(("8", "8Packed")):
        return counts.astype(np.uint8).tobytes()
    if pixel_format.endswith("16"):
        return counts.astype(f"{byte_order}u2").tobytes()
    packed = bytearray()
    for first, second in counts.reshape(-1, 2).tolist():
        if pixel_format.endswith("12p"):
            packed += (first | second << 12).to_bytes(3, "little")
        else:
            packed += bytes([first >> 4, (second & 15) << 4 | first & 15, second >> 4])
    return bytes(packed)


class FlirCamera:
    """A Blackfly S, or with ``older`` a Grasshopper3, as its factory leaves it."""

    def __init__(self, serial, older=False, gige=False, size=(64, 48), first_id=0, model=None):
        self.serial, self.older, self.size = serial, older, size
        self.streaming = self.busy = self.unplugged = False
        self.queue, self.sent, self.spoil = deque(), [], 0
        self.next_id, self.clock_ns = first_id, int(serial) * 1000
        self.secondaries, self.port = [], 1
        self.cannot_start, self.byte_order = False, "<"
        self.looks_to_arm = self.unarmed_looks = 0
        self.deaf_s = 0.0  # For how long after TriggerMode=On it ignores triggers.
        self.scene = lambda rng, shape: rng.integers(0, 4096, shape)
        model = model or ("Grasshopper3 GS3" if older else "Blackfly S BFS")
        self.nodes = Features(**self._sensor(), **self._trigger(), **self._processing())
        self.nodes.features["DeviceModelName"] = fixed(model)
        if older:
            del self.nodes.features["AdcBitDepth"]
        if gige:
            self.nodes.features |= self._ptp()
        self.device = Features(
            DeviceSerialNumber=fixed(serial),
            DeviceModelName=fixed(model),
            DeviceType=choice("GigEVision" if gige else "USB3Vision", writable=False),
        )
        self.stream = Features(
            StreamBufferHandlingMode=choice("NewestOnly", "OldestFirst"),
            StreamBufferCountMode=choice("Auto", "Manual"),
            StreamBufferCountManual=Feature(
                3, low=3, writable=lambda: self.stream["StreamBufferCountMode"] == "Manual"
            ),
        )

    def _stopped(self):
        return not self.streaming

    def _is(self, name, value):
        return lambda: self.nodes[name] == value

    def _sensor(self):
        formats = [
            family + depth
            for family in ("Mono", "BayerRG")
            for depth in ("8", "12Packed" if self.older else "12p", "16")
        ]
        rate_switch = "AcquisitionFrameRateEnabled" if self.older else "AcquisitionFrameRateEnable"
        counter = "FrameCounter" if self.older else "FrameID"
        features = {
            "PixelFormat": choice(*formats, writable=self._stopped),
            "PayloadSize": fixed(lambda: self.nodes["Width"] * self.nodes["Height"] * 2),
            "AdcBitDepth": choice("Bit10", "Bit12", writable=self._stopped),
            "AcquisitionMode": choice("Continuous", "SingleFrame"),
            rate_switch: Feature(True),
            "ExposureAuto": choice("Continuous", "Off"),
            "ExposureTime": Feature(
                15000.0,
                low=6.0,
                high=lambda: 16000.0 if self.nodes[rate_switch] else 3e7,
                writable=self._is("ExposureAuto", "Off"),
            ),
            "GainAuto": choice("Continuous", "Off"),
            "Gain": Feature(3.0, low=0.0, high=47.99, writable=self._is("GainAuto", "Off")),
            "BalanceRatioSelector": choice("Red", "Blue"),
            "BalanceRatio": Feature(1.12, low=0.25, high=4.0, selector="BalanceRatioSelector"),
            "BlackLevel": Feature(0.0, low=0.0, high=10.0),
            "DeviceTemperature": fixed(41.5),
            "DeviceLinkThroughputLimit": Feature(380_000_000, low=80_000, high=5e8, step=16_000),
            "UserSetSelector": choice("UserSet0", "Default"),
            "UserSetLoad": Feature(
                command=lambda: self.nodes.values.clear(), writable=self._stopped
            ),
            "ChunkModeActive": Feature(False, writable=self._stopped),
            "ChunkSelector": choice("Image", counter, "Timestamp", "ExposureTime", "Gain"),
            "ChunkEnable": Feature(False, selector="ChunkSelector", writable=self._stopped),
        }
        for (size, offset), full in zip(
            (("Width", "OffsetX"), ("Height", "OffsetY")), self.size, strict=True
        ):
            features[f"{size}Max"] = fixed(full)
            features[size] = Feature(
                full, low=8, high=self._room(full, offset), step=4, writable=self._stopped
            )
            features[offset] = Feature(0, high=self._room(full, size), step=2)
        return features

    def _room(self, full, taken):
        return lambda: full - self.nodes[taken]

    def _trigger(self):
        lines = ("Line0", "Line1", "Line2", "Line3")
        untriggered = self._is("TriggerMode", "Off")
        return {
            "TriggerSelector": choice("FrameStart", "AcquisitionStart"),
            "TriggerMode": choice("Off", "On"),
            "TriggerSource": choice(*lines, "Software", "Action0", writable=untriggered),
            "TriggerActivation": choice("FallingEdge", "RisingEdge"),
            "TriggerOverlap": choice(
                "Off", "ReadOut", writable=self._is("TriggerMode", "On") if self.older else True
            ),
            "TriggerSoftware": Feature(command=lambda: self.triggered("Software")),
            "LineSelector": choice(*lines),
            "LineMode": choice("Input", "Output", selector="LineSelector"),
            "LineSource": choice(
                "Off",
                "ExposureActive",
                selector="LineSelector",
                writable=self._is("LineMode", "Output"),
            ),
            "V3_3Enable": Feature(False, selector="LineSelector"),
        }

    def _processing(self):
        if self.older:
            switches = ("GammaEnabled", "SharpnessEnabled", "pgrDefectPixelCorrectionEnable")
            automatics = {"pgrExposureCompensationAuto": choice("Continuous", "Off")}
            return {name: Feature(True) for name in switches} | automatics
        return {
            "GammaEnable": Feature(True),
            "IspEnable": Feature(True, writable=self._stopped),
            "SharpeningEnable": Feature(True, writable=self._is("IspEnable", True)),
            "DefectCorrectStaticEnable": Feature(True),
            "BalanceWhiteAuto": choice("Continuous", "Off"),
        }

    def _ptp(self):
        self.ptp_states = ["Master" if self.serial.endswith("1") else "Slave"]
        self.clock_ns, self.ptp_offset_ns = 0, 120

        def latch():
            state = self.ptp_states.pop(0) if len(self.ptp_states) > 1 else self.ptp_states[0]
            self.nodes.values["GevIEEE1588StatusLatched", None] = state

        def latch_time():
            self.nodes.values["TimestampLatchValue", None] = self.time_ns()

        return {
            "GevSCPSPacketSize": Feature(1400, low=576, high=9000, step=4),
            "GevIEEE1588": Feature(False),
            "GevIEEE1588DataSetLatch": Feature(command=latch),
            "GevIEEE1588StatusLatched": choice(
                *("Disabled", "Initializing", "Listening", "Uncalibrated", "Master", "Slave"),
                writable=False,
            ),
            "GevIEEE1588OffsetFromMasterLatched": fixed(lambda: self.ptp_offset_ns),
            "TimestampLatch": Feature(command=latch_time),
            "TimestampLatchValue": fixed(0),
            "ActionDeviceKey": Feature(0, readable=False),
            "ActionGroupKey": Feature(0),
            "ActionGroupMask": Feature(0),
        }

    def needs_arming(self, looks):
        """Be like a LUCID camera, which is not ready for a while after a start or a frame."""

        def armed():
            self.unarmed_looks = max(self.unarmed_looks - 1, 0)
            return not self.unarmed_looks

        self.looks_to_arm = looks
        self.nodes.features["TriggerArmed"] = fixed(armed)

    def time_ns(self):
        return self.clock_ns + time.perf_counter_ns()

    def has_chunk(self, name):
        return self.nodes["ChunkModeActive"] and self.nodes.selected("ChunkEnable", name)

    def triggered(self, source, time_ns=None):
        nodes = self.nodes
        if not (
            self.streaming and nodes["TriggerMode"] == "On" and nodes["TriggerSource"] == source
        ):
            return
        if self.unarmed_looks or time.monotonic() < nodes.written_s["TriggerMode"] + self.deaf_s:
            return
        self.unarmed_looks = self.looks_to_arm
        pixel_format, shape = nodes["PixelFormat"], (nodes["Height"], nodes["Width"])
        counts = self.scene(np.random.default_rng([int(self.serial), self.next_id]), shape)
        counts = {"8": counts >> 4, "6": counts << 4}.get(
            pixel_format.removesuffix("Packed")[-1], counts
        )
        self.sent.append(counts)
        self.queue.append(
            {
                "data": pack(counts, pixel_format, self.byte_order),
                "format": pixel_format.replace("RGB8Packed", "RGB8"),
                "shape": shape,
                "incomplete": self.spoil > 0,
                "FrameID": self.next_id,
                "Timestamp": time_ns or self.time_ns(),
                "ExposureTime": nodes["ExposureTime"],
                "Gain": nodes["Gain"] if "Gain" in nodes.features else 0.0,
            }
        )
        self.next_id, self.spoil = self.next_id + 1, max(self.spoil - 1, 0)
        for output, camera, line in self.secondaries:
            if nodes.selected("LineSource", output) == "ExposureActive":
                camera.triggered(line)

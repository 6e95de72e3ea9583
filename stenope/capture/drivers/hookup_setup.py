"""Tying a GenICam camera into its rig: its trigger, its output line and its share of a link."""

from stenope.capture.devices import TriggerWiring
from stenope.capture.drivers.nodes import NodeWriter

_SOURCES = {"software": "Software", "action": "Action0"}
_EDGES = {"rising": "RisingEdge", "falling": "FallingEdge"}


def release_trigger(ledger: NodeWriter) -> None:
    """Turn triggering and the frame-rate limit off; either locks or limits other settings."""
    ledger.attempt("TriggerSelector", "FrameStart")
    ledger.attempt("TriggerMode", "Off")
    ledger.attempt("AcquisitionFrameRateAuto", "Off")
    ledger.attempt("AcquisitionFrameRateEnable", False)
    ledger.attempt("AcquisitionFrameRateEnabled", False)
    if ledger.nodes.read("AcquisitionMode") is not None:
        ledger.require("AcquisitionMode", "Continuous")


def hook_up(ledger: NodeWriter, hookup: TriggerWiring) -> None:
    """Apply ``hookup`` to a camera whose trigger is released."""
    if hookup.link_share_mb_s is not None:
        _limit_throughput(ledger, hookup.link_share_mb_s)
    if hookup.output_line is not None:
        _signal_exposures(ledger, hookup.output_line, hookup.power_line)
    if hookup.source == "free":
        return
    if ledger.nodes.read("TriggerMode") is None:
        ledger.fault("TriggerMode", "it takes no trigger. Set the trigger's 'mode' to free.")
    else:
        _await_triggers(ledger, hookup)


def _await_triggers(ledger: NodeWriter, hookup: TriggerWiring) -> None:
    line = hookup.input_line
    if line is not None and ledger.attempt("LineSelector", line):
        ledger.attempt("LineMode", "Input")
    # Some models take a setting only with triggering off, others only with it on.
    for mode in ("Off", "On"):
        ledger.require("TriggerMode", mode)
        source = line or _SOURCES[hookup.source]
        ledger.require("TriggerSource", source, "input_line" if line else "mode")
        if line is not None:
            ledger.require("TriggerActivation", _EDGES[hookup.edge], "edge")
        # Without overlap, a trigger that comes during readout is ignored.
        if "ReadOut" in ledger.nodes.choices("TriggerOverlap"):
            _overlap(ledger, needed=line is not None)


def _overlap(ledger: NodeWriter, needed: bool) -> None:
    if needed or ledger.nodes.writable("TriggerOverlap"):
        ledger.require("TriggerOverlap", "ReadOut")


def _signal_exposures(ledger: NodeWriter, line: str, power_line: str | None) -> None:
    if ledger.require("LineSelector", line, "output_line"):
        ledger.require("LineMode", "Output", "output_line")
        ledger.require("LineSource", "ExposureActive", "output_line")
    if power_line is not None and ledger.require("LineSelector", power_line, "power_line"):
        ledger.require("V3_3Enable", True, "power_line")


def _limit_throughput(ledger: NodeWriter, share_mb_s: float) -> None:
    ledger.attempt("DeviceLinkThroughputLimitMode", "On")
    bounds = ledger.nodes.bounds("DeviceLinkThroughputLimit")
    if bounds is None:
        ledger.warn("link", "it cannot limit its throughput, so it may crowd its link.")
        return
    limit = min(share_mb_s * 1e6, bounds.high)
    limit -= (limit - bounds.low) % (bounds.step or 1)
    ledger.require("DeviceLinkThroughputLimit", int(limit), "links_mb_s", 0.02 * abs(limit))

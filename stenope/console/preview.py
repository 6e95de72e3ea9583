"""The newest frames of the rig, as often as the work in hand can spare."""

import time
from typing import Any

from stenope.console import pictures
from stenope.console.live_rig import PREVIEW_RATE_HZ
from stenope.console.session import ConsoleSession
from stenope.model.board import Board

_BUSY_RATE_HZ = 1.0
_RECORDING_PAUSE_S = 0.4
_PATIENCE_S = 0.5
_POLL_S = 0.01


def next_preview(
    console: ConsoleSession, after: str, view: str | None, board: Board | None, focus: str | None
) -> dict[str, Any]:
    """Wait a little for frames that are newer than ``after``, and return them as pictures.

    Args:
        after: the ``serial`` of the preview that the caller has. Only that comes back if there
            is nothing newer.
        view: the camera to enlarge; by default all are shown.
        board: to be looked for.
        focus: a camera whose focus is measured as well. All at once would slow the preview.
    """
    live, job = console.live, console.jobs.running("rig")
    if job and job.kind != "rail":
        # A take never waits for its preview, but the two do share the processor.
        time.sleep(_RECORDING_PAUSE_S)
    live.keep_previewing(_BUSY_RATE_HZ if console.jobs.running("computer") else PREVIEW_RATE_HZ)
    behind = board is not None and view is None and console.board.is_behind(live.latest.copy())
    serial = _await_frames(console, "" if behind else after)
    frames, states = live.latest.copy(), live.states
    names = [view] if view in states else list(states)
    searched = {name: frames[name] for name in names if name in frames}
    board = board if live.config.kind != "tof" else None
    # A board take's frames stay for seconds, in which every camera's turn can come.
    if (
        not frames
        or not states
        or (serial == after and not (board and console.board.is_behind(searched)))
    ):
        return {"serial": after}
    shown: dict[str, Any] = {"serial": serial}
    if view in states:
        shown["view"] = view in frames and pictures.enlarged(frames[view], states[view])
    else:
        each = [frames.get(name) for name in names]
        shown["sheet"] = pictures.sheet(each, list(states.values()), pictures.grid_of(live.config))
    if focus in frames and focus in states and live.config.kind != "tof":
        shown["focus"] = {focus: pictures.focus_of(frames[focus], states[focus])}
    if board:
        # Of an outside source's frames, a take keeps only some.
        recorded = live.recording == "board" and live.config.trigger.mode != "external"
        console.board.look(searched, board, recorded)
        if live.recording is None:
            console.board.catch_up()
        shown["board"] = {name: console.board.summary(name, frames.get(name)) for name in names}
    return shown


def _await_frames(console: ConsoleSession, after: str) -> str:
    """Return when a new set has come and no more of it is arriving, or when the time is up."""
    deadline_s, earlier = time.monotonic() + _PATIENCE_S, None
    while True:
        frames = console.live.latest.copy().values()
        serial = str(max((frame.arrived_ns for frame in frames), default=after))
        if after != serial == earlier or time.monotonic() > deadline_s:
            return serial
        earlier = serial
        time.sleep(_POLL_S)

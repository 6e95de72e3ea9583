"""Under each simulated fault, what is shown while the cameras run is what was planted."""

import re
import time
from collections import Counter

import pytest

from stenope.capture.pairing import Pairer
from stenope.capture.simulated.camera import SimulatedCamera
from stenope.capture.simulated.link import Link
from stenope.capture.takes import TakeMonitor, TakePlan, TakeRun
from stenope.console.live_rig import LiveRig
from tests.capture.rigs import last_take, opened, rig_file
from tests.console.actions import do, expect, numbers, press
from tests.console.client import until

EXTERNAL = {"mode": "external", "rate_hz": 10, "timeout_s": 30}


@pytest.fixture
def planted(monkeypatch):
    """For each trigger of a link, the frames that it sent, by the link."""
    sent, carry = {}, Link.carry

    def noting(link, *arguments):
        frames = carry(link, *arguments)
        sent.setdefault(link, []).append(frames)
        return frames

    monkeypatch.setattr(Link, "carry", noting)
    return sent


def lost(triggers):
    return sum(not any(frame.complete for frame in frames) for frames in triggers)


@pytest.mark.parametrize("trigger", [{"timeout_s": 0.05}, EXTERNAL], ids=["software", "external"])
@pytest.mark.parametrize(
    "faults",
    [
        {"dropped": 0.2},
        {"ignored": 0.3},
        {"ignore_every": 5},
        {"incomplete": 0.98},
        {"repeated": 0.5},
        {"late": 0.1, "late_s": 0.08},
        {"overtaken": 0.2, "late_s": 0.08},
        {"silent": [9, 20]},
    ],
    ids=lambda faults: next(iter(faults)),
)
def test_counts_are_within_two_triggers_of_the_planted_ones(
    tmp_path, planted, faults, trigger, monkeypatch
):
    trigger = trigger | {"rate_hz": 20} if trigger is EXTERNAL else trigger
    samples, received, receive = [], [], Pairer.receive
    monkeypatch.setattr(Pairer, "receive", lambda *given: received.append(receive(*given)))

    def sample(step, share):
        links = [list(triggers) for triggers in list(planted.values())]
        sent = [frames for triggers in links for frames in triggers]
        now_ns, counts = time.perf_counter_ns(), watch.counts
        # A busy computer may lag behind the frames that have come, by any number of them.
        if len(received) < sum(one.arrived_ns <= now_ns for frames in sent for one in frames):
            return
        triggers = max(map(len, links), default=0)
        samples.append((counts.triggers - triggers, counts.lost_frames - lost(sent)))
        assert counts.lost["left"] == 0
        if triggers >= 30 and len(samples) > 5:
            watch.stop.set()

    watch = TakeMonitor(sample)
    with opened(rig_file(tmp_path, faults=faults, trigger=trigger)) as rig:
        TakeRun(
            rig, TakePlan(None, interval_s=0 if "mode" in trigger else 0.02), lambda *_: None, watch
        ).run()
    assert max(abs(error) for errors in samples for error in errors) <= 2, samples


def test_the_header_counts_drops_and_the_true_rate(page, serve, tmp_path, planted):
    console = serve(rig_file(tmp_path, faults={"ignore_every": 5}, trigger={"timeout_s": 1}))
    page.goto(console.url)
    expect(page.locator("#losses")).to_contain_text("Camera right does not answer some triggers")
    expect(page.locator("#gauge-cameras")).to_have_text("1 of 2")

    def shown(gauge):
        return max(numbers(page.inner_text(f"#gauge-{gauge}")), default=0)

    def dropped():
        return sum(map(lost, list(planted.values())))

    until(lambda: 4 <= (count := shown("dropped")) <= dropped() <= count + 1)
    # Five triggers take 0.4 s and one timeout.
    assert until(lambda: (rate := shown("rate")) > 1.5 and rate) < 5 / 1.4 + 1
    before = dropped()
    console.post("record", purpose="scene", frames=10_000).raise_for_status()
    expect(page.locator(".job")).to_contain_text(re.compile(r"[1-9]\d* dropped"))
    until(lambda: 0 < shown("dropped") <= dropped() - before)


def test_an_old_picture_is_marked_until_its_camera_comes_back(page, serve, tmp_path):
    page.goto(serve(rig_file(tmp_path, faults={"silent": [10, 45]})).url)
    cell = page.get_by_role("button", name="Enlarge right")
    expect(cell).to_contain_text(re.compile(r"\d s old"))
    expect(page.locator("#losses")).to_contain_text(re.compile("Camera right .* Check its"))
    expect(page.locator("#losses")).to_be_hidden()
    expect(cell).to_have_text("right")
    expect(page.locator("#gauge-cameras")).to_have_text("2 of 2")
    expect(page.locator("#gauge-dropped")).to_have_text("36")


def test_frames_without_pixels_are_named_until_reconnect(page, serve, tmp_path):
    rig = rig_file(tmp_path, cameras=list("abcd"), simulation={"faults": {"incomplete": 0.98}})
    page.goto(f"{serve(rig).url}#scene")
    notice = "Each of the cameras a, b, c, d sends frames that arrive without their pixels. Check"
    expect(page.locator("#losses p")).to_have_text([re.compile(notice)])
    rig_file(tmp_path, faults={"unplugged_after": 0})
    page.evaluate("fetch('api/connect', {method: 'POST'})")
    expect(page.locator("#fault")).to_contain_text("and press Reconnect")
    do(page, "Record the scene", "failed")
    rig_file(tmp_path)
    do(page, "Reconnect")
    expect(page.locator("#alerts")).to_be_hidden()
    expect(page.locator("[data-job=scene]")).to_be_empty()


def test_a_take_waits_for_a_source_and_counts_its_first_pulses(page, serve, tmp_path, monkeypatch):
    pulses, trigger = Counter(), SimulatedCamera.trigger

    def rationed(camera, *given, **named):
        if pulses[camera.name] and camera.started:
            pulses[camera.name] -= 1
            trigger(camera, *given, **named)

    monkeypatch.setattr(SimulatedCamera, "trigger", rationed)
    rig = rig_file(tmp_path, frames=6, trigger={"mode": "external", "timeout_s": 30})
    page.goto(f"{serve(rig).url}#scene")
    press(page, "Record the scene")
    expect(page.locator(".job")).to_contain_text("Trigger 0 of 6")
    with monkeypatch.context() as patch:
        patch.setattr(LiveRig, "_silent_s", lambda live, since_ns: 31.0)
        expect(page.locator("#no-pulses")).to_be_visible()
    pulses.update(left=2, right=2)
    expect(page.locator(".job")).to_contain_text("Trigger 2 of 6")
    expect(page.locator("#no-pulses")).to_be_hidden()
    pulses.update(left=99, right=99)
    expect(page.locator("[data-newest=scene]")).to_have_text("scene-1: 6 of 6 sets complete.")


def test_an_outside_source_keeps_a_boards_poses_apart(serve, tmp_path):
    console = serve(rig_file(tmp_path, trigger=EXTERNAL))
    assert console.record("board", 3, interval_s=0.5)["whole_sets"] == 3
    frames = last_take(console.session).log.frames
    assert [one.time_s for one in frames[::2]] == pytest.approx([0, 0.5, 1], abs=0.04)


def test_the_preview_goes_on_past_a_silent_camera(serve, tmp_path):
    console = serve(rig_file(tmp_path, faults={"dropped": 1}))
    until(
        lambda: console.get("preview") and (console.get("state")["sync"] or {}).get("sets", 0) > 14
    )
    state = console.get("state")
    assert [camera["state"] for camera in state["cameras"]] == ["ok", "dropping"]
    assert state["fault"] is None

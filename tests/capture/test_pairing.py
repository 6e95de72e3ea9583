from functools import partial

import numpy as np
import pytest

from benchmarks.pairing_trials import Score, fired_trial, pulsed_trial
from stenope.capture.devices import IMAGE, Frame
from stenope.capture.pairing import FiredPairer, OrderedPairer, PulsePairer
from stenope.model.errors import DeviceError

MS = 1_000_000
CLOCK_MS = 987_654_321


@pytest.mark.parametrize(("trial", "runs"), [(fired_trial, 80), (pulsed_trial, 30)])
def test_faulty_runs_mispair_nothing_and_lose_next_to_nothing(trial, runs):
    score = sum(map(trial, range(runs)), Score())
    assert score.mispaired == 0
    assert score.arrived < 0.8 * score.sets
    assert score.complete >= 0.99 * score.arrived


def test_stalls_of_fifty_pulses_mispair_nothing():
    score = sum((pulsed_trial(seed, stall_pulses=50) for seed in range(30)), Score())
    assert score.mispaired == 0
    assert score.complete >= 0.97 * score.arrived


def frame(tag, arrived_ms, exposed_ms=None, frame_id=None):
    stamp_ns = None if exposed_ms is None else round((CLOCK_MS + exposed_ms) * MS)
    return Frame({IMAGE: np.array(tag)}, frame_id, stamp_ns, arrived_ns=arrived_ms * MS)


def paired(triggers_ms, frames, kind=FiredPairer):
    """Return, by trigger, the tag of the frame that one camera was given, or else the status."""
    answers = []
    pairer = kind(["a"], 1.0, answers.append)
    events = [(ms * MS, None) for ms in triggers_ms] + [(one.arrived_ns, one) for one in frames]
    for at_ns, one in sorted(events, key=lambda event: event[0]):
        pairer.expect(at_ns, at_ns + MS) if one is None else pairer.receive("a", one)
    pairer.finish()
    answers.sort(key=lambda answer: answer.trigger.number)
    return [int(a.frame.parts[IMAGE]) if a.status.kept else a.status.value for a in answers]


def test_frames_that_come_two_triggers_late_keep_their_own():
    frames = [frame(0, 20, 0, 7), frame(1, 2120, 100, 8), frame(2, 2121, 1100, 9)]
    assert paired([0, 100, 1100, 2100], frames) == [0, 1, 2, "missing"]


def test_a_frame_that_fifty_others_overtook_keeps_its_trigger():
    frames = [frame(n, 100 * n + 20 + 5000 * (n == 3), 100 * n, n) for n in range(60)]
    assert paired(range(0, 6000, 100), frames) == list(range(60))


def test_a_lost_first_frame_is_told_from_a_late_one():
    lost = [frame(1, 1020, 1000, 500), frame(2, 1120, 1100, 501)]
    assert paired([0, 1000, 1100], lost) == ["missing", 1, 2]
    late = [frame(0, 1020, 0, 500), frame(1, 1220, 1000, 501)]
    assert paired([0, 1000, 1200], late) == [0, 1, "missing"]


def test_spoilt_frames_at_the_start_cost_no_whole_one_and_are_called_incomplete():
    def spoilt(arrived_ms, frame_id=None):
        return Frame({}, frame_id, arrived_ns=arrived_ms * MS)

    last = frame(3, 1920, 1900, 8)
    frames = [spoilt(20), frame(1, 1020, 1000, 6), spoilt(1320, 7), last]
    assert paired([0, 1000, 1300, 1900], frames) == ["incomplete", 1, "incomplete", 3]
    frames = [spoilt(20), spoilt(1020, 6), frame(2, 1320, 1300, 7), last]
    assert paired([0, 1000, 1300, 1900], frames) == ["incomplete", "incomplete", 2, 3]


def test_a_frame_that_may_answer_either_trigger_is_not_guessed():
    assert paired([0, 1000], [frame(1, 1020, 1000, 500)]) == ["undecided"] * 2


def test_the_counter_tells_a_lost_frame_from_an_ignored_trigger():
    def with_next_id(frame_id):
        return paired([0, 100, 1100], [frame(0, 20, 0, 5), frame(2, 1120, 1100, frame_id)])

    assert with_next_id(7) == [0, "missing", 2]
    assert with_next_id(6) == [0, "untriggered", 2]


def test_ids_alone_pair_across_a_drop_and_a_wrap():
    frames = [frame(0, 20, None, 253), frame(2, 1120, None, 255), frame(3, 1220, None, 0)]
    assert paired([0, 100, 1100, 1200], frames) == [0, "missing", 2, 3]


def test_without_timestamps_an_ignored_trigger_leaves_the_rest_undecided():
    frames = [frame(0, 20, None, 1), frame(2, 1120, None, 2), frame(3, 1220, None, 3)]
    assert paired([0, 100, 1100, 1200], frames) == [0, *["undecided"] * 3]


def test_a_glitch_on_the_trigger_line_takes_no_frames_place():
    frames = [frame(0, 20, 0, 1), frame(99, 505, 300, 2), frame(1, 525, 500, 3)]
    assert paired([0, 500], frames) == [0, 1]


@pytest.mark.parametrize("slow", range(4))
@pytest.mark.parametrize("latency_ms", [135, 900])
def test_a_camera_that_is_slow_to_act_on_a_software_trigger_loses_no_frame(slow, latency_ms):
    exposed_ms = [1000 * n + (latency_ms if n == slow else 5) for n in range(4)]
    frames = [frame(n, ms + 4, ms, n + 1) for n, ms in enumerate(exposed_ms)]
    assert paired(range(0, 4000, 1000), frames, partial(FiredPairer, software=True)) == [0, 1, 2, 3]


def test_a_glitch_long_after_an_ignored_pulse_is_not_its_answer():
    frames = [frame(0, 20, 0, 1), frame(99, 420, 400, 2), frame(2, 1120, 1100, 3)]
    assert paired([0, 100, 1100], frames) == [0, "undecided", 2]


def test_a_clock_that_wraps_each_second_loses_no_frame():
    triggers_ms = range(0, 3000, 70)
    frames = [frame(n, ms + 20, ms % 1000, n) for n, ms in enumerate(triggers_ms)]
    assert paired(triggers_ms, frames) == list(range(len(triggers_ms)))


def test_a_late_frame_from_a_clock_that_turned_back_keeps_its_trigger():
    frames = [frame(0, 20, 900, 1), frame(1, 1120, 0, 2), frame(2, 1121, 1000, 3)]
    assert paired([0, 100, 1100], frames) == [0, 1, 2]


def test_pairing_recovers_after_the_cameras_clock_jumps_ahead():
    triggers_ms = [0, 100, 1100, 2100, 2200, 2300]
    frames = [frame(n, ms + 20, ms + 5e6 * (n > 0), n) for n, ms in enumerate(triggers_ms)]
    assert paired(triggers_ms, frames) == [0, "undecided", "undecided", 3, 4, 5]


def test_an_hour_of_drift_between_triggers_is_no_fault():
    assert paired([0, 3_600_000], [frame(0, 5, 0), frame(1, 3_600_005, 3_600_400)]) == [0, 1]


def test_a_free_running_cameras_ids_may_skip():
    frames = [frame(0, 20, 7, 10), frame(2, 1120, 1090, 43)]
    assert paired([0, 100, 1100], frames, OrderedPairer) == [0, "missing", 2]


def pulse_pairer(cameras, answers, rate_hz=None):
    return PulsePairer(cameras, 1.0, answers.append, wanted=19, ready_ns=0, rate_hz=rate_hz)


def test_a_camera_at_half_the_stated_rate_is_found_out():
    answers = []
    pairer = pulse_pairer(["a"], answers, rate_hz=40)
    for n in range(10):
        pairer.receive("a", frame(2 * n, 50 * n + 10, 50 * n, n))
    pairer.finish()
    answers.sort(key=lambda answer: answer.trigger.number)
    assert [answer.status.value for answer in answers] == (["ok", "untriggered"] * 10)[:-1]


@pytest.mark.parametrize("rate_hz", [None, 20])
def test_external_pulses_stay_paired_when_one_clock_turns_back(rate_hz):
    answers = []
    pairer = pulse_pairer(["a", "b"], answers, rate_hz)
    for n in range(19):
        pairer.receive("a", frame(n, 50 * n + 10, 50 * n, n))
        pairer.receive("b", frame(n, 50 * n + 12, 50 * n % 500, n))
    pairer.finish()
    assert len(answers) == 2 * 19
    assert all(one.frame and one.frame.parts[IMAGE] == one.trigger.number for one in answers)


def test_external_pulses_cannot_be_paired_without_timestamps():
    with pytest.raises(DeviceError, match="Camera b sends no timestamps"):
        pulse_pairer(["a", "b"], []).receive("b", frame(0, 10, None, 1))

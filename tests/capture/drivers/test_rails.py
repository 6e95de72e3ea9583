import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from stenope.capture.drivers import grbl as grbl_driver
from stenope.capture.rail import RailStoppedError, ask_in_terminal
from stenope.model.errors import DeviceError
from tests.capture.drivers.rail_stand_ins import GrblBoard, ZaberStage
from tests.capture.drivers.rigs import grbl, zaber

pytest.importorskip("serial")
pytest.importorskip("zaber_motion")


@pytest.fixture
def stage():
    with ZaberStage() as stage:
        yield stage


@pytest.fixture
def board():
    with GrblBoard() as board:
        yield board


@pytest.fixture
def connect(bench, request):
    def connect(values):
        rail = bench.rail(values)
        request.addfinalizer(rail.close)
        rail.open()
        return rail

    return connect


@pytest.fixture(params=[("stage", zaber), ("board", grbl)], ids=["zaber", "grbl"])
def motorised(request, connect):
    """A rail that is open but not homed, its controller, and its first stop."""
    controller = request.getfixturevalue(request.param[0])
    rail = connect(request.param[1](controller))
    return rail, controller, rail.config.positions_mm[0]


def once_moving(controller, action):
    def wait():
        while not controller.carriage.moving:
            time.sleep(0.002)
        action()

    controller.carriage.haste = 0.2
    threading.Thread(target=wait, daemon=True).start()


def test_an_unhomed_rail_does_not_move(motorised):
    rail, controller, stop = motorised
    with pytest.raises(DeviceError, match="Home it first"):
        rail.move_to(stop)
    assert controller.carriage.targets == []


def test_every_stop_is_approached_from_below(motorised):
    rail, controller, stop = motorised
    rail.home()
    rail.move_to(stop)
    for step in (5, 5.2, 2):
        rail.move_to(stop + step)
        assert not controller.carriage.moving
    assert [mm - stop for mm in controller.targets_mm[-4:]] == pytest.approx([5, 5.2, 1.5, 2])


def test_the_run_up_keeps_within_the_limits(stage, connect):
    rail = connect(zaber(stage, limits_mm=[9.8, 50]))
    rail.home()
    rail.move_to(20)
    rail.move_to(10)
    assert stage.targets_mm[-2:] == pytest.approx([9.8, 10])


def test_a_stop_halts_the_carriage_in_mid_move_and_keeps_its_position(motorised):
    rail, controller, stop = motorised
    rail.home()
    once_moving(controller, rail.stop)
    with pytest.raises(RailStoppedError):
        rail.move_to(stop)
    assert not controller.carriage.moving
    assert abs(rail.position_mm() - stop) > 1
    controller.carriage.haste = 200
    assert rail.move_to(stop) == pytest.approx(stop)


def test_ctrl_c_halts_the_carriage(motorised, monkeypatch):
    rail, controller, stop = motorised
    rail.home()
    controller.carriage.haste = 0.2

    def interrupted(seconds):
        if controller.carriage.moving:
            raise KeyboardInterrupt

    monkeypatch.setattr(rail, "_pause", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rail.move_to(stop)
    assert not controller.carriage.moving


def test_position_is_readable_and_a_second_move_refused_while_moving(motorised):
    rail, controller, stop = motorised
    rail.home()
    seen = []

    def meddle():
        seen.append(rail.position_mm())
        try:
            rail.move_to(stop)
        except DeviceError as error:
            seen.append(str(error))
        rail.stop()

    once_moving(controller, meddle)
    with pytest.raises(RailStoppedError):
        rail.move_to(stop)
    assert abs(seen[0]) < abs(stop)
    assert "is moving" in seen[1]


def test_a_pulled_cable_names_the_rail(motorised):
    rail, controller, stop = motorised
    rail.home()
    once_moving(controller, controller.unplug)
    with pytest.raises(DeviceError, match=f"rail on {controller.port}"):
        rail.move_to(stop)


@pytest.mark.parametrize("describe", [zaber, grbl])
def test_a_port_that_is_not_there_is_named(bench, stage, describe, tmp_path):
    with closing(bench.rail(describe(stage, port=str(tmp_path / "ttyUSB9")))) as rail:
        with pytest.raises(DeviceError, match=r"ttyUSB9 could not be opened.*Check 'port'"):
            rail.open()
        with pytest.raises(DeviceError, match="not open"):
            rail.position_mm()


def test_a_zaber_stall_is_a_fault(stage, connect):
    rail = connect(zaber(stage))
    rail.home()
    stage.carriage.blocked_at = 10_000
    with pytest.raises(DeviceError, match=r"(?i)stall"):
        rail.move_to(20)


def test_zaber_runs_at_the_asked_speed_and_gets_its_own_back(stage, connect):
    rail = connect(zaber(stage, speed_mm_s=5))
    assert stage.settings["maxspeed"] == 16384
    rail.close()
    assert stage.settings["maxspeed"] == 153_600


def test_zaber_is_never_identified(stage, connect):
    """Identifying a device is what would ask Zaber's online database."""
    rail = connect(zaber(stage))
    rail.home()
    rail.move_to(10)
    assert not [request for request in stage.heard if "device" in request or "version" in request]


@pytest.mark.parametrize("settings", [{10: 0}, {13: 1}, {10: 0, 13: 1}])
def test_grbl_positions_are_machine_millimetres_however_it_reports(board, connect, settings):
    board.settings |= settings
    rail = connect(grbl(board))
    rail.home()
    assert rail.move_to(-30) == pytest.approx(-30, abs=0.005)
    assert "" not in board.heard


@pytest.mark.parametrize(
    ("options", "mask", "limits"), [("V", 1, (-199, -1)), ("VZ", 1, (0, 200)), ("VZ", 0, (-200, 0))]
)
def test_grbl_limits_follow_its_firmware(board, connect, options, mask, limits):
    board.options, board.settings[23] = options, mask
    assert connect(grbl(board)).limits_mm() == limits


def test_grbl_explains_why_homing_fails(board, connect):
    rail = connect(grbl(board))
    board.settings[22] = 0
    with pytest.raises(DeviceError, match=r"error:5.*\$22=1"):
        rail.home()
    board.settings[22], board.switch_works = 1, False
    with pytest.raises(DeviceError, match=r"ALARM:9.*Check the switch"):
        rail.home()
    assert not rail.homed()


def test_grbl_homing_can_be_stopped(board, connect, monkeypatch):
    rail = connect(grbl(board))
    board.homing_s = 60
    begin, timer = rail._begin_homing, threading.Timer(0.1, rail.stop)
    monkeypatch.setattr(rail, "_begin_homing", lambda: (begin(), timer.start()))
    with pytest.raises(RailStoppedError):
        rail.home()
    assert board.state == "Alarm"
    assert not rail.homed()


@pytest.mark.parametrize(
    ("mishap", "cause"), [("hit_limit_switch", "limit switch"), ("restart", "restarted")]
)
def test_grbl_must_be_homed_again_after_losing_its_position(board, connect, mishap, cause):
    rail = connect(grbl(board))
    rail.home()
    once_moving(board, getattr(board, mishap))
    with pytest.raises(DeviceError, match=cause):
        rail.move_to(-30)
    assert not rail.homed()
    board.carriage.haste = 200
    rail.home()
    assert rail.move_to(-30) == -30


def test_a_carriage_that_falls_short_is_a_fault(board, connect):
    rail = connect(grbl(board))
    rail.home()
    rail.move_to(-30)
    board.carriage.blocked_at = -24
    with pytest.raises(DeviceError, match="sent to -20 mm but reads -24 mm"):
        rail.move_to(-20)


def test_a_silent_port_is_not_taken_for_grbl(board, connect, monkeypatch):
    monkeypatch.setattr(grbl_driver, "BOOT_TIMEOUT_S", 0.05)
    monkeypatch.setattr(grbl_driver, "REPLY_TIMEOUT_S", 0.05)
    board.say = lambda *lines: None
    with pytest.raises(DeviceError, match="does not answer as GRBL does"):
        connect(grbl(board))


def test_the_manual_rail_records_what_is_typed_and_asks_again_if_unclear(bench):
    answers, questions = iter(["", "12,4", "nan", " 12.4 mm "]), []

    def ask(question):
        questions.append(question)
        return next(answers)

    rail = bench.rail({"driver": "manual", "stops_mm": [20, 12.5], "settle_s": 0}, ask)
    assert [rail.move_to(20), rail.move_to(12.5)] == [20, 12.4]
    assert "20 mm" in questions[0]
    assert len(questions) == 4


def test_grbl_warns_unless_its_motor_stays_powered(board, connect):
    rail = connect(grbl(board))
    assert "25 ms after each move" in rail.warnings[0]
    rail.close()
    board.settings[1] = 255
    assert connect(grbl(board)).warnings == ()


def test_grbl_is_given_the_time_that_its_own_homing_speed_needs(board, connect, monkeypatch):
    monkeypatch.setattr("stenope.capture.rail._HOMING_MARGIN_S", 0)
    board.homing_s = 0.2
    rail = connect(grbl(board, speed_mm_s=10_000))
    rail.home()
    assert rail.homed()


def test_a_second_enter_in_a_terminal_confirms_no_stop(monkeypatch):
    answers = iter([(0.1, ""), (3.0, "50.2")])
    clock = SimpleNamespace(monotonic=lambda: 0.0)

    def typed():
        at_s, text = next(answers)
        clock.monotonic = lambda: at_s
        return text

    monkeypatch.setattr("stenope.capture.rail.time", clock)
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr("builtins.input", typed)
    assert ask_in_terminal("Where?") == "50.2"


def test_a_far_reading_of_a_manual_rail_holds_only_if_it_is_typed_twice(bench):
    answers = iter(["502", "", "62", "62"])
    config = {"driver": "manual", "stops_mm": [50, 70], "settle_s": 0}
    rail = bench.rail(config, lambda question: next(answers))
    assert [rail.move_to(50), rail.move_to(70)] == [50, 62]

"""What every rail driver must do."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import pytest

from stenope.capture.rail import Rail, RailStoppedError
from stenope.capture.registry import rail_driver
from stenope.capture.rig_file import read_rig_file
from stenope.model.errors import DeviceError


class RailContract:
    """Subclass this as ``Test…``, with a fixture ``rig_file`` that gives a rig with your rail.

    It homes the rail and moves it between the first and last stops. No camera is opened.
    """

    @pytest.fixture
    def rail(self, rig_file: Path | str) -> Iterator[Rail]:
        config = read_rig_file(rig_file).rail
        if config is None:
            pytest.skip("the rig has no rail")
        with closing(rail_driver(config.driver).rail(config, lambda question: "")) as rail:
            rail.open()
            rail.home()
            yield rail

    def test_reaches_stops_from_either_side_and_reads_them_back(self, rail: Rail) -> None:
        assert rail.homed()
        first, last = rail.config.positions_mm[0], rail.config.positions_mm[-1]
        for stop in (first, last, first):
            assert rail.move_to(stop) == pytest.approx(stop, abs=rail.config.tolerance_mm)
            assert rail.position_mm() == pytest.approx(stop, abs=rail.config.tolerance_mm)

    def test_refuses_to_leave_its_limits(self, rail: Rail) -> None:
        low, high = rail.limits_mm()
        before = rail.position_mm()
        for target in (*filter(math.isfinite, (low - 1, high + 1)), math.nan):
            with pytest.raises(DeviceError, match="may travel from"):
                rail.move_to(target)
        assert rail.position_mm() == pytest.approx(before, abs=rail.config.tolerance_mm)

    def test_another_thread_stops_it_and_it_carries_on_afterwards(self, rail: Rail) -> None:
        usual, stop = rail.config, rail.config.positions_mm[-1]
        rail.config = usual.model_copy(update={"settle_s": 60})
        with ThreadPoolExecutor(1) as pool:
            move = pool.submit(rail.move_to, stop)
            while not wait([move], 0.1).done:  # A stop that comes before the move is forgotten.
                rail.stop()
        assert isinstance(move.exception(), RailStoppedError)
        rail.config = usual
        rail.stop()
        assert rail.move_to(stop) == pytest.approx(stop, abs=usual.tolerance_mm)

    def test_closes_twice_and_opens_again(self, rail: Rail) -> None:
        rail.close()
        rail.close()
        rail.open()
        rail.home()
        assert rail.homed()

"""Drivers from another package: ``examples/toy-driver``, copied out of the project."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

import stenope as api
from stenope.capture.rig_file import read_rig_file
from stenope.model.errors import InputError
from tests.capture.drivers.rigs import CONFIGS, flir


def install(folder, name, entry_points):
    """Leave what pip would leave, which needs no network."""
    (info := folder / f"{name}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(entry_points)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    folder = shutil.copytree(CONFIGS.parent / "examples" / "toy-driver", tmp_path / "toy")
    declared = (folder / "pyproject.toml").read_text()
    groups = re.findall(r'entry-points\."(.*)"]\n(\w+) = "(.*)"', declared)
    install(folder, "toy_driver", "".join("[{}]\n{} = {}\n".format(*group) for group in groups))
    monkeypatch.syspath_prepend(folder)
    yield folder
    sys.modules.pop("toy_driver", None)


def run_its_tests(toy):
    variables = os.environ | {"PYTHONPATH": str(toy), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line"]
    ended = subprocess.run(command, cwd=toy, env=variables, capture_output=True, text=True)
    return ended.stdout


def test_it_passes_the_contracts_and_fails_them_once_it_is_broken(toy):
    assert "13 passed" in run_its_tests(toy)
    source = (toy / "toy_driver.py").read_text()
    source = source.replace("self._count += 1", "self._count += 2")
    (toy / "toy_driver.py").write_text(source.replace("= target_mm", "= target_mm + 1"))
    said = run_its_tests(toy)
    assert "TestToyCamera::test_counters_and_clocks_move_on" in said
    assert "TestToyRail::test_reaches_stops" in said


def test_it_records_and_its_sessions_need_no_driver(stenope, toy, monkeypatch):
    assert stenope("rig", "check", toy / "rig.yaml", "--disk", toy).status == 0
    assert api.record_take(toy / "rig.yaml", toy / "session")["complete_sets"] == 2
    stored = yaml.safe_load((toy / "session" / "session.yaml").read_text())["rig"]
    assert (stored["grey_level"], stored["rail"]["length_mm"]) == (42, 50)
    shutil.rmtree(toy / "toy_driver-1.0.dist-info")
    assert api.replay_session(toy / "session", toy / "again")["takes"][0]["complete_sets"] == 2


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("42", "420", "line 3, grey_level: a toy camera has 8 bits"),
        ("grey_level", "gray_level", "Did you mean 'grey_level'"),
        ("length_mm", "length", "rail.length: unknown key. Did you mean 'length_mm'"),
        ("toy\n", "genicam\n", "grey_level: this section needs 'driver: toy'"),
        ("toy,", "tyo,", "line 5, rail.driver: There is no driver 'tyo'. Installed: grbl, man"),
    ],
)
def test_its_own_keys_and_rules_are_checked_by_line(toy, right, wrong, fault):
    (toy / "rig.yaml").write_text((toy / "rig.yaml").read_text().replace(right, wrong))
    with pytest.raises(InputError, match=fault):
        read_rig_file(toy / "rig.yaml")


def test_a_broken_or_clashing_package_harms_only_the_rigs_that_name_it(stenope, toy, bench):
    entries = "[stenope.cameras]\nbroken = absent:DRIVER\nodd = os:sep\ntoy = other:DRIVER\n"
    install(toy, "careless", entries)
    for name, cause in {"broken": "cannot be loaded", "odd": "not a Camera", "toy": "both"}.items():
        with pytest.raises(InputError, match=f"'{name}'.*{cause}"):
            bench.rig(flir(driver=name))
    assert read_rig_file(CONFIGS / "sim-rail.yaml").simulated
    assert stenope("rig", "init", "array", "-o", toy / "new.yaml").status == 0


def test_keys_that_every_driver_took_in_format_1_are_still_accepted(bench):
    left_over = {"port": "COM3", "baud": 9600, "axis": 1, "address": 2, "microstep_um": 0.5}
    rail = {"driver": "manual", "stops_mm": [1, 2]} | left_over
    config = read_rig_file(bench.file(flir(kind="rail", rail=rail, producers=[])))
    assert (config.rail.by_hand, config.rail.positions_mm) == (True, (1, 2))

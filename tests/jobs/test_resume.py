"""However a long job is run or stopped, its pixels are the same."""

import errno
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

import stenope as api
from stenope.formats import outputs
from stenope.jobs.resources import PROCESS_BYTES, Needs, parse_memory
from stenope.jobs.runners import ThreadRunner
from stenope.model.errors import InputError
from stenope.workflows.denoising import parts
from stenope.workflows.selection import select
from tests.workflows.scenes import QUICK, assert_same_pixels, results

TILE_TASKS = 6


@pytest.fixture
def computed(monkeypatch):
    """The tiles that get denoised in this process."""
    names, compute = [], parts.TileTask.compute

    def spy(task, *arguments):
        names.append(task.name)
        return compute(task, *arguments)

    monkeypatch.setattr(parts.TileTask, "compute", spy)
    return names


def interrupt(take, out, settings, monkeypatch, error):
    """Fail as the last run's first piece is written."""
    write = parts.write_tiff

    def failing(path, image, sync):
        if path.parent.name == "t8-0":
            raise error
        write(path, image, sync)

    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(parts, "write_tiff", failing)
        api.denoise_files(take, out, settings)
    assert results(out)
    assert not (out / "run.json").exists()


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_stopped_job_goes_on(take, settings, undisturbed, tmp_path, monkeypatch, computed, error):
    interrupt(take, tmp_path, settings, monkeypatch, error)
    (tmp_path / "views/view_00_00/t0.tiff").write_bytes(b"")
    computed.clear()
    api.denoise_files(take, tmp_path, settings)
    assert "t0 tile 0" in computed
    assert "t4 tile 0" not in computed
    assert_same_pixels(tmp_path, undisturbed)
    assert not list(tmp_path.rglob(".*"))


def test_progress_is_judged_by_content(
    take, settings, undisturbed, tmp_path, monkeypatch, computed
):
    take, out = shutil.copytree(take, tmp_path / "in"), tmp_path / "out"
    interrupt(take, out, settings, monkeypatch, KeyboardInterrupt())
    for path in take.rglob("*.tiff"):
        os.utime(path, (1e9, 1e9))
    zeroed = out / "views/view_00_00/t0.tiff"
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    computed.clear()
    api.denoise_files(take, out, settings)
    assert "t0 tile 0" in computed
    assert "t4 tile 0" not in computed
    assert_same_pixels(out, undisturbed)


@pytest.mark.parametrize("change", ["input", "settings", "version"])
def test_stale_work_is_never_used(take, settings, tmp_path, monkeypatch, computed, change):
    take, out = shutil.copytree(take, tmp_path / "in"), tmp_path / "out"
    interrupt(take, out, settings, monkeypatch, KeyboardInterrupt())
    if change == "input":
        shutil.copyfile(take / "view_00_00/t2.tiff", take / "view_00_00/t1.tiff")
    elif change == "settings":
        settings = replace(settings, tau2=600.0)
    else:
        monkeypatch.setattr(outputs, "__version__", "99")
    computed.clear()
    api.denoise_files(take, out, settings)
    assert len(computed) == TILE_TASKS


def test_a_killed_run_frees_its_output_and_is_resumed(
    stenope, take, undisturbed, tmp_path, computed
):
    command = ["denoise", take, "-o", tmp_path, *QUICK, "--tile-size", 72, "--neighbours", 1]
    # The run hangs at its last instants, so that it cannot finish before it is killed.
    script = """
import sys, time
from stenope.cli.app import main
from stenope.workflows.denoising.parts import TileTask
read = TileTask.read
TileTask.read = lambda task, store: time.sleep(600) if "t8" in task.name else read(task, store)
main(sys.argv[1:])
"""
    with subprocess.Popen([sys.executable, "-c", script, *map(str, command)]) as process:
        try:
            while not (tmp_path / "views/view_00_00/t1.tiff").exists():
                assert process.poll() is None
                time.sleep(0.05)
            assert "Another run is writing" in stenope(*command, "--overwrite").err
        finally:
            process.kill()
    assert "Resuming" in stenope(*command).err
    assert 0 < len(computed) < TILE_TASKS
    assert_same_pixels(tmp_path, undisturbed)


def test_budget_and_threads_change_no_pixel(take, settings, undisturbed, tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "STENOPE_THREADS", "17")
    api.denoise_files(take, tmp_path / "many", settings)
    assert_same_pixels(tmp_path / "many", undisturbed)
    monkeypatch.setitem(os.environ, "STENOPE_THREADS", "1")
    api.denoise_files(
        take, tmp_path / "one", settings, resources=api.Resources(PROCESS_BYTES + 10**7)
    )
    assert_same_pixels(tmp_path / "one", undisturbed)


def test_a_chosen_instant_is_as_in_the_whole_run(take, settings, undisturbed, tmp_path):
    api.denoise_files(take, tmp_path, replace(settings, instants="t4"))
    chosen, whole = results(tmp_path), results(undisturbed)
    assert list(chosen) == [name for name in whole if name.endswith("t4")]
    for name, image in chosen.items():
        np.testing.assert_array_equal(image, whole[name])


@pytest.mark.parametrize(("spare_gb", "lanes"), [(1.0, 1), (1.3, 2), (2.3, 3), (99, 5)])
def test_the_budget_decides_how_much_runs_at_once(monkeypatch, spare_gb, lanes):
    monkeypatch.setitem(os.environ, "STENOPE_THREADS", "32")
    budget_bytes = PROCESS_BYTES + spare_gb * 1e9
    runner = ThreadRunner(Needs(1e9, 0.2e9, 0, 0), budget_bytes, task_count=100)
    assert runner.lanes() == lanes
    assert runner.memory_bytes <= budget_bytes


def test_a_full_disk_is_met_at_the_start(stenope, take, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "results need about" in stenope("denoise", take, "-o", tmp_path / "out", *QUICK).err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "count"), [("4GB", 4e9), ("1.5 GiB", 1.5 * 2**30), ("800m", 8e8), (None, None)]
)
def test_memory_sizes(text, count):
    assert parse_memory(text) == count


def test_selection():
    names = ["a1", "a2", "b1", "7", "b3"]
    assert select(names, "b3, a*", what="view") == ["a1", "a2", "b3"]
    assert select(names, "7,0", what="view") == ["a1", "7"]
    assert select(names, "1::2,-1:", what="view") == ["a2", "7", "b3"]
    with pytest.raises(InputError, match="'9' picks none of the 5 views"):
        select(names, "9", what="view")

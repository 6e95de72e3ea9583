"""Real Dask schedulers and worker processes, on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

import stenope as api
from stenope.formats import outputs
from stenope.jobs.resources import Needs
from stenope.model.errors import InputError
from tests.workflows.scenes import assert_same_pixels

distributed = pytest.importorskip("distributed")
cluster = pytest.importorskip("stenope.jobs.cluster")

QUIET = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A client of a scheduler with two workers, and the workers' processes by name."""
    folder = tmp_path_factory.mktemp("dask")
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *map(str, arguments), *QUIET]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder))
            stack.callback(process.kill)
            return process

        file = folder / "scheduler.json"
        scheduler = start("scheduler", "--port", 0, "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        options = ("--nthreads", 1, "--no-nanny", "--local-directory", folder)
        workers = {name: start("worker", address, "--name", name, *options) for name in "ab"}
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client, workers


def test_another_version_is_named_at_the_start(dask, take, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "__version__", "99")
    resources = api.Resources(scheduler=dask[0].scheduler.address)
    with pytest.raises(InputError, match=r"Worker tcp.* has stenope .* this machine has 99"):
        api.denoise_files(take, tmp_path / "out", settings, resources=resources)
    assert not (tmp_path / "out").exists()


def test_an_unseen_path_and_too_little_memory_are_named_together(dask, tmp_path):
    resources, needs = api.Resources(scheduler=dask[0].scheduler.address), Needs(1e15, 0, 0, 0)
    with (
        outputs.output_folder(tmp_path / "out", command="test", inputs=[]) as out,
        pytest.raises(InputError, match=r"(?s)cannot see .*unmounted.*--memory-limit"),
        cluster.open_cluster(resources, needs, out, [tmp_path / "unmounted"]),
    ):
        pass


def test_a_worker_killed_in_mid_task_loses_nothing(dask, take, settings, undisturbed, tmp_path):
    client, workers = dask
    stuck = tmp_path / "stuck"

    def hang_in_the_next_task(dask_worker):
        from stenope.workflows.denoising.parts import TileTask

        if dask_worker.name == "a":
            TileTask.write = lambda *_: (stuck.touch(), time.sleep(600))

    def kill_when_stuck(step, share):
        if stuck.exists():
            workers["a"].kill()

    client.run(hang_in_the_next_task)
    resources = api.Resources(scheduler=client.scheduler.address)
    api.denoise_files(
        take, tmp_path / "out", settings, resources=resources, progress=kill_when_stuck
    )
    assert workers["a"].poll() is not None
    assert_same_pixels(tmp_path / "out", undisturbed)


def test_local_workers_listen_on_loopback_and_end(take, settings, undisturbed, tmp_path):
    me, hosts = psutil.Process(), set()
    before = set(me.children(recursive=True))

    def note_listeners(step, share):
        for process in {me, *me.children(recursive=True)} - before:
            hosts.update(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")

    resources = api.Resources(workers=1)
    api.denoise_files(take, tmp_path, settings, resources=resources, progress=note_listeners)
    assert hosts == {"127.0.0.1"}
    assert_same_pixels(tmp_path, undisturbed)
    assert not [p for p in set(me.children()) - before if "spawn_main" in " ".join(p.cmdline())]


def test_a_plain_run_needs_no_dask(stenope, take, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "stenope.jobs.cluster")
    command = ("denoise", take, "-o", tmp_path, "--fast", "--instants", 0)
    assert 'pip install ".[cluster]"' in stenope(*command, "--workers", 2).err
    assert stenope(*command).status == 0

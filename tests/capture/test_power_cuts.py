"""A quick share of the benchmark's power cuts, and the groups in which frames are forced."""

import os
import threading
import time

import pytest

from benchmarks import power_cuts
from stenope.formats.session.syncing import Groups

needs_inodes = pytest.mark.skipif(os.name == "nt", reason="the model of a disk follows POSIX")


@needs_inodes
@pytest.mark.parametrize("scenario", power_cuts.SCENARIOS, ids=lambda one: one.__name__)
def test_a_power_cut_breaks_no_promise(scenario, tmp_path):
    assert not power_cuts.cut_power(scenario, tmp_path, cuts=15).failures


@needs_inodes
def test_the_model_finds_the_losses_on_a_disk_that_forces_nothing(tmp_path):
    assert power_cuts.cut_power(power_cuts.overwriting, tmp_path, 15, honour_syncs=False).failures


def test_a_slow_disk_gets_small_groups_and_every_item():
    sizes = []

    def commit(group):
        sizes.append(len(group))
        time.sleep(0.04 * len(group))

    groups = Groups(commit, may_wait=True)
    for item in range(45):
        groups.add(item)
    groups.close()
    assert sum(sizes) == 45
    assert max(sizes[2:]) <= 6


def test_frames_that_cannot_wait_are_never_held_up_by_the_disk():
    disk_is_free, stored = threading.Event(), []
    groups = Groups(lambda group: disk_is_free.wait(60) and stored.extend(group), may_wait=False)
    for item in range(1000):
        groups.add(item)
    assert not stored
    disk_is_free.set()
    groups.close()
    assert stored == list(range(1000))

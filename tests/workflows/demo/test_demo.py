import os
import re
import shlex
from pathlib import Path

import pytest

from stenope.model.errors import CancelledError, InputError
from stenope.workflows.demo import run_demo
from stenope.workflows.demo.folder import close_demo, demo_folder


def test_the_day_recovers_what_was_planted(stenope, tmp_path, monkeypatch):
    def interrupt(step, share):
        if share > 0.05:
            raise CancelledError

    monkeypatch.chdir(tmp_path)
    with pytest.raises((CancelledError, KeyboardInterrupt)):
        run_demo(Path("stenope-demo"), progress=interrupt)
    summary = stenope("demo", "--json").json

    figures = {one["name"]: one for stage in summary["stages"] for one in stage["figures"]}
    for name, figure in figures.items():
        if figure["planted"] is not None:
            share = 0.1 if "distortion" in name else 0.02
            assert figure["recovered"] == pytest.approx(figure["planted"], rel=share), name
    assert figures["κ, counts"]["planted"] == pytest.approx(0.25 * 10**1.5)
    assert figures["PSNR, dB"]["recovered"] > figures["PSNR, dB"]["before"] + 18
    assert figures["Median error of the depth, mm"]["recovered"] < 30
    tof = figures["RMS error of a frame, mm"]
    assert tof["recovered"] < tof["before"] / 2
    assert all(one["reference"] for name, one in figures.items() if "error" in name)
    in_report = figures["RMS error in the report, mm"]
    report = Path(summary["stages"][-1]["report"]).read_text(encoding="utf-8")
    assert f"to {in_report['recovered']:.3g} mm, against {in_report['reference']}" in report

    page = Path(summary["page"])
    text = page.read_text(encoding="utf-8")
    links = set(re.findall(r'<a href="([^"]+)"', text))
    assert len(links) == 5
    assert all((page.parent / link).is_file() for link in links)
    for command in re.findall(r"^(?:.*<code>)?stenope ([^<\n]+)", text, re.MULTILINE):
        assert stenope(*shlex.split(command), "--help").status == 0, command


def finished_demo(folder):
    with demo_folder(folder, overwrite=False):
        assert not (folder / "session").exists()
        (folder / "session").mkdir()
        (folder / "session" / "frame").touch()
        close_demo(folder, {})


def test_a_second_run_replaces_the_first_and_leaves_other_files(tmp_path):
    finished_demo(tmp_path)
    (tmp_path / "notes.txt").touch()
    finished_demo(tmp_path)
    assert (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize("moved_in", [False, True])
def test_what_a_user_added_to_its_session_is_not_replaced_unasked(tmp_path, moved_in):
    finished_demo(tmp_path)
    mine = tmp_path / "session" / "mine"
    mine.touch()
    later_s = (tmp_path / "demo.json").stat().st_mtime + 1
    os.utime(mine.parent if moved_in else mine, (later_s, later_s))
    with pytest.raises(InputError, match="newer than the demo"):
        finished_demo(tmp_path)
    assert mine.exists()
    with demo_folder(tmp_path, overwrite=True):
        assert not mine.exists()


def test_a_folder_of_the_users_is_refused_even_with_overwrite(stenope, tmp_path):
    (tmp_path / "session").mkdir()
    (tmp_path / "demo.json").write_text("[]")
    for target in (tmp_path, tmp_path / "demo.json"):
        outcome = stenope("demo", target, "--overwrite")
        assert (outcome.status, "neither empty nor an earlier demo" in outcome.err) == (2, True)
    assert (tmp_path / "session").is_dir()

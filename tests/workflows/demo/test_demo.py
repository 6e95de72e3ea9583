import re
import shlex
from pathlib import Path

import pytest

from stenope.formats.files import write_bytes, write_text
from stenope.model.errors import CancelledError, InputError
from stenope.workflows import demo
from stenope.workflows.capture import capture
from stenope.workflows.demo import run_demo
from stenope.workflows.demo.folder import demo_folder
from tests.capture.rigs import all_files, rig_file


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
    moving = figures["PSNR in motion, dB"]
    assert moving["recovered"] > moving["before"] + 17.5  # Each instant alone gains 15.4.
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
    assert len(links) == 6
    assert all((page.parent / link).is_file() for link in links)
    for command in re.findall(r"^(?:.*<code>)?stenope ([^<\n]+)", text, re.MULTILINE):
        assert stenope(*shlex.split(command), "--help").status == 0, command


def small_demo(folder, text="first", overwrite=False):
    with demo_folder(folder, overwrite) as (work, _):
        for name in ("session/session.yaml", f"session/takes/dark/{text}", f"denoised/{text}"):
            write_text(work / name, text)
        write_bytes(work / "rigs/tof.yaml", Path(demo.__file__).with_name("tof.yaml").read_bytes())


def test_a_second_run_replaces_the_first_and_leaves_the_users_files(tmp_path):
    small_demo(tmp_path / "again")
    small_demo(tmp_path / "fresh", "second")
    mine = dict.fromkeys(("notes", "denoised/mine", "session/results/mine", "rigs/a.yaml"), b"mine")
    for name, content in mine.items():
        write_bytes(tmp_path / "again" / name, content)
    small_demo(tmp_path / "again", "second")
    assert all_files(tmp_path / "again") == all_files(tmp_path / "fresh") | mine


def test_an_edited_rig_file_is_not_replaced_unasked(tmp_path):
    small_demo(tmp_path)
    (tmp_path / "rigs/tof.yaml").write_text("mine")
    with pytest.raises(InputError, match="overwrite"):
        small_demo(tmp_path)
    small_demo(tmp_path, overwrite=True)
    assert (tmp_path / "rigs/tof.yaml").read_bytes() != b"mine"


def test_a_failed_run_leaves_the_earlier_one_whole(tmp_path):
    small_demo(tmp_path)
    before = all_files(tmp_path)
    with pytest.raises(CancelledError), demo_folder(tmp_path, False) as (work, _):
        write_text(work / "denoised/first", "second")
        raise CancelledError
    assert all_files(tmp_path) == before


def test_a_session_of_the_users_is_refused_even_with_overwrite(stenope, tmp_path):
    capture(rig_file(tmp_path), tmp_path / "session", take="dark")
    before = all_files(tmp_path)
    assert "is not empty" in stenope("demo", tmp_path).err
    assert "did not record" in stenope("demo", tmp_path, "--overwrite").err
    assert all_files(tmp_path) == before

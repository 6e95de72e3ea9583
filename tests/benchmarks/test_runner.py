"""The benchmark command measures processes, and keeps the docs' tables current."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from benchmarks.__main__ import main
from benchmarks.harness import BENCHMARKS, Bench, Table
from benchmarks.scenes import Scene, psnr

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "Before.\n<!-- benchmark: trial.sizes -->\nstale\n<!-- end -->\nAfter.\n"


@pytest.fixture
def page(tmp_path):
    (tmp_path / "page.md").write_text(PAGE, encoding="utf-8")
    return tmp_path / "page.md"


@pytest.fixture
def run(page, monkeypatch):
    def run_one(function, *options):
        monkeypatch.setitem(BENCHMARKS, "trial.sizes", function)
        return main(["--only", "trial", "--docs", str(page.parent), *options])

    return run_one


def sizes(bench):
    plot = Figure()
    plot.subplots().plot([1, 2])
    return Table(["a", "b", "c", "d"], [[r"C:\1", np.float32(1.234), np.int64(7), None]], plot)


def test_a_run_replaces_its_table_and_plot_and_nothing_else(run, page):
    assert run(sizes) == 0
    text, plot = page.read_text(encoding="utf-8"), page.parent / "plots" / "trial.sizes.svg"
    assert text.startswith("Before.\n") and text.endswith("<!-- end -->\nAfter.\n")
    assert r"| C:\1 | 1.23 | 7 | – |" in text
    assert "(plots/trial.sizes.svg)" in text and "stale" not in text
    drawn = plot.read_bytes()
    assert run(sizes) == 0
    assert (page.read_text(encoding="utf-8"), plot.read_bytes()) == (text, drawn)


@pytest.mark.parametrize(
    ("function", "options", "status", "message"),
    [
        (sizes, ["--quick"], 0, "| 1.23 |"),
        (lambda bench: bench.dataset("views/none"), [], 0, "needs --data"),
        (lambda bench: bench.process(sys.executable, "-c", "1 / 0"), [], 1, "ZeroDivisionError"),
    ],
)
def test_other_runs_leave_the_docs_alone(run, page, capsys, function, options, status, message):
    assert run(function, *options) == status
    assert message in "".join(capsys.readouterr())
    assert page.read_text(encoding="utf-8") == PAGE


def test_a_table_without_its_end_swallows_no_other(run, page):
    text = PAGE.replace("<!-- end -->", "") + PAGE.replace("sizes", "other")
    page.write_text(text, encoding="utf-8")
    assert run(sizes) == 1
    assert page.read_text(encoding="utf-8") == text


def test_an_unknown_name_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--only", "nothing"])
    assert "--list" in capsys.readouterr().err


def test_every_benchmark_stands_once_in_the_docs():
    main(["--list"])
    pages = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    assert sorted(re.findall(r"^<!-- benchmark: (\S+) -->$", pages, re.M)) == sorted(BENCHMARKS)


def test_a_process_s_memory_and_output_are_measured(tmp_path):
    code = "import time; held = b'x' * 200 * 2**20; time.sleep(0.5); print('[1]')"
    measured = Bench(None, tmp_path, tmp_path).process(sys.executable, "-c", code)
    assert measured.peak_mb == pytest.approx(210, abs=30)
    assert measured.json == [1]


def test_scores_recover_the_planted_noise():
    scene = Scene(["a", "b", "c"], np.full((3, 60, 60, 3), 128, np.uint8))
    for shot in scene.noisy(sigma=16), scene.noisy(kappa=2):
        assert scene.score(shot.images).mean_db == pytest.approx(20 * np.log10(255 / 16), abs=0.1)
    with pytest.raises(ValueError, match="not finite"):
        psnr(np.full((2, 2), np.nan), np.zeros((2, 2)))

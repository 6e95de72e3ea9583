"""The manual, followed as a reader would: each page by itself, in a folder that has configs/."""

import re
import shlex
import shutil
import webbrowser
from pathlib import Path

import numpy as np
import pytest
import yaml

from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import planted_views
from stenope.capture.simulated.settings import Simulation
from stenope.console.server import ConsoleServer
from stenope.formats.images import read_image
from stenope.formats.session import Session
from tests.manual import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    """Return the words after ``stenope`` of each line. Others install, test or benchmark."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    words = (shlex.split(line, comments=True) for line in lines)
    return [line[1:] for line in words if line[:1] == ["stenope"]]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(webbrowser, "open", lambda url: True)
    monkeypatch.setattr(ConsoleServer, "run", _serve_for_a_moment)
    yield tmp_path
    shutil.rmtree(tmp_path, ignore_errors=True)  # Some pages record hundreds of megabytes.


def _serve_for_a_moment(server, sockets):
    [connecting] = server.console.jobs.all()
    connecting.ended.wait()
    server.console.close()
    sockets[0].close()
    assert connecting.outcome == "done", connecting.message


@each([page for page in PAGES if commands(page)])
def test_its_commands_run(page, stenope, readers_folder):
    for words in commands(page):
        # The demo has a test of its own, and is too long to run again for each page.
        outcome = stenope(*words, *["--help"] * (words[0] == "demo"))
        assert outcome.status == 0, f"stenope {shlex.join(words)}\n{outcome.err}"


def test_the_replay_recipe_passes(stenope, readers_folder):
    page = ROOT / "docs" / "replay-in-ci.md"
    for words in commands(page):
        stenope(*words)
    [recipe], names = blocks(page, "python"), {"__file__": str(Path("test_rig.py").absolute())}
    exec(recipe, names)
    names["test_the_bench_recording"]()


def test_the_script_of_a_whole_day_runs(readers_folder):
    script, names = blocks(ROOT / "docs" / "python-api.md", "python")[0], {}
    assert len(script.splitlines()) < 30
    exec(script, names)
    kappas = {one["gain_db"]: one["kappa"] for one in names["noise"]["profiles"]}
    assert kappas == pytest.approx({db: 0.25 * 10 ** (db / 20) for db in (24, 30, 36)}, rel=0.02)
    config = read_rig_file("configs/sim-rail.yaml")
    truth, view = planted_views(config)["cam_stop12"].image, "cam_stop12"
    take = Session(Path("day")).take("scene")
    noisy = take.read_view(take.instants["000000"][view]).image
    denoised = read_image(Path("denoised", "views", view, "000000.tiff"))
    assert np.std(denoised - truth) < np.std(noisy - truth) / 3


def test_the_simulation_page_shows_the_defaults_and_its_script_runs(readers_folder):
    page, names = ROOT / "docs" / "simulation.md", {}
    shown = Simulation.model_validate(yaml.safe_load(blocks(page, "yaml")[0])["simulation"])
    assert shown == Simulation()
    assert shown.model_fields_set == set(Simulation.model_fields) - {"faults", "views"}
    for section in (shown.sensor, shown.tof, shown.mounts, shown.motion):
        assert section.model_fields_set == set(type(section).model_fields)
    exec(blocks(page, "python")[0], names)
    assert names["truth"].depth_m.shape == names["counts"].shape[:2] == (240, 320)


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_measured_tables_stand_on_one_page():
    marked = [page.name for page in PAGES if "<!-- benchmark:" in page.read_text(encoding="utf-8")]
    assert marked == ["benchmarks.md"]


@each(PAGES)
def test_its_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@each(PAGES)
def test_the_commands_that_it_mentions_have_those_options(page):
    known = reference.options()
    for mention in re.findall(r"`(stenope [a-z][^`]*)`", page.read_text(encoding="utf-8")):
        fitting = [name for name in known if mention.startswith(name) or name.startswith(mention)]
        assert fitting, mention
        assert set(re.findall(r"--[\w-]+", mention)) <= known[fitting[0]] | {"--help"}, mention


def test_the_reference_is_that_of_todays_commands():
    stored = reference.PAGE.read_text(encoding="utf-8")
    assert stored == reference.text(), "run: python -m tests.manual.reference"

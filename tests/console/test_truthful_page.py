"""The page says what is true of the session: after other takes, reloads and restarts."""

import random
import re

import pytest

from stenope.console import processing
from stenope.console.wording import all_for_page
from stenope.formats.session import Session
from stenope.model.errors import CancelledError
from stenope.workflows.status.results import list_results
from tests.capture.rigs import rig_file
from tests.console.actions import do, expect, go_to, press, row, set_field, showing
from tests.console.client import until


@pytest.fixture
def cancel_when_begun(monkeypatch, tmp_path):
    """Return a list. While it holds a number, the next run is cancelled after so many instants."""
    wanted, denoise_files = [], processing.denoise_files

    def cancelling(*arguments, progress, **options):
        def watch(step, share):
            begun = [one for one in list_results(tmp_path / "session") if not one.finished]
            if wanted and begun and begun[-1].done >= wanted[0]:
                wanted.clear()
                raise CancelledError("Stopped.")
            progress(step, share)

        return denoise_files(*arguments, progress=watch, **options)

    monkeypatch.setattr(processing, "denoise_files", cancelling)
    return wanted


def test_each_take_says_whether_it_was_verified(page, serve, tmp_path):
    console = serve(rig_file(tmp_path, trigger={"rate_hz": 10}))
    console.record()
    page.goto(f"{console.url}#hand-over")
    do(page, "Verify every frame")
    expect(page.locator("#verified")).to_have_class("good")
    console.post("record", purpose="scene", frames=10_000).raise_for_status()
    expect(row(page, "takes", "scene-2")).to_contain_text("recording")
    do(page, "Verify every frame")
    expect(page.locator("#verified")).to_have_text("1 of 2 takes are verified. Not so: scene-2.")
    press(page, "Stop")
    expect(row(page, "takes", "scene-2")).to_contain_text("not verified")
    expect(row(page, "takes", "scene-1")).to_contain_text(re.compile(r"verified \d\d:\d\d"))
    expect(page.locator("#verified")).to_have_class("warn")


def test_verdicts_and_each_gains_figures_outlive_a_restart(page, serve, tmp_path):
    rig = rig_file(tmp_path, settings={"gain_db": 6}, trigger={"rate_hz": 100})
    console = serve(rig)
    for gain_db in (6, 30):
        console.post("settings", gain_db=gain_db).raise_for_status()
        console.calibrate_noise()
    console.post("settings", exposure_us=400_000).raise_for_status()
    console.record(name="clipped")
    console.post("settings", exposure_us=2000, gain_db=18).raise_for_status()
    console.post("record", purpose="scene", frames=10_000, name="halted").raise_for_status()
    until(lambda: list(console.session.glob("takes/halted/right/*1.tiff")))
    console = serve(rig, instead_of=console)

    page.goto(f"{console.url}#hand-over")
    expect(row(page, "takes", "clipped")).to_contain_text(
        re.compile("doubtful.*is clipped in left")
    )
    expect(row(page, "takes", "halted")).to_contain_text(re.compile("stopped.*no profile.* 18 dB"))
    expect(row(page, "takes", "halted").locator(".good")).to_have_count(0)
    go_to(page, "Noise")
    kappas = re.findall(r"(\d+) dB.* κ ([\d.]+)", page.inner_text("#noise-figures"))
    planted = {gain: pytest.approx(0.25 * 10 ** (int(gain) / 20), rel=0.1) for gain in ("6", "30")}
    assert {gain: float(kappa) for gain, kappa in kappas} == planted
    expect(page.locator("#gain-profile")).to_have_text("Has a noise profile")
    set_field(page, "Gain, dB", 18)
    expect(page.locator("#gain-profile")).to_have_text("No noise profile at these settings")


def test_a_take_at_another_gain_can_have_its_noise_measured(page, serve, tmp_path):
    console = serve(rig_file(tmp_path, settings={"gain_db": 24}))
    console.calibrate_noise()
    console.record(name="fitting")
    console.post("settings", gain_db=30).raise_for_status()
    console.record(name="brighter")
    page.goto(f"{console.url}#full-run")
    form = page.locator("#run")
    expect(form).to_contain_text("noise-1 has no profile at 30 dB")
    assert "Tick 'Measure the noise" in do(page, "Start the full run", "failed")["message"]
    form.get_by_label("Measure the noise from its pictures").check()
    do(page, "Start the full run")
    expect(page.locator("#result")).to_contain_text("Noise: measured from the pictures")
    expect(form).not_to_contain_text("Tick")
    page.locator("#run-take").select_option("fitting")
    expect(form).to_contain_text("Noise: noise-1, which fits this take.")


def test_a_cancelled_run_goes_on_after_a_restart(page, serve, tmp_path, cancel_when_begun):
    rig = rig_file(tmp_path)
    console = serve(rig)
    console.record(name="vase", frames=30)  # Several tasks, each of a run of instants.
    console.record(name="vase.2")
    page.goto(f"{console.url}#full-run")
    page.locator("#run-take").select_option("vase")
    page.reload()
    expect(page.locator("#run-take")).to_have_value("vase")
    do(page, "Start the full run")
    cancel_when_begun.append(5)
    do(page, "Start the full run", "stopped")
    done = len(list(console.session.glob("results/denoised-vase.2/views/left/*.tiff")))
    assert 5 <= done < 30

    console = serve(rig, instead_of=console)
    page.goto(f"{console.url}#full-run")
    showing(page, "left", "000000", "Denoised")
    expect(page.locator("#run-take")).to_have_value("vase")
    # The other take's run would have the unfinished one's name.
    assert console.do("run", take="vase.2")["result"] == "denoised-vase.2.2"
    cells = row(page, "results", "denoised-vase.2").locator("td")
    expect(cells).to_contain_text(["denoised-vase.2", "vase", "refined", f"{done} of 30 done"])
    first = console.session / "results/denoised-vase.2/views/left/000000.tiff"
    written_ns = first.stat().st_mtime_ns
    do(page, "Go on")
    expect(page.locator("#result")).to_contain_text("vase by the refined method: 30 of 30 done.")
    assert first.stat().st_mtime_ns == written_ns


def test_a_spoiled_board_take_is_set_aside(page, serve, tmp_path):
    console = serve(rig_file(tmp_path))
    console.record("board", 3)
    console.post("record", purpose="board", frames=3, interval_s=60).raise_for_status()
    until(lambda: list(console.session.glob("takes/board-2/right/*.tiff")))
    console.post("stop/rig").raise_for_status()
    page.goto(f"{console.url}#poses")
    newest = page.locator("[data-newest=board]")
    expect(newest).to_contain_text("It was stopped after")
    press(page, "Set aside board-2")
    expect(newest).to_contain_text("board-1: 3 of 3")
    assert Session(console.session).take("board").name == "board-1"
    go_to(page, "Hand over")
    press(page, "Use again board-2")
    expect(row(page, "takes", "board-2")).to_contain_text("doubtful")
    assert Session(console.session).take("board").name == "board-2"


def what_the_page_says(page):
    def table(name):
        read = (
            "(all) => all.map((one) => [...one.querySelectorAll('td')].map((td) => td.textContent))"
        )
        return {cells[0]: cells for cells in page.locator(f"#{name} tbody").evaluate_all(read)}

    takes = {
        name: [cells[6], re.sub(r" \d\d:\d\d", "", cells[7]), cells[5], "".join(cells[9:])]
        for name, cells in table("takes").items()
    }
    return {
        "takes": {
            name: "set aside" if one[0] == "set aside" else one for name, one in takes.items()
        },
        "noise": [
            one
            for one in page.locator("#noise-figures p").all_text_contents()
            if "τ²" in one and ", for " in one
        ],
        "poses": [
            one
            for one in page.locator("#pose-figures p").all_text_contents()
            if "views placed" in one
        ],
        "results": {
            name: [*cells[1:4], cells[4].split(",")[0]] for name, cells in table("results").items()
        },
    }


def what_inspect_says(found):
    def take(one):
        remarks = "".join(all_for_page([*one["faults"], *one["misfits"].values()]))
        return [one["verdict"], one["verification"], str(one["dropped"]), remarks]

    def result(one):
        made = [one["take"], one["method"], ", ".join(one["calibrations"].values())]
        progress = "done" if one["finished"] else f"{one['done']} of {one['total']} done"
        return [*(text or "–" for text in made), progress]

    return {
        "takes": {one["name"]: take(one) for one in found["takes"]}
        | dict.fromkeys(found["set_aside"], "set aside"),
        "noise": [one["text"] for one in found["noise"]],
        "poses": [one["text"] for one in filter(None, [found["poses"]])],
        "results": {one["name"]: result(one) for one in found["results"]},
    }


def test_after_any_action_the_page_agrees_with_inspect(
    page, serve, stenope, tmp_path, cancel_when_begun
):
    rng = random.Random(20)
    settings = {"gain_db": 24, "region": {"width": 192, "height": 144}}
    rig = rig_file(tmp_path, settings=settings, trigger={"rate_hz": 200})
    console = serve(rig)
    console.record(frames=3)
    page.goto(console.url)

    def some_take():
        return rng.choice(console.get("session")["takes"])

    def run():
        scenes = [one for one in console.get("session")["takes"] if one["purpose"] == "scene"]
        console.do("run", take=(take := rng.choice(scenes))["name"], ignored=list(take["misfits"]))

    def cancelled_run():
        cancel_when_begun.append(1)
        console.do("run", take="scene-1", ignored=["noise", "cameras"])
        cancel_when_begun.clear()

    def stopped_take():
        console.post("record", purpose="still", frames=10_000).raise_for_status()
        until(lambda: console.get("state")["recording"] and console.get("state")["sync"])
        console.post("stop/rig").raise_for_status()
        console.finished("still")

    def toggle_aside():
        go_to(page, "Hand over")
        with page.expect_response("**/api/aside"):
            row(page, "takes", some_take()["name"]).get_by_role("button").click()

    def verify():
        go_to(page, "Hand over")
        do(page, "Verify every frame")

    actions = [
        lambda: console.record(frames=2),
        lambda: console.post(
            "settings", gain_db=rng.choice([24, 30]), exposure_us=rng.choice([2e3, 4e5])
        ),
        lambda: (console.post("settings", exposure_us=2000), console.calibrate_noise()),
        lambda: (console.record("board", 6), console.do("poses")),
        lambda: stenope("capture", rig, "-o", console.session),
        *(run, cancelled_run, stopped_take, toggle_aside, verify),
    ]
    seen = set()
    for action in rng.sample(actions * 2, 2 * len(actions)):
        action()
        if (luck := rng.random()) < 0.25:
            console = serve(rig, instead_of=console)
            page.goto(console.url)
        elif luck < 0.5:
            page.reload()
        expected = what_inspect_says(stenope("inspect", console.session, "--json").json)
        try:
            until(lambda expected=expected: what_the_page_says(page) == expected, within_s=20)
        finally:
            assert what_the_page_says(page) == expected
        seen |= set(
            re.findall("doubtful|set aside|'verified|of 3 done|τ²|views placed", str(expected))
        )
    assert len(seen) == 6, seen

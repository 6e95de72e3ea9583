"""The page in a real browser."""

import re

import pytest

from stenope.capture.assembly import assemble_rig
from stenope.capture.drivers.manual import ManualRail
from stenope.capture.rig import Rig
from stenope.console import live_rig
from tests.console.client import until
from tests.recording.rigs import RAIL, last_take, rig_file

expect = pytest.importorskip("playwright.sync_api").expect


def go_to(page, step):
    page.locator("nav").get_by_role("link", name=step).click()


def press(page, button):
    page.get_by_role("button", name=button).click()


def do(page, button, job):
    """Press a button, and return what its job says once it has succeeded."""
    press(page, button)
    outcome = page.locator(f"[data-job={job}]:visible > span")
    expect(outcome).to_be_visible()
    assert outcome.get_attribute("class") == "good", outcome.inner_text()
    return outcome.inner_text()


def numbers(text):
    return [float(number) for number in re.findall(r"\d+\.?\d*", text)]


def test_the_day_on_an_array(page, serve, tmp_path):
    settings = {"gain_db": 30, "region": {"width": 320, "height": 240}}
    layout = {"rows": 2, "columns": 2}
    console = serve(rig_file(tmp_path, cameras=list("abcd"), layout=layout, settings=settings))
    page.goto(console.url)
    do(page, "Check the rig", "check")
    expect(page.locator("#findings")).to_contain_text("10 of 10 triggers gave a complete set")
    expect(page.locator("#gauge-cameras")).to_have_text("4 of 4")

    go_to(page, "Aim and focus")
    expect(page.locator("#sheet")).to_be_visible()
    a, b, c = (page.get_by_role("button", name=f"Enlarge {name}").bounding_box() for name in "abc")
    assert (a["y"], a["x"]) == (b["y"], c["x"])
    expect(page.locator("#focus-grid button")).to_have_text([re.compile(r"\d\d")] * 4)
    press(page, "Enlarge c")
    expect(page.locator("#clipped")).to_have_text("0.00%")
    for exposure_ms, clipped in (("400", "bad"), ("2", "")):
        page.get_by_label("Exposure, ms").fill(exposure_ms)
        page.keyboard.press("Enter")
        expect(page.locator("#exposure-read")).to_have_text(f"Read back: {exposure_ms}")
        expect(page.locator("#clipped")).to_have_class(clipped)
    press(page, "All views")

    go_to(page, "Noise")
    for button, job in (("darks", "dark"), ("stills", "still"), ("flats", "flat")):
        assert "20 of 20 sets complete" in do(page, f"Record {button}", job)
    assert numbers(do(page, "Calibrate noise", "noise")) == pytest.approx([250, 7.9], rel=0.05)

    go_to(page, "Poses")
    expect(page.locator("#live-note")).to_contain_text(re.compile("Board in [1-4] of 4"))
    expect(page.locator("#sheet .board rect")).to_have_count(0)
    page.get_by_label("poses", exact=True).fill("8")
    page.get_by_label("s apart").fill("0")
    assert numbers(do(page, "Record the board", "board"))[-2] >= 28
    until(lambda: page.locator("#sheet .board rect").count() > 4 * 15)
    placed, rms_px = numbers(do(page, "Calibrate poses", "poses"))
    assert (placed, rms_px < 0.2) == (4, True)

    go_to(page, "Scene")
    page.get_by_label("Name").fill("<img src=x>")
    press(page, "Record the scene")
    expect(page.locator("[data-job=scene]")).to_contain_text("'<img src=x>' cannot be a folder")
    page.get_by_label("Name").fill("vase 1")
    press(page, "Record the scene")
    expect(page.locator("[data-job=scene]")).to_have_text("vase 1: 1 of 1 sets complete.")

    go_to(page, "Test shot")
    page.locator("#overview").click(position={"x": 20, "y": 20})
    expect(page.locator("[data-job=shot] > span")).to_have_class("good")
    expect(page.locator("#compare")).to_be_visible()
    expect(page.locator("#compare .after")).to_have_js_property("naturalWidth", 128)
    expect(page.locator("#shot-facts")).to_contain_text(re.compile(r"about\d+ s.*noise, cameras"))
    page.get_by_label("Recorded against denoised").fill("20")
    expect(page.locator("#compare .before")).to_have_css("clip-path", re.compile("80%"))
    for layer, note in (("Removed", "no scene"), ("Depth", r"1\.\d+ \(blue\) to [12]\.\d+ m")):
        page.get_by_role("button", name=layer, exact=True).click()
        expect(page.locator("#comparison-note")).to_contain_text(re.compile(note))

    go_to(page, "Full run")
    expect(page.locator("#compare")).to_be_hidden()
    do(page, "Start the full run", "run")
    expect(page.locator("#compare .after")).to_have_js_property("naturalWidth", 320)
    go_to(page, "Hand over")
    do(page, "Verify every frame", "verify")
    expect(page.locator("#takes tr")).to_have_count(6)
    expect(page.locator("#steps .done")).to_have_count(8)
    with page.expect_popup() as opened:
        page.get_by_role("link", name="denoised-vase 1").click()
    slider = opened.value.locator(".compare").first
    slider.locator("input").fill("20")
    expect(slider).to_have_css("--split", "20%")
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")


def test_the_rail_homes_jogs_and_stops(page, serve, tmp_path):
    console = serve(rig_file(tmp_path, kind="rail", rail=RAIL | {"speed_mm_s": 25}))
    page.goto(console.url)
    position = page.locator("#rail-position")
    expect(position).to_have_text("Not homed")
    press(page, "+10")
    expect(page.locator("#refusal")).to_contain_text("Home it first")
    for button, reading in (("Home", "0.00 mm"), ("+10", "10.00 mm"), ("−1", "9.00 mm")):
        page.get_by_role("button", name=button, exact=True).click()
        expect(position).to_have_text(reading)
        console.finished("rail")

    for stop in (lambda: press(page, "Stop"), lambda: page.keyboard.press("Escape")):
        start_mm = console.position_mm()
        page.get_by_label("Position, mm").fill("300")
        press(page, "Go")
        until(lambda start_mm=start_mm: console.position_mm() > start_mm)
        stop()
        assert console.finished("rail")["outcome"] == "stopped"
        expect(page.locator("#rail-doing")).to_have_text("Stopped")
        expect(position).to_have_text(f"{console.position_mm():.2f} mm")
    assert console.position_mm() < 300


def test_a_manual_rail_asks_on_the_page(page, serve, tmp_path, monkeypatch):
    def by_hand(config, ask):
        cameras = list(assemble_rig(config).cameras.values())
        return Rig(config, cameras, ManualRail(config.rail, ask))

    monkeypatch.setattr(live_rig, "assemble_rig", by_hand)
    console = serve(rig_file(tmp_path, kind="rail"))
    page.goto(f"{console.url}#scene")
    press(page, "Record the scene")
    for stop_mm, reading in ((10, ""), (15, "15.4")):
        page.get_by_label(f"Bring the carriage up to {stop_mm} mm").fill(reading)
        page.keyboard.press("Enter")
    expect(page.locator("#rail-question")).to_contain_text("20 mm")
    press(page, "Stop")
    expect(page.locator("[data-job=scene]")).to_contain_text("was stopped, and is kept")
    views = last_take(console.session).views.values()
    assert [view.rail_position_m for view in views] == [0.01, 0.0154]


def test_the_day_on_a_tof_camera(page, serve, tmp_path):
    settings = {"exposure_us": 1000, "region": {"width": 96, "height": 72}}
    page.goto(serve(rig_file(tmp_path, kind="tof", settings=settings)).url)
    expect(page.locator("#amplitude-map")).to_contain_text("Amplitude")
    near_m, far_m = numbers(page.locator("#depth-map .scale").inner_text())
    assert 0.9 < near_m < 1.5 < far_m < 2.5
    go_to(page, "Truth")
    do(page, "Record stills", "still")
    assert "The mean of 20 frames" in do(page, "Average", "truth")
    go_to(page, "Scene")
    page.locator("#scene-frames").fill("2")
    do(page, "Record the scene", "scene")
    go_to(page, "Test shot")
    expect(page.locator("#shot-take")).to_have_value("scene-1")
    do(page, "Denoise now", "shot")
    expect(page.locator("#compare .after")).to_have_js_property("naturalWidth", 96)


def test_a_take_outlives_its_page(page, serve, tmp_path):
    console = serve(rig_file(tmp_path, frames=30, trigger={"rate_hz": 10}))
    page.goto(f"{console.url}#scene")
    press(page, "Record the scene")
    expect(page.locator(".job")).to_contain_text("of 30")
    page.goto("about:blank")
    assert console.finished("scene")["outcome"] == "done"
    page.goto(f"{console.url}#scene")
    expect(page.locator("[data-job=scene]")).to_have_text("scene-1: 30 of 30 sets complete.")


def test_a_page_in_the_session_cannot_run_a_script_of_its_own(page, serve, tmp_path):
    console = serve(rig_file(tmp_path))
    console.do("record", purpose="scene", frames=1)
    script = "<script>document.title = 'ran'</script>"
    (console.session / "page.html").write_text(f"<title>plain</title>{script}")
    page.goto(f"{console.url}session/page.html")
    assert page.title() == "plain"


def test_a_lost_camera_shows_its_remedy(page, serve, tmp_path):
    page.goto(serve(rig_file(tmp_path, faults={"unplugged_after": 3})).url)
    expect(page.locator("#fault")).to_contain_text("Camera right is gone. Check its cable")
    expect(page.locator("#gauge-cameras")).to_have_text("1 of 2")
    rig_file(tmp_path, name="<i>Mended</i>")
    press(page, "Reconnect")
    expect(page.locator("#gauge-cameras")).to_have_text("2 of 2")
    expect(page.locator("h1")).to_have_text("<i>Mended</i>")
    expect(page.locator("#fault")).to_be_hidden()

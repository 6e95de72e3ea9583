"""The day on each kind of rig, in a real browser."""

import re
from types import SimpleNamespace

import pytest

from tests.capture.rigs import RAIL, last_take, rig_file
from tests.console.actions import do, expect, go_to, numbers, press, row, set_field, showing
from tests.console.client import until


def test_the_day_on_an_array(page, serve, tmp_path):
    settings = {"gain_db": 30, "region": {"width": 320, "height": 240}}
    layout = {"rows": 2, "columns": 2}
    console = serve(rig_file(tmp_path, cameras=list("abcd"), layout=layout, settings=settings))
    page.goto(console.url)
    do(page, "Check the rig")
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
    for purpose in ("dark", "still", "flat"):
        do(page, f"Record {purpose}s")
        line = page.locator(f"[data-newest={purpose}]:visible .good")
        expect(line).to_have_text(f"{purpose}-1: 20 of 20 sets complete.")
    do(page, "Calibrate noise")
    tau2, kappa = re.search("τ² (.*) and κ (.*), for 4", page.inner_text("#noise-figures")).groups()
    assert all(one == pytest.approx(250, rel=0.05) for one in numbers(tau2))
    assert all(one == pytest.approx(7.9, rel=0.05) for one in numbers(kappa))

    go_to(page, "Poses")
    expect(page.locator("#live-note")).to_contain_text(re.compile("Board in [1-4] of 4"))
    expect(page.locator("#sheet .board rect")).to_have_count(0)
    page.get_by_label("poses", exact=True).fill("8")
    page.get_by_label("s apart").fill("0")
    do(page, "Record the board")
    until(lambda: page.locator("#sheet .board rect").count() > 4 * 15)
    do(page, "Calibrate poses")
    _, placed, rms_px, *_ = numbers(page.inner_text("#pose-figures"))
    assert (placed, rms_px < 0.2) == (4, True)

    go_to(page, "Scene")
    page.get_by_label("Name").fill("<img src=x>")
    press(page, "Record the scene")
    expect(page.locator("[data-job=scene]")).to_contain_text("'<img src=x>' cannot be a folder")
    page.get_by_label("Name").fill("vase 1")
    press(page, "Record the scene")
    expect(page.locator("[data-newest=scene]")).to_have_text("vase 1: 1 of 1 sets complete.")

    go_to(page, "Test shot")
    do(page, "Denoise now")
    page.locator("#overview").click(position={"x": 20, "y": 20})
    expect(page.locator("#comparison h2")).to_have_text("vase 1, from x 0, y 0")
    expect(page.locator("#shot-facts")).to_contain_text(re.compile(r"\d+ s.*noise-1, cameras-1"))
    for layer, note in (("Removed", "no trace"), ("Depth", r"1\.\d+[12]\.\d+ m")):
        page.get_by_role("button", name=layer, exact=True).click()
        expect(page.locator(".legend-line")).to_contain_text(re.compile(note))

    go_to(page, "Full run")
    expect(page.locator("#viewer")).to_be_hidden()
    do(page, "Start the full run")
    showing(page, "a", "000000", "Depth")
    expect(page.locator("#result")).to_contain_text(f"{console.session}/results/denoised-vase 1")
    do(page, "Point cloud")
    expect(page.locator("#result")).to_contain_text("Point cloud: exports/denoised-vase 1/ply")
    assert list(console.session.glob("exports/denoised-vase 1/ply/*.ply"))
    go_to(page, "Hand over")
    do(page, "Verify every frame")
    expect(page.locator("#verified")).to_have_text("5 of 5 takes are verified.")
    expect(page.locator("#steps .done")).to_have_count(8)
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")
    for name in ("noise", "poses", "denoised-vase 1"):
        with page.expect_popup() as opened:
            row(page, "results", name).get_by_role("link").click()
        report = opened.value.frame_locator("iframe")
        expect(report.locator("main > :first-child")).to_have_class(re.compile("verdict"))
        expect(report.locator(".terms")).to_be_visible()
    report.get_by_label("Camera").select_option("d")
    showing(report, "d", "", "Denoised")
    slider = report.locator(".compare").first
    slider.locator("input").fill("20")
    expect(slider).to_have_css("--split", "20%")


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


def test_a_manual_rail_doubts_a_slip_and_a_double_enter(page, serve, tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr("stenope.console.questions.time", clock)
    rail = {"driver": "manual", "stops_mm": [40, 50, 60, 70], "settle_s": 0}
    console = serve(rig_file(tmp_path, kind="rail", rail=rail))
    page.goto(f"{console.url}#scene")
    press(page, "Record the scene")
    question = page.locator("#rail-question")
    expect(question).to_contain_text("up to 40 mm")
    clock.monotonic = lambda: 0.7
    for _ in range(2):
        with page.expect_response(lambda response: response.request.method == "POST"):
            page.keyboard.press("Enter")
        expect(question).to_contain_text("up to 50 mm")
    set_field(page, "up to 50 mm", 502)
    set_field(page, "502 mm is far from the stop at 50 mm", 50.2)
    expect(question).to_contain_text("up to 60 mm")
    press(page, "Stop")
    expect(page.locator("[data-newest=scene]")).to_contain_text("stopped after 2 of 4 sets")
    views = last_take(console.session).views.values()
    assert [view.rail_position_m for view in views] == [0.04, 0.0502]


def test_the_day_on_a_tof_camera(page, serve, tmp_path):
    settings = {"exposure_us": 1000, "region": {"width": 96, "height": 72}}
    console = serve(rig_file(tmp_path, kind="tof", settings=settings))
    page.goto(console.url)
    expect(page.locator("#amplitude-map")).to_contain_text("Amplitude")
    near_m, far_m = numbers(page.locator("#depth-map .scale").inner_text())
    assert 0.9 < near_m < 1.5 < far_m < 2.5
    go_to(page, "Truth")
    page.locator("[name=frames]:visible").fill("33")
    do(page, "Record stills")
    do(page, "Average")
    expect(page.locator("#truth-figures")).to_contain_text("The mean of 33 frames of still-1")
    go_to(page, "Scene")
    page.locator("#scene-frames").fill("2")
    do(page, "Record the scene")

    go_to(page, "Test shot")
    expect(page.locator("#shot-take")).to_have_value("scene-1")
    do(page, "Denoise now")
    scores = page.locator("#shot-scores")
    expect(scores).to_contain_text("against truth (the mean of 33 frames of still-1)")
    for method in ("nonlocal", "kmeans", "kmeans-luminance", "activity"):
        before_mm, after_mm = numbers(row(page, "shot-scores", method).inner_text())
        assert after_mm < before_mm
    page.locator("#viewer").get_by_label("Method").select_option("activity")
    press(page, "Error")
    showing(page, "activity", "", "Error")

    go_to(page, "Full run")
    showing(page, "cam", "", "Mean")
    for method, name in (("nonlocal", "denoised-scene-1"), ("activity", "denoised-scene-1.2")):
        page.locator("#run-method").select_option(method)
        do(page, "Start the full run")
        errors = console.get("session")["results"][-1]["errors"]
        figures = f"{errors['before_mm']:.3g} → {errors['after_mm']:.3g} against truth"
        expect(row(page, "results", name)).to_contain_text(method + figures)
    page.get_by_label("Instant").select_option("000001")
    showing(page, "cam", "000001", "Error")


def test_a_take_outlives_its_page(page, serve, tmp_path, disk_is_free):
    console = serve(rig_file(tmp_path, frames=30))
    page.goto(f"{console.url}#scene")
    press(page, "Record the scene")
    expect(page.locator(".job")).to_contain_text("of 30")
    page.goto("about:blank")
    disk_is_free.set()
    assert console.finished("scene")["outcome"] == "done"
    page.goto(f"{console.url}#scene")
    expect(page.locator("[data-newest=scene]")).to_have_text("scene-1: 30 of 30 sets complete.")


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

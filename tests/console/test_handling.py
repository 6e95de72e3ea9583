"""The viewer, the keyboard, the safelight, and tabs that leave each other alone."""

import re

import cv2
import numpy as np
import pytest

from stenope.formats.images import read_image
from stenope.report.layers import Layers, depth_layers, held, view_layers
from stenope.report.pictures import Display
from stenope.report.viewer import embedded_viewer
from tests.capture.rigs import last_take, rig_file
from tests.console.actions import do, expect, go_to, numbers, press, set_field, showing
from tests.console.client import until

_SHOWN_AT_MIDDLE = """(canvas) => {
  const [x, y] = [canvas.width / 2, canvas.height / 2].map(Math.floor);
  const pen = canvas.getContext("2d");
  return [-24, 24].map((aside) => pen.getImageData(x + aside, y + 9, 1, 1).data[0]);
}"""


def test_the_viewer_zooms_to_single_pixels_of_any_camera_and_instant(page, serve, tmp_path):
    # Wider than the viewer's first picture, so that a zoom has to load the pixels between.
    console = serve(
        rig_file(tmp_path, settings={"gain_db": 24, "region": {"width": 1100, "height": 40}})
    )
    console.record(frames=2)
    console.do("run", take="scene-1")
    page.goto(f"{console.url}#full-run")
    page.get_by_label("Camera", exact=True).select_option("right")
    page.get_by_label("Instant").select_option("000001")
    for layer in ("Removed", "Depth", "Confidence", "Denoised"):
        page.get_by_role("button", name=layer, exact=True).click()
        showing(page, "right", "000001", layer)
    page.get_by_label("Divider").fill("100")
    canvas = page.locator("#viewer canvas")
    with page.expect_response(re.compile("box=")):
        for key in ["ArrowRight", "ArrowDown", *"+++++++"]:
            canvas.press(key)
    values = page.locator(".values")
    expect(values).to_contain_text("x 551, y 21")
    take = last_take(console.session)
    recorded = take.read(take.instants["000001"]["right"])
    denoised = read_image(console.session / "results/denoised-scene-1/views/right/000001.tiff")
    expected = [551, 21, recorded[21, 551], denoised[21, 551, 0]]
    assert numbers(values.inner_text())[:4] == pytest.approx(expected, rel=1e-4)
    # Both points lie in the marked pixel, which the first picture left out.
    display = Display.fit(
        read_image(console.session / "results/denoised-scene-1/views/left/000000.tiff")[::5, ::5]
    )
    grey = int(display.show(recorded)[21, 551])
    until(lambda: canvas.evaluate(_SHOWN_AT_MIDDLE) == [grey, grey], within_s=20)


@pytest.mark.parametrize(("views", "side_px"), [(1, 3000), (25, 600), (400, 100)])
def test_a_report_of_pure_noise_shows_every_view_in_under_25_mb(views, side_px):
    noise = np.random.default_rng(0).random((side_px, side_px, 3), np.float32)
    layers = view_layers(
        held(noise),
        held(noise[::-1]),
        display=Display(0, 1),
        bayer=None,
        variance=lambda clean: 0.02,
    )
    layers |= depth_layers(held(noise[..., 0]), held(noise[..., 1]), Display(0, 1), "m")
    names = [f"view {number}" for number in range(views)]
    data = embedded_viewer(
        dict.fromkeys(names, lambda: Layers((side_px, side_px), layers)), names[0]
    )
    assert [len(shown["pictures"]) for shown in data["shown"]] == [5] * views
    assert len(str(data)) < 20e6


def test_the_focus_stays_and_the_crop_moves_by_keyboard(page, serve, tmp_path):
    console = serve(rig_file(tmp_path, settings={"region": {"width": 96, "height": 72}}))
    page.goto(f"{console.url}#scene")
    record = page.get_by_role("button", name="Record the scene")
    record.press("Enter")
    expect(page.locator("[data-newest=scene]")).to_contain_text("1 of 1")
    expect(record).to_be_focused()
    set_field(page, "Exposure, ms", 40_000)
    expect(page.locator("#refusal p")).to_have_text(
        "Each of the cameras left, right refused an exposure of 40000 ms, and read back 30000 ms. "
        "The earlier setting stays."
    )
    expect(page.get_by_label("Exposure, ms")).to_be_focused()
    expect(page.get_by_label("Exposure, ms")).to_have_value("2")
    page.get_by_role("button", name="Enlarge left").press("Enter")
    expect(page.locator("#all-views")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Enlarge left")).to_be_focused()

    go_to(page, "Test shot")
    page.get_by_label("Size of the crop").select_option("64")
    expect(page.locator("#overview")).to_be_visible()
    for key in ("ArrowRight", "ArrowUp", "Enter"):
        page.locator("#overview").press(key)
    console.finished("shot")
    expect(page.locator("#comparison h2")).to_have_text("scene-1, from x 24, y 0")
    expect(page.locator("#overview")).to_be_focused()
    go_to(page, "Hand over")
    page.get_by_role("button", name="Set aside scene-1").press("Enter")
    expect(page.get_by_role("button", name="Use again scene-1")).to_be_focused()


def test_tabs_share_the_safelight_and_nothing_that_is_chosen(page, serve, tmp_path):
    rig = rig_file(tmp_path)
    console = serve(rig)
    console.record()
    console.do("run", take="scene-1")
    page.goto(f"{console.url}#full-run")
    with page.expect_popup() as opened:
        page.locator("#result").get_by_role("link").click()
    other = page.context.new_page()
    other.goto(f"{console.url}#scene")
    press(other, "Safelight")
    for tab in (page, opened.value, other):
        expect(tab.locator("html")).to_have_class("safelit")
    showing(opened.value.frame_locator("iframe"), "right", "", "Denoised")
    shot = np.frombuffer(opened.value.screenshot(), np.uint8)
    blue, green, red = np.moveaxis(cv2.imdecode(shot, cv2.IMREAD_COLOR), 2, 0)
    assert max(blue.max(), green.max(), np.median(red)) < 40 < red.max()

    do(other, "Record the scene")
    go_to(other, "Test shot")
    do(other, "Denoise now")
    go_to(other, "Full run")
    do(other, "Start the full run")
    expect(other.locator("#comparison h2")).to_have_text("denoised-scene-2")
    expect(page.locator("#results tbody")).to_have_count(2)
    expect(page.locator("#run-take")).to_have_value("scene-1")
    expect(page.locator("#comparison h2")).to_have_text("denoised-scene-1")
    go_to(page, "Test shot")
    expect(page.locator("#no-result")).to_have_text("This tab has no test shot yet.")
    page.goto(serve(rig, instead_of=console).url)
    expect(page.locator("html")).to_have_class("safelit")


def test_a_report_opens_with_its_verdict_and_then_its_warnings(page, stenope, tmp_path):
    session, out = tmp_path / "session", tmp_path / "out"
    stenope("capture", rig_file(tmp_path, faults={"ignore_every": 2}), "-o", session, "--frames", 2)
    warnings = stenope("denoise", session, "-o", out, "--json").json["warnings"]
    assert any("instants lack some views" in warning for warning in warnings)
    page.goto((out / "report.html").as_uri())
    verdict, *below = page.locator("main > *").all_inner_texts()
    assert verdict.startswith("Check the ")
    assert below[: len(warnings)] == warnings
    page.get_by_label("Camera").select_option("left")
    showing(page, "left", "", "Denoised")
    expect(page.locator(".values")).to_be_hidden()

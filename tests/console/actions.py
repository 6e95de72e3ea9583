"""What an operator does on the page, and reads off it."""

import re

import pytest

from tests.console.client import until

expect = pytest.importorskip("playwright.sync_api").expect


def go_to(page, step):
    page.locator("nav").get_by_role("link", name=step).click()


def press(page, button):
    page.get_by_role("button", name=button).first.click()


def do(page, button, outcome="done"):
    """Press a button, and wait until its job has ended and the page shows the session after it."""
    with page.expect_response(
        lambda response: response.request.method == "POST" and response.status >= 202
    ) as answer:
        press(page, button)
    assert answer.value.status == 202, answer.value.text()
    number = answer.value.json()["number"]
    job = until(lambda: page.evaluate(_ENDED_JOB, number))
    assert job["outcome"] == outcome, job["message"]
    return job


_ENDED_JOB = """async (number) => {
  const { now } = await import("./server.js");
  return now.state.jobs.find((job) => job.number === number && job.outcome !== "running");
}"""


def set_field(page, label, value):
    page.get_by_label(label).fill(str(value))
    page.keyboard.press("Enter")


def row(page, table, name):
    return page.locator(f'#{table} tbody[data-name="{name}"]')


def numbers(text):
    return [float(number) for number in re.findall(r"\d+\.?\d*", text)]


def showing(page, view, instant, layer):
    expect(page.locator(".viewer")).to_have_attribute("data-shows", f"{view}|{instant}|{layer}")

"""The demo's one page: each stage's figures beside the planted truth, and a link to its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

from stenope.report.page import write_page
from stenope.report.pictures import Display, colour_map, picture_uri

_FRAME_S = 0.125


@dataclass(frozen=True)
class Figure:
    """Something recovered, with the planted value or with the input's own score.

    ``reference`` is what an error or a score was measured against.
    """

    name: str
    recovered: float
    planted: float | None = None
    before: float | None = None
    reference: str | None = None


@dataclass(frozen=True)
class Pictures:
    """The ``data:`` addresses of an input, its result and the planted truth, on one scale."""

    before: str
    after: str
    planted: str
    caption: str


@dataclass(frozen=True)
class DemoStep:
    """One part of the day. ``commands`` do the same in a new folder with a copy of ``rigs/``."""

    title: str
    text: str
    commands: Sequence[str]
    report: Path | None = None
    figures: Sequence[Figure] = ()
    pictures: Pictures | None = None


def pictures_of_view(
    before: np.ndarray, after: np.ndarray, planted: np.ndarray, view_count: int
) -> Pictures:
    """Return a view's (row, column, channel) images, all brightened as the planted one is."""
    display = Display.fit(planted)
    uris = [picture_uri(display.show(one), lossless=True) for one in (before, after, planted)]
    return Pictures(uris[0], uris[1], uris[2], f"One of {view_count} views, taken in the dark.")


def pictures_of_take(
    before: Sequence[np.ndarray], after: Sequence[np.ndarray], planted: Sequence[np.ndarray]
) -> Pictures:
    """Return one camera's instants as three films, all brightened as the planted one is."""
    display = Display.fit(planted[0])
    uris = [_film_uri([display.show(one) for one in take]) for take in (before, after, planted)]
    return Pictures(uris[0], uris[1], uris[2], "One camera of a moving pair, in the dark.")


def _film_uri(frames: Sequence[np.ndarray]) -> str:
    """Return an SVG that plays 8-bit pictures to and fro, by sliding a strip of them past."""
    count, (height, width) = len(frames), frames[0].shape[:2]
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"><style>'
        f"@keyframes play {{ to {{ translate: 0 -{(count - 1) * height}px }} }}"
        "@media (prefers-reduced-motion: no-preference) { image { animation: "
        f"play {count * _FRAME_S}s steps({count}, jump-none) infinite alternate }} }}</style>"
        f'<image href="{picture_uri(np.vstack(frames))}"/></svg>'
    )
    return f"data:image/svg+xml,{quote(svg)}"


def pictures_of_depth(before_m: np.ndarray, after_m: np.ndarray, planted_m: np.ndarray) -> Pictures:
    """Return (row, column) depths, all coloured as the planted one is."""
    scale = colour_map(planted_m)
    before, after = (colour_map(one, scale.low, scale.high).uri for one in (before_m, after_m))
    caption = f"One ToF frame, from {scale.low:.2f} m (blue) to {scale.high:.2f} m (red)."
    return Pictures(before, after, scale.uri, caption)


def write_report(path: Path, stages: Sequence[DemoStep], seconds: float) -> None:
    """Write the page, in a folder that the stages' reports lie under."""
    links = [one.report and one.report.relative_to(path.parent).as_posix() for one in stages]
    write_page(
        path,
        "demo.html",
        title="A day at a simulated rig",
        subtitle=f"Recorded, calibrated and denoised in {seconds:.0f} s. "
        "The rigs are simulated, so the truth is known.",
        stages=list(zip(stages, links, strict=True)),
    )

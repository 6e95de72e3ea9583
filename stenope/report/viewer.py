"""The result viewer as a report holds it: every view of one instant, reduced to fit the page."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from stenope.jit.compiled import thread_map
from stenope.report.layers import Layers
from stenope.report.pictures import LONGEST_SIDE_PX

SCRIPT, STYLE = (Path(__file__).with_name("templates") / f"viewer.{end}" for end in ("js", "css"))

# All views together. The pixels bound the time, and the bytes keep a report under 25 MB.
_MOST_PIXELS = 2_000_000
_MOST_BYTES = 18_000_000


def embedded_viewer(views: Mapping[str, Callable[[], Layers]], first: str) -> dict[str, Any]:
    """Return the data of a report's viewer, which opens at the view ``first``."""

    def reduced(name: str) -> dict[str, Any]:
        layers = views[name]()
        width, height = layers.size_px
        share = math.sqrt(width * height * len(views) / _MOST_PIXELS)
        step = math.ceil(max(share, width / LONGEST_SIDE_PX, height / LONGEST_SIDE_PX))
        while True:
            shown = layers.shown(step)
            if sum(map(len, shown["pictures"].values())) <= _MOST_BYTES / len(views):
                return shown
            step = math.ceil(1.3 * shown["step"])

    return {"views": list(views), "first": first, "shown": thread_map(reduced, views)}

"""What reading a long video takes."""

import numpy as np

from benchmarks.harness import Bench, Table, benchmark
from stenope.formats.video import write_video

_RATE_HZ = 30


@benchmark
def memory(bench: Bench) -> Table:
    """Peak memory of ``stenope average`` on a 320×240 video of one minute, and of ten."""
    ramp = np.broadcast_to(np.linspace(0, 255, 320)[:, None], (240, 320, 3)).astype(np.uint8)
    rows: list[list[object]] = []
    for seconds in (1, 10) if bench.quick else (60, 600):
        work, count = bench.folder(), seconds * _RATE_HZ
        write_video(work / "a.mp4", (np.roll(ramp, x, axis=1) for x in range(count)), _RATE_HZ)
        run = bench.stenope("average", work / "a.mp4", "-o", work / "out")
        rows.append([count, round(run.peak_mb)])
    return Table(["Frames", "Peak memory, MB"], rows)

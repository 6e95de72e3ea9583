"""Measurements that are made of more than one method."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import Bench, Run, Table
from benchmarks.scenes import Scene, Scores, denoise
from stenope.simulation.rigs import render_grid

_ROUNDS = 3
_GRID_SIDE = 7
_GRIDS = ((1, 1), (1, 3), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6), (7, 7))


def side_by_side(bench: Bench, contenders: Mapping[str, Callable[[], tuple[Scores, Run]]]) -> Table:
    """Time whole processes in turn, three times, and keep each one's quickest run.

    That leaves out the run that compiles the kernels. Ratios are to the first contender.
    """
    rounds = [[run() for run in contenders.values()] for _ in range(1 if bench.quick else _ROUNDS)]
    best = [min(runs, key=lambda each: each[1].seconds) for runs in zip(*rounds, strict=True)]
    rows = [
        [name, scores, run.seconds, run.seconds / best[0][1].seconds, round(run.peak_mb)]
        for name, (scores, run) in zip(contenders, best, strict=True)
    ]
    return Table(["Method", "PSNR, dB: centre / mean", "Seconds", "Time ratio", "Peak MB"], rows)


def by_view_count(bench: Bench, size_px: tuple[int, int], *options: str) -> Table:
    """Denoise ever larger parts of a rendered 7×7, which all hold its centre view."""
    rendered = render_grid(_GRID_SIDE, _GRID_SIDE, (96, 72) if bench.quick else size_px, 0.01)
    whole = Scene([view.name for view in rendered], 255 * np.stack([v.image for v in rendered]))
    indices = np.arange(_GRID_SIDE**2).reshape(_GRID_SIDE, _GRID_SIDE)
    centre = _GRID_SIDE**2 // 2
    # Compiles whatever kernels the timed runs need.
    denoise(bench, whole.select([0, 1]).middle(64).noisy(sigma=50), *options)
    measured = {}
    for rows, columns in _GRIDS:
        top, left = (_GRID_SIDE - rows) // 2, (_GRID_SIDE - columns) // 2
        views = indices[top : top + rows, left : left + columns].ravel().tolist()
        scores, run = denoise(bench, whole.select(views).noisy(sigma=50), *options)
        measured[len(views)] = scores.views_db[views.index(centre)], scores.mean_db, run.seconds
    plot = Figure(figsize=(6, 3.4))
    axes = plot.subplots()
    axes.plot(list(measured), [figures[:2] for figures in measured.values()], marker="o")
    axes.set(xlabel="Views", ylabel="PSNR, dB")
    axes.legend(["Centre view", "Mean of all views"])
    axes.grid(alpha=0.3)
    return Table(
        ["Views", "Centre, dB", "Mean, dB", "Seconds", "Time over that of 25"],
        [[count, *figures, figures[2] / measured[25][2]] for count, figures in measured.items()],
        plot,
    )

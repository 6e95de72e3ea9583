"""The default method, beside its peers."""

from functools import partial

from benchmarks import peers
from benchmarks.comparisons import by_view_count, side_by_side
from benchmarks.harness import Bench, Table, benchmark
from benchmarks.scenes import PHOTON_NOISE, SCENES, denoise, load_scene

_SIGMA = 50


def _scenes(bench: Bench) -> tuple[str, ...]:
    return SCENES[:1] if bench.quick else SCENES


@benchmark
def quality(bench: Bench) -> Table:
    """PSNR on every scene at Gaussian noise of 50, beside BM3D and V-BM3D."""
    peers.require(bench, bm3d=True, vbm3d=True)
    rows = []
    for name in _scenes(bench):
        shot = load_scene(bench, name).noisy(sigma=_SIGMA)
        ours = [denoise(bench, shot, *options)[0] for options in ([], ["--fast"])]
        alone_db = peers.bm3d_db(bench, shot, len(shot.images) // 2)
        rows.append([name, len(shot.images), *ours, peers.run_vbm3d(bench, shot)[0], alone_db])
    return Table(["Scene", "Views", "Default", "`--fast`", "V-BM3D", "BM3D, centre"], rows)


@benchmark
def cost(bench: Bench) -> Table:
    """Whole-process time and memory on bicycle, beside V-BM3D and BM3D."""
    peers.require(bench, bm3d=True, vbm3d=True)
    shot = load_scene(bench, "bicycle").noisy(sigma=_SIGMA)
    contenders = {
        "V-BM3D": partial(peers.run_vbm3d, bench, shot),
        "Default": partial(denoise, bench, shot),
        "`--fast`": partial(denoise, bench, shot, "--fast"),
    }
    table = side_by_side(bench, contenders)
    centre_db, run = peers.run_bm3d(bench, shot, len(shot.images) // 2)
    label = f"BM3D, on one view of the {len(shot.images)}"
    return Table(
        table.header, [*table.rows, [label, centre_db, run.seconds, None, round(run.peak_mb)]]
    )


@benchmark
def photon_noise(bench: Bench) -> Table:
    """PSNR with the thesis's Poisson noise, told and not told, beside BM3D."""
    peers.require(bench, bm3d=True)
    rows = []
    for name, kappa in PHOTON_NOISE.items():
        shot = load_scene(bench, name).noisy(kappa=kappa)
        told, blind = (denoise(bench, shot, blind=blind)[0] for blind in (False, True))
        rows.append([name, kappa, told, blind, peers.bm3d_db(bench, shot, len(shot.images) // 2)])
    return Table(["Scene", "κ", "Told the noise", "Not told", "BM3D, centre"], rows)


@benchmark
def single_views(bench: Bench) -> Table:
    """The first, centre and last view's lead over BM3D on that view, at three noise levels."""
    peers.require(bench, bm3d=True)
    sigmas, rows = (10, 25, 50), []
    for name in _scenes(bench):
        scene, row = load_scene(bench, name), [name]
        checked = 0, len(scene.names) // 2, len(scene.names) - 1
        for sigma in sigmas:
            shot = scene.noisy(sigma=sigma)
            ours_db = denoise(bench, shot)[0].views_db
            leads_db = [ours_db[view] - peers.bm3d_db(bench, shot, view) for view in checked]
            row.append(" / ".join(f"{lead_db:+.2f}" for lead_db in leads_db))
        rows.append(row)
    return Table(["Scene", *(f"σ = {sigma}" for sigma in sigmas)], rows)


@benchmark
def view_count(bench: Bench) -> Table:
    """PSNR and time against the number of views, from 1 to 49."""
    return by_view_count(bench, (512, 384))

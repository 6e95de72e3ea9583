"""Real captures, denoised with no option and scored against a mean of other frames."""

import numpy as np

from benchmarks.harness import Bench, Table, benchmark
from stenope import psnr
from stenope.formats.images import read_image

# BM3D's PSNR in dB, given the truly aligned mean of the frames and their true noise spectrum.
_CASES = {
    "iso3200_array": 38.75,
    "iso3200_burst": 36.85,
    "cctv_burst": 26.50,
    "room_stereo": 45.73,
    "iso3200_single": 33.70,
    "jpeg_5dmark3_iso3200": 40.13,
    "jpeg_d800_iso3200": 40.19,
    "jpeg_d800_iso6400": 35.34,
    "widefield_bpae_g": 32.75,
    "confocal_fish": 28.84,
    "twophoton_mice": 32.48,
}


@benchmark
def quality(bench: Bench) -> Table:
    """Mean PSNR of the views of real captures, before and after."""
    rows = []
    for name, bm3d_db in list(_CASES.items())[-1 if bench.quick else 0 :]:
        case, out = bench.dataset(f"real/{name}"), bench.folder()
        bench.stenope("denoise", case / "in", "-o", out)
        scores = []
        for path in sorted((case / "in").glob("*.png")):
            noisy, truth = read_image(path), read_image(case / "reference" / path.name)
            truth = truth * (noisy.mean(axis=(0, 1)) / truth.mean(axis=(0, 1)))  # Lamps flicker.
            result = read_image(out / "views" / f"{path.stem}.tiff").clip(0, 255)
            scores.append([psnr(each, truth, peak=255) for each in (noisy, result)])
        rows.append([name, len(scores), *np.mean(scores, axis=0), bm3d_db])
    return Table(["Case", "Views", "Noisy", "Stenope", "BM3D, told the truth"], rows)

"""V-BM3D, both stages, on RGB frames from 0 to 255: SIGMA OUTPUT_FOLDER FRAME.tiff...

This runs in the peer's own environment, which has VapourSynth and nothing of Stenope.
"""

import sys
from pathlib import Path

import numpy as np
import tifffile
import vapoursynth

STRENGTH_PER_SIGMA = 1.6
"""The plug-in scores best when it is told more noise than there is."""

_DIRECTIONS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_OPPONENT_FROM_RGB = (_DIRECTIONS / 255).astype(np.float32)
_RGB_FROM_OPPONENT = (_DIRECTIONS.T * 255).astype(np.float32)


def film(frames: list[np.ndarray]) -> vapoursynth.VideoNode:
    """A clip of (3, row, column) frames."""
    _, height, width = frames[0].shape
    core = vapoursynth.core
    empty = core.std.BlankClip(None, width, height, vapoursynth.YUV444PS, len(frames))

    def painted(n: int, f: vapoursynth.VideoFrame) -> vapoursynth.VideoFrame:
        canvas = f.copy()
        for index, plane in enumerate(frames[n]):
            np.copyto(np.asarray(canvas[index]), plane)
        return canvas

    return empty.std.ModifyFrame(empty, painted)


def stage(
    noisy: vapoursynth.VideoNode, pilot: vapoursynth.VideoNode | None, sigma: float
) -> list[np.ndarray]:
    """Hard thresholds, or with a pilot the Wiener filter, over four frames to either side."""
    strength = [STRENGTH_PER_SIGMA * sigma] * 3
    clip = vapoursynth.core.bm3dcpu.BM3Dv2(
        noisy, ref=pilot, sigma=strength, block_step=4, radius=4, chroma=True
    )
    return [np.stack([frame[index] for index in range(3)]) for frame in clip.frames()]


def main(sigma: float, output: Path, paths: list[Path]) -> None:
    noisy = film([np.tensordot(_OPPONENT_FROM_RGB, tifffile.imread(p), (1, 2)) for p in paths])
    results = stage(noisy, film(stage(noisy, None, sigma)), sigma)
    for path, planes in zip(paths, results, strict=True):
        picture = np.tensordot(planes, _RGB_FROM_OPPONENT, (0, 1))
        tifffile.imwrite(output / path.name, picture, photometric="rgb")


if __name__ == "__main__":
    main(float(sys.argv[1]), Path(sys.argv[2]), [Path(word) for word in sys.argv[3:]])

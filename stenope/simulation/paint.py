"""Procedural pictures for the still life. Colours are 8-bit sRGB, as a painter would pick them."""

import cv2
import numpy as np

from stenope.simulation.scene import FULL_SCALE

Colour = tuple[int, int, int]
Rng = np.random.Generator

INK: Colour = (38, 36, 44)
PAPER: Colour = (238, 231, 214)
GOLD: Colour = (222, 184, 108)
_BRIGHT: list[Colour] = [(214, 69, 56), (240, 178, 56), (52, 140, 132), (48, 84, 148), PAPER]
_FRACTION_BITS = 3
_LINEAR_FROM_SRGB = np.round((np.arange(256) / 255) ** 2.2 * FULL_SCALE).astype(np.uint16)


def texture(picture: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Return the texture of a picture, cut out by an 8-bit mask if one is given."""
    result = cv2.LUT(cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA), _LINEAR_FROM_SRGB)
    if mask is not None:
        result[..., 3] = mask.astype(np.uint16) * (FULL_SCALE // 255)
    return result


def clouds(rng: Rng, width: int, height: int, largest_px: float, stretch: float = 1) -> np.ndarray:
    """Return (row, column) noise of deviation about 1, with detail at every scale."""
    scales = largest_px / 2.0 ** np.arange(max(int(np.log2(largest_px)), 1))
    total: np.ndarray = np.zeros((1, 1), np.float32)
    for scale in scales:
        size = (int(width / scale / stretch) + 2, int(height / scale) + 2)
        total = cv2.resize(total, size, interpolation=cv2.INTER_CUBIC)
        total = cv2.add(total, rng.standard_normal(size[::-1], np.float32))
    return cv2.resize(total / np.float32(len(scales) ** 0.5), (width, height))


def mottled(rng: Rng, width: int, height: int, colour: Colour, depth: float = 0.05) -> np.ndarray:
    """Return a sheet of one colour, unevenly laid on."""
    return _shaded(colour, 1 + depth * clouds(rng, width, height, 32))


def _shaded(colour: Colour, brightness: np.ndarray) -> np.ndarray:
    return cv2.merge([cv2.convertScaleAbs(brightness, alpha=value) for value in colour])


def _varied(rng: Rng, colour: Colour, spread: float = 12) -> list[float]:
    return np.clip(rng.normal(colour, spread / 2) + rng.normal(0, spread), 0, 255).tolist()


def _fixed_point(points: np.ndarray) -> np.ndarray:
    return (points * 2**_FRACTION_BITS).astype(np.int32)


def _blade(
    picture: np.ndarray, root: np.ndarray, angle: float, length: float, colour: list[float]
) -> None:
    """Draw a leaf or a petal that grows from ``root``."""
    along = np.linspace(0, 1, 9)
    side = 0.17j * np.sin(np.pi * along)
    outline = np.concatenate([along + side, (along - side)[::-1]]) * length * np.exp(1j * angle)
    points = np.column_stack([outline.real, outline.imag]) + root
    cv2.fillConvexPoly(picture, _fixed_point(points), colour, cv2.LINE_AA, _FRACTION_BITS)


def _write(
    picture: np.ndarray, text: str, at: tuple[int, int], scale: float, colour: Colour, bold: int = 1
) -> None:
    cv2.putText(picture, text, at, cv2.FONT_HERSHEY_DUPLEX, scale, colour, bold, cv2.LINE_AA)


def wallpaper(rng: Rng, width: int, height: int) -> np.ndarray:
    """Return deep green paper strewn with sprigs, no two alike."""
    picture = mottled(rng, width, height, (62, 108, 112), 0.07)
    for root in rng.uniform(0, (width, height), (width * height // 1500, 2)):
        heading, colour = rng.uniform(0, 2 * np.pi), _varied(rng, (96, 146, 138), 16)
        for spread in (-0.8, 0, 0.8):
            _blade(picture, root, heading + spread, rng.uniform(9, 22), colour)
    return picture


def planks(rng: Rng, width: int, height: int) -> np.ndarray:
    """Return oak boards that run from left to right."""
    rings = cv2.resize(clouds(rng, width // 24, height // 6, 8), (width, height))
    grain = 0.05 * np.sin(9 * rings) + 0.09 * clouds(rng, width, height, 8, stretch=7)
    for top in range(0, height, 84):
        grain[top : top + 84] = np.roll(grain[top : top + 84], rng.integers(width), axis=1)
        grain[top : top + 84] += rng.normal(0, 0.04)
        grain[top : top + 2] = -0.45
    return _shaded((176, 124, 80), 1 + grain)


def patchwork(rng: Rng, columns: int, rows: int, tile_px: int) -> np.ndarray:
    """Return a woven cloth of quarter circles."""
    picture = np.empty((rows * tile_px, columns * tile_px, 3), np.uint8)
    for row, column in np.ndindex(rows, columns):
        tile = picture[row * tile_px :, column * tile_px :][:tile_px, :tile_px]
        ground, outer, inner = (_BRIGHT[i] for i in rng.permutation(len(_BRIGHT))[:3])
        tile[:] = ground
        corner = (rng.integers(0, 2, 2) * tile_px).tolist()
        cv2.circle(tile, corner, tile_px, outer, -1, cv2.LINE_AA)
        cv2.circle(tile, corner, int(tile_px * rng.uniform(0.3, 0.6)), inner, -1, cv2.LINE_AA)
    weave = 0.93 + 0.05 * clouds(rng, *picture.shape[1::-1], 4)
    return np.clip(picture * weave[..., None], 0, 255).astype(np.uint8)


def landscape(rng: Rng, width: int, height: int) -> np.ndarray:
    """Return a framed painting of ridges at dusk."""
    down = np.linspace(0, 1, height)[:, None] + 0.07 * clouds(rng, width, height, 32, stretch=5)
    dusk = np.array([(70, 92, 150), (232, 132, 112), (252, 214, 140)])
    picture = np.dstack([np.interp(down, (0, 0.3, 0.55), band) for band in dusk.T]).astype(np.uint8)
    sun = (width * 2 // 3, height * 2 // 5)
    cv2.circle(picture, sun, height // 9, (255, 244, 206), -1, cv2.LINE_AA)
    for nearness in np.linspace(0, 1, 5):
        walk = np.cumsum(rng.normal(0, 2.2 - nearness, width))
        ridge = height * (0.48 + 0.36 * nearness) + walk - np.linspace(0, walk[-1], width)
        colour = np.array((176, 116, 140)) * (1 - nearness) + np.array((34, 52, 72)) * nearness
        below = np.arange(height)[:, None] > ridge
        picture[below] = mottled(rng, width, height, tuple(colour), 0.07)[below]
    for inset, colour, thickness in ((22, PAPER, 24), (5, GOLD, 16), (14, (120, 88, 44), 2)):
        cv2.rectangle(picture, (inset, inset), (width - inset, height - inset), colour, thickness)
    return picture


def poster(rng: Rng) -> np.ndarray:
    """Return a print with a star of spokes, and type that shrinks line by line."""
    picture = mottled(rng, 380, 500, PAPER, 0.015)
    _write(picture, "STENOPE", (36, 78), 2.1, _BRIGHT[0], 4)
    for spoke in range(0, 360, 20):
        cv2.ellipse(picture, (190, 222), (118, 118), 0, spoke, spoke + 10, INK, -1, cv2.LINE_AA)
    _write(picture, "Many small eyes", (36, 388), 1.15, INK, 2)
    _write(picture, "see sharply in the dark", (36, 426), 0.8, INK, 2)
    _write(picture, "f/16   2 ms   24 dB   25 views", (36, 460), 0.58, _BRIGHT[3])
    return picture


def colour_chart(rng: Rng) -> np.ndarray:
    """Return a black card with patches of colour, and a row of greys."""
    picture = mottled(rng, 250, 170, INK)
    hues = np.column_stack([np.arange(18) * 10, *rng.integers(130, 240, (2, 18))]).astype(np.uint8)
    colours = cv2.cvtColor(rng.permutation(hues)[None], cv2.COLOR_HSV2RGB)[0].tolist()
    for index, colour in enumerate(colours + [[grey] * 3 for grey in range(240, 59, -36)]):
        row, column = divmod(index, 6)
        picture[8 + 40 * row :, 8 + 40 * column :][:34, :34] = colour
    return picture


def spine(rng: Rng, width: int, height: int, colour: Colour, title: str) -> np.ndarray:
    """Return a book's back, with its title in gold."""
    picture = mottled(rng, width, height, colour)
    for x in (14, 24, width - 24, width - 14):
        cv2.line(picture, (x, 0), (x, height), GOLD, 3)
    _write(picture, title, (44, height * 3 // 4), height / 46, (250, 226, 160), 2)
    return picture


def pages(rng: Rng, width: int, height: int) -> np.ndarray:
    """Return the edge of a book's leaves."""
    return _shaded(PAPER, 0.9 + 0.07 * clouds(rng, width, height, 4, stretch=40))


def peel(rng: Rng, colour: Colour, blush: Colour) -> np.ndarray:
    """Return a fruit's skin, with the lamp's gleam."""
    share = np.clip(0.4 + 0.3 * clouds(rng, 160, 160, 32, stretch=0.5), 0, 1)[..., None]
    return _gleaming(mottled(rng, 160, 160, colour, 0.03) * (1 - share) + share * blush)


def porcelain(rng: Rng) -> np.ndarray:
    """Return white glaze with blue flowers between two bands."""
    picture = mottled(rng, 256, 256, (228, 232, 236), 0.015)
    for middle in rng.uniform((0, 70), (256, 190), (26, 2)):
        length, colour = rng.uniform(10, 22), _varied(rng, (40, 72, 150))
        for angle in np.linspace(0, 2 * np.pi, 6, endpoint=False) + rng.uniform(0, 1):
            _blade(picture, middle, angle, length, colour)
    for y in (40, 50, 208, 218):
        cv2.line(picture, (0, y), (256, y), (40, 72, 150), 4)
    return _gleaming(picture)


def _gleaming(picture: np.ndarray) -> np.ndarray:
    y, x = np.mgrid[: len(picture), : len(picture)] / len(picture)
    gleam = 0.6 * np.exp(-((x - 0.36) ** 2 + (y - 0.3) ** 2) / 0.005)[..., None]
    return (picture * (1 - gleam) + 255 * gleam).astype(np.uint8)


def flowers(rng: Rng, petal: Colour) -> tuple[np.ndarray, np.ndarray]:
    """Return a spray of thin stems, leaves and blooms, and the mask that cuts it out."""
    size = 480
    # The fourth channel is the mask. Green lies under it, so that cut edges take no dark fringe.
    picture = np.full((size, size, 4), (96, 140, 70, 0), np.uint8)
    along = np.linspace(0, 1, 24)
    for lean in np.linspace(-150, 150, 4) + rng.normal(0, 22, 4):
        rise = rng.uniform(290, 425) - abs(lean) / 2
        stem = np.column_stack([size / 2 + lean * along**1.7, size - rise * along])
        green = (112, 156, 74, 255)
        cv2.polylines(picture, [_fixed_point(stem)], False, green, 4, cv2.LINE_AA, _FRACTION_BITS)
        for turn, root in enumerate(stem[7:20:4]):
            angle = -np.pi / 2 + (-1) ** turn * rng.uniform(0.5, 1.1)
            _blade(picture, root, angle, rng.uniform(36, 62), [*_varied(rng, (104, 156, 72)), 255])
        for angle in np.linspace(0, 2 * np.pi, 13, endpoint=False):
            _blade(picture, stem[-1], angle, rng.uniform(34, 44), [*_varied(rng, petal), 255])
        cv2.circle(picture, stem[-1].astype(int).tolist(), 10, (120, 72, 30, 255), -1, cv2.LINE_AA)
    return np.ascontiguousarray(picture[..., :3]), picture[..., 3]

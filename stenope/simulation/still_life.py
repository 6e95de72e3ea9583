"""The scene that simulated rigs photograph: books, fruit and flowers on a table by a wall.

It has what makes many-view denoising hard: occlusion, slanted and curved surfaces, stems about a
pixel wide, small type, shadows, and fine texture that never repeats. It is laid out in the table's
frame: x right, y down from the table's top, z towards the wall.
"""

from functools import lru_cache

import numpy as np

from stenope.simulation import paint
from stenope.simulation.lighting import Lamp, lit
from stenope.simulation.scene import Scene, Surface, ball, card, placement

DISTANCE_M = 1.5
"""How far from the cameras the scene's middle is, unless asked otherwise."""

_WALL_M = 0.48
_FLAT = (-90, 0, 0)
_AMBIENT = (0.14, 0.16, 0.2)
_LAMPS = [
    # Three lamps side by side act as one broad one, with soft shadows.
    Lamp((-1.5, -1.7, -1.6), (0.33, 0.3, 0.25)),
    Lamp((-1.36, -1.78, -1.62), (0.33, 0.3, 0.25)),
    Lamp((-1.38, -1.62, -1.74), (0.33, 0.3, 0.25)),
    Lamp((0.9, -2.4, -1.0), (0.17, 0.19, 0.22)),
]


@lru_cache(maxsize=2)
def still_life(seed: int = 0, distance_m: float = DISTANCE_M) -> Scene:
    """Return the scene, which reaches from 0.7 to 1.4 times ``distance_m`` along +z."""
    rng = np.random.default_rng(seed)
    scene = lit([*_room(rng), *_books(rng), *_vase(rng), *_fruit(rng)], _LAMPS, _AMBIENT)
    scale = distance_m / DISTANCE_M
    looked_down_on = placement((0, 0.26, DISTANCE_M), (12, 0, 0))
    world_from_table = np.diag([scale, scale, scale, 1]) @ looked_down_on
    return tuple(surface.moved(world_from_table) for surface in scene)


def _room(rng: np.random.Generator) -> list[Surface]:
    parts = [
        (paint.wallpaper(rng, 1500, 640), (4.0, 1.7), placement((0, -0.84, _WALL_M))),
        (paint.planks(rng, 1600, 800), (3.2, 1.6), placement((0, 0, _WALL_M - 0.79), _FLAT)),
        (paint.landscape(rng, 520, 360), (0.55, 0.38), placement((-0.4, -0.5, _WALL_M - 0.03))),
        (paint.poster(rng), (0.36, 0.47), placement((0.53, -0.44, _WALL_M - 0.015), (0, 0, 1.5))),
        (paint.patchwork(rng, 9, 6, 56), (0.6, 0.4), placement((0, -0.002, -0.18), (-90, 14, 0))),
        (paint.colour_chart(rng), (0.25, 0.17), placement((0.42, -0.08, 0.03), (-20, 24, 0))),
    ]
    return [card(paint.texture(picture), size_m, place) for picture, size_m, place in parts]


def _books(rng: np.random.Generator) -> list[Surface]:
    stack = [
        ("OPTICS", (44, 70, 124), (0.36, 0.062, 0.24), -14),
        ("Pinholes", (156, 48, 46), (0.32, 0.054, 0.22), -26),
        ("LIGHT", (44, 104, 78), (0.28, 0.05, 0.2), -7),
    ]
    surfaces, top_m = [], 0.0
    for title, colour, (long_m, thick_m, deep_m), turn_deg in stack:
        long_px, thick_px, deep_px = (round(1000 * side) for side in (long_m, thick_m, deep_m))
        place = placement((-0.37, top_m - thick_m / 2, 0.08), (0, turn_deg, 0))
        top_m -= thick_m
        back = paint.spine(rng, long_px, thick_px, colour, title)
        cover = paint.mottled(rng, long_px, deep_px, colour)
        edge = paint.pages(rng, deep_px, thick_px)
        faces = [
            (back, (long_m, thick_m), placement((0, 0, -deep_m / 2))),
            (cover, (long_m, deep_m), placement((0, -thick_m / 2, 0), _FLAT)),
            (edge, (deep_m, thick_m), placement((long_m / 2, 0, 0), (0, -90, 0))),
            (edge, (deep_m, thick_m), placement((-long_m / 2, 0, 0), (0, 90, 0))),
        ]
        surfaces += [card(paint.texture(face), size, place @ side) for face, size, side in faces]
    return surfaces


def _vase(rng: np.random.Generator) -> list[Surface]:
    x_m, z_m = 0.07, 0.08
    glaze = paint.texture(paint.mottled(rng, 64, 64, (226, 230, 236), 0.02))
    lip = paint.texture(paint.mottled(rng, 64, 64, (44, 74, 148)))
    surfaces = [
        ball(
            paint.texture(paint.porcelain(rng)), (0.105, 0.115, 0.105), placement((x_m, -0.1, z_m))
        ),
        ball(glaze, (0.038, 0.072, 0.038), placement((x_m, -0.2, z_m))),
        ball(lip, (0.046, 0.016, 0.046), placement((x_m, -0.258, z_m))),
    ]
    for petal, lean_deg in (((246, 196, 52), (-12, 18, -7)), ((232, 96, 84), (14, -16, 9))):
        spray = paint.texture(*paint.flowers(rng, petal))
        place = placement((x_m, -0.25, z_m), lean_deg) @ placement((0, -0.22, 0))
        surfaces.append(card(spray, (0.44, 0.44), place))
    return surfaces


def _fruit(rng: np.random.Generator) -> list[Surface]:
    orange, apple = ((248, 150, 30), (236, 116, 24)), ((222, 60, 44), (150, 24, 36))
    lemon, lime = ((250, 222, 70), (232, 190, 44)), ((170, 200, 70), (104, 156, 48))
    fruit = [
        (apple, (0.055, 0.05, 0.055), (-0.35, -0.214, 0.06)),
        (orange, (0.06, 0.058, 0.06), (-0.11, -0.057, -0.17)),
        (lime, (0.048, 0.046, 0.048), (-0.2, -0.046, -0.28)),
        (lemon, (0.058, 0.04, 0.04), (0.2, -0.04, -0.24)),
    ]
    return [
        ball(paint.texture(paint.peel(rng, *colours)), radii_m, placement(centre_m))
        for colours, radii_m, centre_m in fruit
    ]

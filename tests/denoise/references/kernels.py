"""The merge and the stack filter over plain (view, channel, row, column) arrays."""

from dataclasses import replace

import numpy as np

from stenope.denoise.fusion.merge import merge_views
from stenope.denoise.fusion.samples import Samples
from stenope.denoise.fusion.shrinkage import view_bases
from stenope.denoise.fusion.stack_filter import filter_stacks
from stenope.denoise.fusion.stack_plan import BLOCK_PX, plan_stacks
from stenope.denoise.matching.matches import Matches
from stenope.denoise.matching.neighbours import ViewMaps, find_neighbours
from stenope.denoise.planes import Planes
from stenope.model.noise import NoiseSpectrum


def _packed(pictures):
    planes = Planes.zeros([pictures.shape[:1:-1]] * len(pictures), pictures.shape[1])
    for view, picture in enumerate(pictures):
        planes.put(view, picture)
    return planes


def _samples(noisy, precisions):
    planes = _packed(noisy)
    precision = Planes.zeros(planes.sizes, 1)
    blocks = np.empty((len(noisy), *(planes.sizes[0, ::-1] // BLOCK_PX + 1)), np.float32)
    for view, values in enumerate(precisions):
        precision.inner(view)[:], blocks[view] = values, np.mean(values)
    return Samples(planes, precision, blocks, NoiseSpectrum.white(planes.channels))


def _matches(geometry, sizes, cells):
    neighbours = find_neighbours(geometry, sizes)
    assert all(len(members) == len(sizes) for members in neighbours.members)
    maps = ViewMaps.of(geometry, neighbours, sizes)
    return Matches(neighbours, maps, cells, frozenset(range(len(sizes))))


def run_merge(noisy, pilots, precisions, cells, geometry):
    """Return each view's merged picture and its precision."""
    samples, views = _samples(noisy, precisions), range(len(noisy))
    matches = _matches(geometry, samples.planes.sizes, cells)
    merged = merge_views(samples, _packed(pilots), matches, views, most_warps=len(views))
    return [(merged.planes.inner(view), merged.precision.inner(view)[0]) for view in views]


class StackFilter:
    """Views of one precision each, with the stacks and the bases that the engine chooses."""

    def __init__(self, noisy, precisions, power, cells, geometry):
        self.noisy, self.precisions, self.power, self.geometry = noisy, precisions, power, geometry
        samples = _samples(noisy, precisions)
        spectrum = replace(samples.spectrum, fine=power.reshape(-1, 8, 8))
        self._samples = replace(samples, spectrum=spectrum)
        matches = _matches(geometry, samples.planes.sizes, cells)
        self._maps, self._waves = matches.maps, plan_stacks(matches.maps, cells, 4, 0)
        self.stacks = np.concatenate([batch for wave in self._waves for batch in wave], dtype=float)
        self.bases = view_bases(matches.neighbours)

    def run(self, pilots):
        room = Planes.zeros(self._maps.sizes, self.noisy.shape[1] + 1)
        pilot = None if pilots is None else _packed(pilots)
        result = filter_stacks(self._samples, pilot, self._maps, self.bases, self._waves, room)
        return np.array([result.inner(view) for view in range(len(result))])

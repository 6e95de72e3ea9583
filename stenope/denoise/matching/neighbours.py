"""Which views are near enough to help each other."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stenope.model.geometry import Geometry

MOST_MEMBERS = 49
"""The most views that work on one patch; it keeps the cost linear in the number of views."""

_LEAST_OVERLAP = 0.15
_MOST_TURN_DEG = 20.0
_SHARED_SWEEP_OVERLAP = 0.5
_SHARED_SWEEP_TURN_DEG = 5.0


@dataclass(frozen=True, eq=False)
class Neighbours:
    """How the views of a set stand to each other. Tables are indexed [source, target].

    Attributes:
        matrices: (view, view, 4, 4) the geometry's map from each view to each.
        parallax_px: (view, view) how far a unit of disparity moves a point in the target.
        overlap: (view, view) share of the source that the target sees.
        turn_deg: (view, view) angle between two views' rays at the scene; 0 in a grid.
        members: for each view, in index order, the views that may help it, itself included.
    """

    matrices: np.ndarray
    parallax_px: np.ndarray
    overlap: np.ndarray
    turn_deg: np.ndarray
    members: list[np.ndarray]

    @property
    def distance(self) -> np.ndarray:
        """(view, view) symmetric measure of the baseline."""
        return np.maximum(self.parallax_px, self.parallax_px.T)


class ViewMaps(NamedTuple):
    """The geometry and the neighbours as plain arrays, for kernels.

    Attributes:
        matrices: as in ``Neighbours``.
        lenses: as in ``Geometry``.
        sizes: (view, 2) width and height.
        members: (view, most members) view indices, padded with -1.
    """

    matrices: np.ndarray
    lenses: np.ndarray
    sizes: np.ndarray
    members: np.ndarray

    @classmethod
    def of(cls, geometry: Geometry, neighbours: Neighbours, sizes: np.ndarray) -> "ViewMaps":
        members = np.full((len(sizes), max(map(len, neighbours.members))), -1, np.int64)
        for row, group in zip(members, neighbours.members, strict=True):
            row[: len(group)] = group
        return cls(neighbours.matrices, np.array(geometry.lenses, np.float64), sizes, members)


def find_neighbours(geometry: Geometry, sizes: np.ndarray) -> Neighbours:
    """Relate views of (view, 2) widths and heights by a few probe points in each."""
    world_from_pixel = np.linalg.inv(geometry.pixel_from_world)
    matrices = np.ascontiguousarray(geometry.pixel_from_world[None] @ world_from_pixel[:, None])
    far, middle = geometry.disparity_range[:, 0], geometry.disparity_range.mean(axis=1)
    overlap, parallax_px, turn_deg = _relations(geometry, matrices, sizes, middle)
    # One near object must not cut a view off from the far surfaces that it could help with. Which
    # surfaces it does help with, the patches and the merge decide for themselves.
    far_overlap, _, far_turn_deg = _relations(geometry, matrices, sizes, far)
    usable = (overlap >= _LEAST_OVERLAP) & (turn_deg <= _MOST_TURN_DEG)
    usable |= (far_overlap >= _LEAST_OVERLAP) & (far_turn_deg <= _MOST_TURN_DEG)
    members = []
    for view in range(len(sizes)):
        order = np.argsort(parallax_px[view])
        others = order[usable[view, order] & (order != view)]
        members.append(np.sort([view, *others[: MOST_MEMBERS - 1]]))
    return Neighbours(matrices, parallax_px, overlap, turn_deg, members)


def _relations(
    geometry: Geometry, matrices: np.ndarray, sizes: np.ndarray, disparities: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The overlap, parallax and turn of ``Neighbours``, at each source's disparity."""
    shares = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 5)] * 2), axis=-1).reshape(-1, 2)
    probes = np.ones((len(sizes), len(shares), 4))
    probes[..., :2], probes[..., 3] = shares * sizes[:, None], disparities[:, None]
    overlap, parallax_px = np.empty((2, len(sizes), len(sizes)))
    for source, maps in enumerate(matrices):
        landed, epipole = maps[:, :3].swapaxes(0, 1) @ probes[source].T, maps[:, :3, 3].T[..., None]
        scale = np.maximum(landed[2], 1e-9)
        pixels = landed[:2] / scale  # (x or y, target, probe)
        overlap[source] = ((pixels >= 0) & (pixels <= sizes.T[..., None])).all(axis=0).mean(axis=1)
        squares = np.square((epipole[:2] - pixels * epipole[2]) / scale).sum(axis=0)
        parallax_px[source] = np.sqrt(np.sort(squares)[:, len(shares) // 2])
    if not geometry.calibrated:
        return overlap, parallax_px, np.zeros_like(overlap)
    world_from_pixel = np.linalg.inv(geometry.pixel_from_world)
    return overlap, parallax_px, _turn_deg(world_from_pixel, probes[:, len(shares) // 2])


def _turn_deg(world_from_pixel: np.ndarray, centre_probes: np.ndarray) -> np.ndarray:
    pinholes = world_from_pixel[:, :3, 3]
    targets = np.einsum("vij,vj->vi", world_from_pixel, centre_probes)
    # Homogeneous throughout, so that a scene at infinity needs no special case.
    rays = targets[:, None, :3] - targets[:, None, 3:] * pinholes[None]
    rays /= np.maximum(np.linalg.norm(rays, axis=-1, keepdims=True), 1e-30)
    return np.degrees(np.arccos(np.clip(np.einsum("sti,ssi->st", rays, rays), -1, 1)))


def shared_sweeps(neighbours: Neighbours) -> dict[int, list[int]]:
    """Choose few anchor views, each with the views that can read their depth from its sweep."""
    serves = (neighbours.overlap.T >= _SHARED_SWEEP_OVERLAP) & (
        neighbours.turn_deg <= _SHARED_SWEEP_TURN_DEG
    )
    for view, members in enumerate(neighbours.members):
        serves[view] &= np.isin(np.arange(len(serves)), members)
    np.fill_diagonal(serves, True)
    waiting = np.array([len(members) > 1 for members in neighbours.members])
    sweeps = {}
    while waiting.any():
        served = serves & waiting & waiting[:, None]
        anchor = _most_central(served, neighbours.distance)
        sweeps[anchor] = np.flatnonzero(served[anchor]).tolist()
        waiting &= ~served[anchor]
    return sweeps


def _most_central(served: np.ndarray, distance: np.ndarray) -> int:
    """Of the views that serve most, the first within half a spacing of being the most central.

    In a symmetric rig several are equally so, and each tile would choose its own by chance.
    """
    counts = served.sum(axis=1)
    spread = (distance**2 * served).sum(axis=1) / counts.max()
    spread[counts < counts.max()] = np.inf
    spacing = np.partition(distance[spread.argmin()], 1)[1]
    return int(np.argmax(spread <= spread.min() + (spacing / 2) ** 2))


def merge_rounds(neighbours: Neighbours, most_warps: int) -> list[list[list[int]]]:
    """For each round of merging, the other views that each view takes in.

    Past ``most_warps`` of them, views merge first within small clusters, then with the nearest
    view of each other cluster, which by then holds its whole cluster. No sample is counted twice,
    but each is interpolated twice.
    """
    distance = neighbours.distance
    others = [group[group != view].tolist() for view, group in enumerate(neighbours.members)]
    most = max(map(len, others))
    if most <= most_warps:
        return [others]
    cluster = _clusters(distance, -(-most // most_warps))
    within = [[o for o in group if cluster[o] == cluster[v]] for v, group in enumerate(others)]
    across = []
    for view, group in enumerate(others):
        nearest = {cluster[o]: o for o in sorted(group, key=distance[view].item, reverse=True)}
        across.append([o for label, o in nearest.items() if label != cluster[view]])
    return [within, across]


def _clusters(distance: np.ndarray, size: int) -> np.ndarray:
    """Label compact clusters of ``size`` views, working inwards from the outermost view."""
    cluster = np.full(len(distance), -1)
    while (free := np.flatnonzero(cluster < 0)).size:
        among_free = distance[np.ix_(free, free)]
        seed = among_free.sum(axis=1).argmax()
        cluster[free[np.argsort(among_free[seed], kind="stable")[:size]]] = cluster.max() + 1
    return cluster

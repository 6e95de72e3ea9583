"""Give clipped highlights their colour back, from cameras that were exposed less."""

from collections.abc import Mapping, Sequence

import numpy as np

from stenope.denoise.radiometry.sensor import SensorModel
from stenope.imaging.resampling import read_exactly_at
from stenope.imaging.transfer import transfer
from stenope.model.geometry import Geometry

_MORE_ROOM = 1.05
_DONORS = 3


def restored_counts(
    view: int,
    donors: Sequence[int],
    lights: Mapping[int, np.ndarray],
    disparity: np.ndarray,
    sensors: Sequence[SensorModel],
    geometry: Geometry,
) -> np.ndarray:
    """Return a view's linear counts within its limits, but past white where others saw how far.

    A channel that stops at white while the others go on would tint the highlight. ``lights`` are
    the (row, column, channel) estimates of the view and of its ``donors``.
    """
    sensor = sensors[view]
    counts = sensor.counts(lights[view])
    floor, white = sensor.noise.floor_level, sensor.noise.white_level
    if floor is None and white is None:
        return counts
    counts = np.clip(counts, floor, white)
    if white is None or not donors:
        return counts
    deviation = float(np.sqrt(np.max(sensor.noise.variance(np.array(white)))))
    clipped = counts >= white - 0.25 * deviation
    y, x = np.nonzero(clipped.any(axis=2))
    known = np.where(np.isfinite(disparity), disparity, geometry.disparity_range[view].mean())
    points = np.stack([x, y, known[y, x]], axis=1)
    own, clipped, restored = counts[y, x], clipped[y, x], counts[y, x]
    gains = sensor.gains_at(points[:, :2] + sensor.origin_px)[:, : counts.shape[2]]
    zero = np.add(sensor.noise.black_level, sensor.offset)
    for donor in donors:
        there = transfer(geometry, donor, view, points)[:, :2]
        inside = ((there >= 0) & (there <= np.subtract(lights[donor].shape[1::-1], 1))).all(axis=1)
        given = read_exactly_at(lights[donor], there) * gains + zero
        # Unless the channels that are left agree, the donor sees something else there.
        agrees = clipped | (np.abs(given - own) < 0.15 * (white - zero) + deviation)
        use = clipped & (inside & agrees.all(axis=1))[:, None]
        restored = np.where(use & (given > restored + 0.5 * deviation), given, restored)
    counts[y, x] = restored
    return counts


def highlight_donors(sensors: Sequence[SensorModel]) -> list[list[int]]:
    """For each view, the few with the most room above its white."""
    rooms = np.array([sensor.shared_noise().white_level or np.inf for sensor in sensors])
    donors = []
    for view, room in enumerate(rooms):
        roomier = np.flatnonzero(rooms > _MORE_ROOM * room)
        order = np.lexsort((np.abs(roomier - view), -rooms[roomier]))
        donors.append(roomier[order[:_DONORS]].tolist())
    return donors

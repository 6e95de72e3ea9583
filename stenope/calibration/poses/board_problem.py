"""A board's sightings as a bundle adjustment, and the steps that fit it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.calibration.poses.bundle import (
    Bundle,
    Free,
    Observations,
    adjust,
    lens_deviations,
    lens_of,
    lens_terms,
    residuals,
)
from stenope.calibration.poses.placing import Placement
from stenope.calibration.poses.solution import Station, fit_rail
from stenope.model.board import Board
from stenope.model.camera import Camera
from stenope.model.errors import InputError

_CERTAIN = 3.0
_FITTED_TERMS = lens_terms("f", "aspect", "cx", "cy", "k1", "k2", "p1", "p2", "k3")
# A term that the corners do not call for only bends the picture where the board never was.
_OPTIONAL_TERMS = ((("k3",), ("p1", "p2")), (("k2",),))
_OPTIONAL_FISHEYE_TERMS = ((("p2",),), (("p1",),))


@dataclass(frozen=True, eq=False)
class Problem:
    """The observations, each with the index of its view, and what is to be fitted to them."""

    stations: Sequence[Station]
    devices: list[str]
    instants: list[str]
    seen: Observations
    view: np.ndarray
    free: Free

    def keeping(self, chosen: np.ndarray) -> "Problem":
        """The problem of some of the observations."""
        return replace(self, seen=self.seen[chosen], view=self.view[chosen])

    def pictures(self) -> set[tuple[str, str]]:
        """The (view, instant) of every picture with an observation."""
        pairs = np.unique(np.column_stack([self.view, self.seen.object]), axis=0)
        return {(self.stations[view].name, self.instants[instant]) for view, instant in pairs}


def start_problem(
    stations: Sequence[Station],
    placement: Placement,
    lenses: dict[str, Camera],
    board: Board,
    on_rail: bool,
    fisheye: bool,
) -> tuple[Bundle, Problem]:
    """Return the bundle to start from, with every lens that was not given left free."""
    devices, instants = list(lenses), list(placement.world_from_board)
    lens_of_view = np.array([devices.index(one.device) for one in stations])
    poses, direction = [placement.cam_from_world[one.name] for one in stations], np.zeros(3)
    if on_rail:
        posed = {
            one.name: Camera(np.eye(3), placement.cam_from_world[one.name]) for one in stations
        }
        direction, at_zero = fit_rail(stations, posed)
        poses = [at_zero[device] for device in devices]
    given = {one.device for one in stations if one.lens}
    unknown = np.array([device not in given for device in devices])
    terms = np.array([lens_of(camera) for camera in lenses.values()])
    fitted = unknown[:, None] & _FITTED_TERMS
    if fisheye:
        terms[unknown, 4:], fitted = 0, fitted & ~lens_terms("k3")
    bundle = Bundle(
        terms,
        np.where(unknown, fisheye, [camera.fisheye for camera in lenses.values()]),
        np.arange(len(devices)) if on_rail else lens_of_view,
        np.array(poses),
        board.points_m,
        np.array(list(placement.world_from_board.values())),
        direction,
    )
    names = [one.name for one in stations]
    pictures = [(names.index(view), instants.index(at)) for view, at in placement.sightings]
    corners = list(placement.sightings.values())
    view, instant = np.repeat(pictures, [len(one.ids) for one in corners], axis=0).T
    seen = Observations(
        lens_of_view[view] if on_rail else view,
        instant,
        np.concatenate([one.ids for one in corners]),
        np.array([one.reading_m if on_rail else 0.0 for one in stations])[view],
        np.concatenate([one.pixels for one in corners]),
    )
    free = Free(fitted, np.arange(len(poses))[:, None] > 0, objects=True, rail=on_rail)
    return bundle, Problem(stations, devices, instants, seen, view, free)


def without_outliers(bundle: Bundle, problem: Problem) -> tuple[Bundle, Problem]:
    """Set aside the pictures, and the lone corners, that a robust fit leaves far off."""
    bundle = adjust(bundle, problem.seen, problem.free, outlier_px=3.0, rounds=25, tolerance=1e-3)
    bundle = adjust(bundle, problem.seen, problem.free, outlier_px=1.0, rounds=25, tolerance=1e-3)
    errors = np.linalg.norm(residuals(bundle, problem.seen), axis=1)
    lens = bundle.lens_of_camera[problem.seen.camera]
    typical = np.array([np.median(errors[lens == index]) for index in range(len(bundle.lenses))])
    good = errors < np.maximum(6 * typical[lens], 1.0)
    picture = problem.view * len(problem.instants) + problem.seen.object
    good &= (np.bincount(picture, good) >= 0.75 * np.bincount(picture))[picture]
    for index, device in enumerate(problem.devices):
        if good[lens == index].mean() < 0.5:
            raise unfitting(device, float(np.median(errors[lens == index])))
    problem = problem.keeping(good)
    return adjust(bundle, problem.seen, problem.free), problem


def with_plain_lenses(bundle: Bundle, problem: Problem) -> tuple[Bundle, Problem]:
    """Hold at zero the distortion terms that are within their own error of it."""
    if not np.any(problem.free.lenses):
        return bundle, problem
    for plain_groups, fisheye_groups in zip(_OPTIONAL_TERMS, _OPTIONAL_FISHEYE_TERMS, strict=True):
        fitted = np.array(problem.free.lenses)
        certain = np.abs(bundle.lenses) > _CERTAIN * lens_deviations(
            bundle, problem.seen, problem.free
        )
        for index, fisheye in enumerate(bundle.fisheye):
            for names in fisheye_groups if fisheye else plain_groups:
                higher_kept = names == ("k2",) and fitted[index, lens_terms("k3")].any()
                if not (higher_kept or certain[index, lens_terms(*names)].any()):
                    fitted[index, lens_terms(*names)] = False
        bundle = replace(bundle, lenses=np.where(problem.free.lenses & ~fitted, 0, bundle.lenses))
        problem = replace(problem, free=replace(problem.free, lenses=fitted))
        bundle = adjust(bundle, problem.seen, problem.free)
    return bundle, problem


def unfitting(device: str, error_px: float) -> InputError:
    """Return the error for a camera whose corners fit no lens and poses."""
    return InputError(
        f"{device}: the corners lie {error_px:.2g} px from the best fit. Check the board's size "
        "and that it is flat, that the cameras fire together, and that zoom and focus stay fixed. "
        "For a very wide lens, choose the fisheye model."
    )

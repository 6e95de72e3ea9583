"""A geometry as a nominal one plus small faults of each view, with how large they may be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stenope.model.geometry import Geometry


@dataclass(frozen=True)
class Fault:
    """One way in which a view may be off.

    Attributes:
        size: its standard deviation before the pictures are seen.
        terms: for each of its parameters, {(row, column): factor} in a 4×4 matrix that acts on
            the view's normalised (x, y, 1, disparity).
    """

    size: float
    terms: tuple[dict[tuple[int, int], float], ...]


ROLL = ({(0, 1): -1.0, (1, 0): 1.0},)
ZOOM = ({(0, 0): 1.0, (1, 1): 1.0},)
SLIDE = ({(0, 2): 1.0}, {(1, 2): 1.0})
SIDEWAYS = ({(0, 3): 1.0}, {(1, 3): 1.0})
FORWARD = ({(2, 3): 1.0},)


@dataclass(frozen=True, eq=False)
class AdjustableGeometry:
    """Each view's map is ``exp(Σ parameter × generator) @ nominal``.

    The series stops at its square, which keeps a turn of some degrees rigid.

    Attributes:
        nominal: the regular grid, or the cameras as calibrated.
        generators: (view, parameter, 4, 4), scaled so that 1 is a fault's prior size.
        kinds: (parameter,) index of each parameter's fault.
        trends: (view, parameter, trend) faults that all views share, which nothing holds back.
        fixed: (view, parameter, any) combinations of own parameters that must stay zero.
        own: (view, parameter) each view's own part of its parameters.
        shared: (trend,) the amount of each trend.
    """

    nominal: Geometry
    generators: np.ndarray
    kinds: np.ndarray
    trends: np.ndarray
    fixed: np.ndarray
    own: np.ndarray
    shared: np.ndarray

    @classmethod
    def around(
        cls, nominal: Geometry, units: np.ndarray, faults: Sequence[Fault]
    ) -> "AdjustableGeometry":
        """A faultless rig; (view, 4, 4) ``units`` take normalised points to pixels."""
        terms = [(kind, term) for kind, fault in enumerate(faults) for term in fault.terms]
        basis = np.zeros((len(terms), 4, 4))
        for matrix, (kind, term) in zip(basis, terms, strict=True):
            for place, factor in term.items():
                matrix[place] = factor * faults[kind].size
        generators = units[:, None] @ basis @ np.linalg.inv(units)[:, None]
        own = np.zeros(generators.shape[:2])
        kinds = np.array([kind for kind, _ in terms])
        none = np.zeros((*own.shape, 0))
        return cls(nominal, generators, kinds, none, none, own, np.zeros(0))

    @property
    def parameters(self) -> np.ndarray:
        """(view, parameter)."""
        return self.own + self.trends @ self.shared

    @cached_property
    def _faults(self) -> np.ndarray:
        return np.einsum("vk,vkij->vij", self.parameters, self.generators)

    @cached_property
    def corrections(self) -> np.ndarray:
        """(view, 4, 4) map from each view's nominal pixel to its true one."""
        return np.eye(4) + self._faults + self._faults @ self._faults / 2

    @cached_property
    def slopes(self) -> np.ndarray:
        """(view, parameter, 4, 4) derivatives of the corrections."""
        faults = self._faults[:, None]
        return self.generators + (faults @ self.generators + self.generators @ faults) / 2

    @cached_property
    def geometry(self) -> Geometry:
        matrices = self.corrections @ self.nominal.pixel_from_world
        return replace(self.nominal, pixel_from_world=matrices)

    def with_range(self, disparity_range: np.ndarray) -> "AdjustableGeometry":
        return replace(self, nominal=replace(self.nominal, disparity_range=disparity_range))

    def loosened(self, kind: int, factor: float) -> "AdjustableGeometry":
        """The same geometry, with one kind of fault expected to be ``factor`` times as large."""
        factors = np.where(self.kinds == kind, factor, 1.0)
        return replace(
            self,
            generators=self.generators * factors[:, None, None],
            trends=self.trends / factors[:, None],
            own=self.own / factors,
        )

    def frozen(self) -> "AdjustableGeometry":
        """The nominal geometry, which no adjustment can move."""
        return replace(self, generators=0 * self.generators)

    def forgetting(self, views: np.ndarray) -> "AdjustableGeometry":
        """The rig with no faults of their own in the views of a (view,) mask."""
        return replace(self, own=self.own * ~views[:, None])

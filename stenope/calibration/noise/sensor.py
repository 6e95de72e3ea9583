"""One camera's whole noise calibration, from its still, dark and flat series."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stenope.calibration.noise import pattern
from stenope.calibration.noise.curve import Curve, gather
from stenope.calibration.noise.fit_warnings import fit_warnings
from stenope.calibration.noise.line import LineFit, fit_line
from stenope.calibration.noise.series import (
    Levels,
    PixelStatistics,
    Series,
    find_levels,
    photon_size,
    planes_of,
    raw_statistics,
    steadied,
)
from stenope.calibration.noise.spectrum import spectrum_of
from stenope.model.errors import InputError
from stenope.model.noise import NoiseSpectrum
from stenope.model.profile import COLOUR_CHANNELS, MONO_CHANNEL, FixedPattern, NoiseProfile, Readout
from stenope.model.progress import Progress, reporting, silent

_LEAST_SIDE_PX = 16
_MOST_MOVING_SHARE = 0.7
_NEGLIGIBLE_SHARE = 0.002
_MOST_CLIPPED_FLAT = 0.02


@dataclass(frozen=True, eq=False)
class SensorCalibration:
    """A camera's noise, and what was seen on the way.

    Attributes:
        picture: (row, column, channel) mean of the lit series with the most frames.
        left_out: for "clipped", "hot", "moving" and "erratic", that series' (row, column) mask.
        flicker: the standard deviation of that series' brightness, as a share of it.
        warnings: sentences for the user.
    """

    fits: tuple[LineFit, ...]
    levels: Levels
    spectrum: NoiseSpectrum | None
    pattern: FixedPattern | None
    picture: np.ndarray
    left_out: dict[str, np.ndarray]
    flicker: float
    frame_count: int
    warnings: tuple[str, ...]

    def profile(self, readout: Readout) -> NoiseProfile:
        """The result as it is stored, for a camera and its settings."""
        channels = tuple(fit.noise for fit in self.fits)
        return NoiseProfile(readout, channels, self.levels.floor, self.levels.white, self.spectrum)


@dataclass(frozen=True, eq=False)
class _Measured:
    series: Series
    statistics: PixelStatistics
    curves: dict[str, list[Curve]]
    left_out: dict[str, np.ndarray]


@dataclass
class _Gathered:
    """All that is kept of the series: their points, and the pixels of at most four."""

    lit_curves: dict[str, list[tuple[float | None, Curve]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    dark_curves: dict[str, list[Curve]] = field(default_factory=lambda: defaultdict(list))
    black_levels: dict[str, list[tuple[float, int]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    dark_points: dict[tuple[str, float | None], Curve] = field(default_factory=dict)
    darks: list[_Measured] = field(default_factory=list)
    flat: _Measured | None = None
    shown: _Measured | None = None


def calibrate_sensor(
    all_series: Sequence[Series],
    *,
    bayer: str | None = None,
    black_level: float | None = None,
    white_level: float | None = None,
    progress: Progress = silent,
) -> SensorCalibration:
    """Fit one camera's noise at one gain. Memory does not grow with the number of frames.

    Args:
        black_level: used where there are no dark frames.
        white_level: used where no pixel shows it.
    """
    if not any(len(one.frames) > 1 for one in all_series if one.subject != "dark"):
        raise InputError(
            "noise is measured over time, and there are not two lit frames of one scene. "
            "Record 20 or more frames of a scene that stands still."
        )
    shape = all_series[0].read(all_series[0].frames[0]).shape
    if min(shape[:2]) < _LEAST_SIDE_PX:
        raise InputError(f"the frames are under {_LEAST_SIDE_PX} pixels across. Use larger ones.")
    levels = find_levels((frame for one in all_series for frame in one.sample()), white_level)
    if photon := photon_size(next(one for one in all_series if one.subject != "dark")):
        levels = Levels(None, levels.white, 0.0, photon)
    gathered = _gather_all(all_series, shape, bayer, levels, progress)
    assert gathered.shown is not None
    _check_still(gathered.shown)

    channels = COLOUR_CHANNELS if shape[2] == 3 or bayer else (MONO_CHANNEL,)
    fits = tuple(_fit_channel(channel, gathered, black_level, levels) for channel in channels)
    maps = _fixed_pattern(gathered, fits, bayer) if gathered.darks else None
    shown = gathered.shown.statistics
    signal = float(np.nanmean(shown.mean)) - (fits[0].noise.black_level or 0)
    mosaic = shape[2] == 1 and (bayer or _looks_like_mosaic(shown.mean))
    noise = NoiseProfile(Readout(), tuple(fit.noise for fit in fits)).noise_model()
    brightest = max(fit.curve.mean[fit.fitted].max() for fit in fits)
    return SensorCalibration(
        fits,
        levels,
        None if mosaic else spectrum_of(gathered.shown.series, noise, brightest),
        maps,
        shown.mean,
        gathered.shown.left_out,
        shown.flicker / signal if signal > 0 else 0.0,
        sum(len(one.frames) for one in all_series),
        tuple(_warnings(gathered, fits, maps, bayer)),
    )


def _gather_all(
    all_series: Sequence[Series],
    shape: tuple[int, ...],
    bayer: str | None,
    levels: Levels,
    progress: Progress,
) -> _Gathered:
    planes = planes_of(shape[2], bayer)
    darks = [one for one in all_series if one.subject == "dark"]
    exposures = [one.exposure_us or 0.0 for one in darks] or [0.0]
    brief_us = min(exposures) + 0.1 * float(np.ptp(exposures))
    mapped = _darks_to_map(darks)
    lit_exposures = {one.exposure_us for one in all_series if one.subject != "dark"}
    gathered, hot = _Gathered(), None
    # Darks go first: they show the hot pixels that a scene's detail hides.
    ordered = sorted(all_series, key=lambda one: one not in mapped)
    for series in reporting(ordered, progress, "Measuring noise"):
        brief = (series.exposure_us or 0.0) <= brief_us
        if not (brief or series in mapped or series.exposure_us in lit_exposures):
            continue
        measured = _measure(series, shape, bayer, levels, hot)
        if series in mapped:
            hot = measured.left_out["hot"]
            gathered.darks.append(measured)
        if series.subject != "dark":
            _keep_lit(gathered, measured)
            continue
        for channel, curves in measured.curves.items():
            if measured.statistics.floored.mean() < _NEGLIGIBLE_SHARE:
                gathered.dark_points[channel, series.exposure_us] = _one_point(curves)
                gathered.dark_curves[channel] += curves if brief else []
            if brief:
                own = [plane for plane in planes if plane.channel == channel]
                black = pattern.black_level(measured.statistics, own, levels)
                gathered.black_levels[channel].append((black, len(series.frames)))
    return gathered


def _darks_to_map(darks: Sequence[Series]) -> list[Series]:
    """Of the series with many frames, the shortest and the longest exposure."""
    most = max((len(one.frames) for one in darks), default=0)
    by_exposure = {
        one.exposure_us: one
        for one in sorted(darks, key=lambda one: len(one.frames))
        if len(one.frames) >= most / 4
    }
    ordered = sorted(by_exposure.values(), key=lambda one: one.exposure_us or 0.0)
    return ordered[:1] + ordered[1:][-1:]


def _measure(
    series: Series,
    shape: tuple[int, ...],
    bayer: str | None,
    levels: Levels,
    hot_in_darks: np.ndarray | None,
) -> _Measured:
    planes = planes_of(shape[2], bayer)
    raw, moving = raw_statistics(series, levels, shape), np.zeros(shape[:2], bool)
    hot = np.zeros(shape[:2], bool) if hot_in_darks is None else hot_in_darks.copy()
    # A scene has bright specks of its own, so it is searched only for want of darks.
    if series.subject != "still" or hot_in_darks is None:
        hot |= pattern.standing_out(raw.mean, planes, levels)
    if series.subject == "still":
        hot |= pattern.above_the_scene(raw, planes)
    # What moves also sways the flicker fit around it, so that is made again without it.
    for _ in range(2):
        statistics = steadied(series, raw, planes, moving | hot)
        curves: dict[str, list[Curve]] = defaultdict(list)
        left_out = {name: np.zeros(shape[:2], bool) for name in ("clipped", "moving", "erratic")}
        for plane in planes:
            curve, screening = gather(statistics, plane, levels, moving, hot)
            curves[plane.channel].append(curve)
            for name, mask in left_out.items():
                mask[plane.index[:2]] |= getattr(screening, name)
        if (moving := left_out["moving"]).mean() < _NEGLIGIBLE_SHARE:
            break
    return _Measured(series, statistics, curves, left_out | {"hot": hot})


def _keep_lit(gathered: _Gathered, measured: _Measured) -> None:
    def merit(one: _Measured) -> tuple[bool, int, float]:
        unclipped = one.left_out["clipped"].mean() < _MOST_CLIPPED_FLAT
        return bool(unclipped), len(one.series.frames), float(np.nanmean(one.statistics.mean))

    def interest(one: _Measured) -> tuple[object, ...]:
        return len(one.series.frames) > 1, one.series.subject == "still", *merit(one)

    for channel, curves in measured.curves.items():
        gathered.lit_curves[channel].append((measured.series.exposure_us, Curve.joined(curves)))
    gathered.shown = max(filter(None, [gathered.shown, measured]), key=interest)
    if measured.series.subject == "flat" and len(measured.series.frames) > 1:
        gathered.flat = max(filter(None, [gathered.flat, measured]), key=merit)


def _check_still(measured: _Measured) -> None:
    """Refuse frames whose changes are mostly the scene's, and so shared between neighbours."""
    series, moving = measured.series, measured.left_out["moving"]
    usable = ~np.any(list(measured.left_out.values()), axis=0)
    # Pixels two rows apart have one colour in a mosaic, and next to no noise in common otherwise.
    pairs = usable[2:] & usable[:-2]
    shared = False
    if pairs.mean() > 0.05:
        ends = [series.read(series.frames[index])[..., 0].astype(float) for index in (0, -1)]
        change = ends[1] - ends[0]
        own = np.nanmean((change[2:] - change[:-2])[pairs] ** 2) / 4
        shared = own < 0.7 * np.nanmean(measured.statistics.variance[..., 0][usable])
    if shared or moving.mean() > _MOST_MOVING_SHARE:
        raise InputError(
            f"most of the picture moves between {series.frames[0]} and {series.frames[-1]}. "
            "Fix the camera in place, and record a scene that stands still."
        )


def _one_point(curves: Sequence[Curve]) -> Curve:
    joined = Curve.joined(curves)
    return joined.pooled(np.zeros(len(joined), np.intp))


def _less_dark_growth(lit: Curve, own_dark: Curve | None, dark: Curve) -> Curve:
    """Take off what a longer exposure adds with no light, as EMVA 1288 does.

    A camera that holds its black level steady hides its dark current's mean but not its noise,
    which would pass for a steeper line.
    """
    if not (own_dark and dark):
        return lit
    mean, variance = own_dark.mean - dark.mean, own_dark.variance - dark.variance
    return Curve(lit.mean - mean, lit.variance - variance, lit.freedom)


def _fit_channel(
    channel: str, gathered: _Gathered, black_level: float | None, levels: Levels
) -> LineFit:
    dark = _one_point(gathered.dark_curves[channel])
    lit = Curve.joined(
        [
            _less_dark_growth(curve, gathered.dark_points.get((channel, exposure_us)), dark)
            for exposure_us, curve in gathered.lit_curves[channel]
        ]
    )
    if gathered.black_levels[channel]:
        values, frame_counts = zip(*gathered.black_levels[channel], strict=True)
        black_level = float(np.average(values, weights=frame_counts))
    if black_level is not None and len(lit):
        under = lit.mean + 2 * lit.deviation + levels.step < black_level
        if lit.freedom[under].sum() > 0.01 * lit.freedom.sum():
            raise InputError(
                f"the scene has parts darker than the black level of {black_level:.4g}. Record "
                "the dark frames with the lens capped, and with the scene's gain and pixel format."
            )
    try:
        return fit_line(channel, lit, dark, black_level, levels, has_darks=bool(gathered.darks))
    except InputError as error:
        if channel == MONO_CHANNEL:
            raise
        raise InputError(f"in channel {channel}, {error}") from error


def _fixed_pattern(gathered: _Gathered, fits: Sequence[LineFit], bayer: str | None) -> FixedPattern:
    shape = gathered.darks[0].statistics.mean.shape
    planes = planes_of(shape[2], bayer)
    black = {fit.noise.channel: fit.noise.black_level or 0.0 for fit in fits}
    tau2 = {fit.noise.channel: fit.noise.tau2 for fit in fits}
    darks, defects = {}, np.zeros(shape[:2], bool)
    for dark in gathered.darks:
        counts, hot = pattern.dark_map(dark.statistics, planes, black, tau2)
        darks[dark.series.exposure_us] = counts
        defects |= hot | dark.left_out["erratic"]
    flat = gathered.flat
    if flat is None or flat.left_out["clipped"].mean() >= _MOST_CLIPPED_FLAT:
        return FixedPattern(darks, None, defects)
    nearest_us = min(darks, key=lambda us: abs((us or 0) - (flat.series.exposure_us or 0)))
    unlit = darks[nearest_us].copy()
    for plane in planes:
        unlit[plane.index] += black[plane.channel]
    response, dead = pattern.response_map(flat.statistics, unlit) or (None, False)
    return FixedPattern(darks, response, defects | dead)


def _warnings(
    gathered: _Gathered, fits: Sequence[LineFit], maps: FixedPattern | None, bayer: str | None
) -> list[str]:
    found = fit_warnings(fits)
    if gathered.flat and not maps:
        found.append("a response map needs dark frames as well as flat ones. Record both.")
    elif gathered.flat and maps and maps.response is None:
        found.append(
            "the flat frames are clipped, dark or not flat, so there is no response map. Record "
            "an evenly lit, defocused surface at about half of white."
        )
    if gathered.darks and gathered.darks[0].statistics.floored.mean() > 0.01:
        found.append("the dark frames are cut off at 0. Raise the camera's black level.")
    if gathered.shown and not bayer and _looks_like_mosaic(gathered.shown.statistics.mean):
        found.append("the frames look like a mosaic. State its Bayer pattern to fit each colour.")
    return found


def _looks_like_mosaic(mean: np.ndarray) -> bool:
    if mean.shape[2] != 1:
        return False
    mean = np.minimum(mean, np.nanquantile(mean, 0.95))  # Hot pixels have no say.
    corners = [np.nanmean(mean[plane.index]) for plane in planes_of(1, "RGGB")]
    return bool(np.ptp(corners) > 0.1 * abs(np.mean(corners)))

"""Messages from below name a setting as Python does, in backticks. Here it becomes its option."""

import re

_SPELT_ALIKE = (
    *("allow_motion", "amplitude", "bayer", "black_level", "camera", "cameras", "curve", "depth"),
    *("fast", "frame_rate", "frames", "grid", "instants", "intrinsics", "invalid", "kappa"),
    *("method", "neighbours", "noise", "overwrite", "pages", "peak", "port", "raw"),
    *("reference_scale", "scheduler", "seed", "take", "tau2", "truth", "unit_m", "views"),
    *("white_balance", "white_level", "workers", "wrap_m"),
)
OPTIONS = {name: f"--{name.replace('_', '-')}" for name in _SPELT_ALIKE} | {
    "kind": "--depth-kind",
    "memory_bytes": "--memory",
    "tile_px": "--tile-size",
}


def with_options(text: str) -> str:
    """Return a message with each setting as its option. Other words in backticks stay."""
    return re.sub(r"`(\w+)`", lambda found: OPTIONS.get(found[1], found[0]), text)

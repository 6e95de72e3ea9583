"""Sharp pictures in little light, from many cameras.

The names here are the supported Python API; ``docs/python-api.md`` shows them in use. Each is
loaded when it is first used, so that the command line starts at once.
"""

import importlib
from typing import Any

from stenope._version import __version__ as __version__

_EXPORTS = {
    "denoise.instants": ("denoise_instants",),
    "denoise.options": ("DenoiseOptions",),
    "denoise.pipeline": ("denoise_views",),
    "denoise.survey": ("Survey", "survey_views"),
    "denoise.thesis.options": ("SubspaceOptions",),
    "formats.cameras": ("read_cameras",),
    "formats.depth_series": ("DepthInput",),
    "imaging.metrics": ("psnr", "ssim"),
    "model.camera": ("Camera",),
    "model.depth": ("DepthFrame",),
    "model.errors": ("StenopeError",),
    "model.noise": ("NoiseModel",),
    "model.views": ("DenoisedView", "View"),
    "tof.denoise": ("denoise_depth",),
    "tof.options": ("TofOptions",),
    "tof.truth": ("average_depth",),
    "workflows.add_noise": ("add_noise_to_files", "with_noise"),
    "workflows.api.calibration": ("calibrate_noise", "calibrate_poses", "fit_noise"),
    "workflows.api.rig": ("OpenRig", "open_rig", "record_take"),
    "workflows.api.sessions": ("inspect_session", "replay_session"),
    "workflows.average": ("average_files",),
    "workflows.denoising": ("DenoiseSettings", "denoise_crop", "denoise_files", "read_views"),
    "workflows.evaluate": ("evaluate_files",),
    "workflows.export": ("export_result",),
    "workflows.repair": ("forget_take", "repair_session"),
    "jobs.resources": ("Resources",),
    "workflows.tof.denoise": ("denoise_depth_files",),
    "workflows.tof.truth": ("average_depth_files",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return ["__version__", *__all__]

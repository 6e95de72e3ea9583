"""The main job: survey a take once, then denoise it instant by instant and tile by tile."""

from stenope.workflows.denoising.crop import CropResult, denoise_crop
from stenope.workflows.denoising.job import denoise_files
from stenope.workflows.denoising.settings import DenoiseSettings
from stenope.workflows.denoising.sources import read_views

__all__ = ["CropResult", "DenoiseSettings", "denoise_crop", "denoise_files", "read_views"]

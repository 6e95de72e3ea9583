"""Depth-guided PCA and tensor denoising, as published."""

from stenope.denoise.thesis.options import SubspaceOptions

__all__ = ["SubspaceOptions"]

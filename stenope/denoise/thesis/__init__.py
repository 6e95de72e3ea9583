"""Depth-guided PCA and tensor denoising, as published.

S. Vaddadi, "Multiple View Image Denoising", MSc thesis, University of Wisconsin-Madison, 2009.
Equation numbers in this package are the thesis's.
"""

from typing import TYPE_CHECKING, Any

from stenope.denoise.thesis.options import SubspaceOptions

if TYPE_CHECKING:
    from stenope.denoise.thesis.method import denoise_by_subspace

__all__ = ["SubspaceOptions", "denoise_by_subspace"]


def __getattr__(name: str) -> Any:
    # Those who only need the options are spared the kernels' start-up.
    if name == "denoise_by_subspace":
        from stenope.denoise.thesis.method import denoise_by_subspace

        return denoise_by_subspace
    raise AttributeError(name)

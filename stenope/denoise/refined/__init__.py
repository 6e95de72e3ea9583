"""The default method: aligned stacks, a merge of all views, and ridge regression on groups."""

from stenope.denoise.refined.method import refine_views

__all__ = ["refine_views"]

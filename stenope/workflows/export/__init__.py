"""``stenope export``: a denoised result in the form that another program opens."""

from stenope.workflows.export.job import export_result

__all__ = ["export_result"]

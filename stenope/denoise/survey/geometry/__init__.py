"""Find how the pixels of noisy views correspond, for a grid or for calibrated cameras."""

from stenope.denoise.survey.geometry.find import find_geometry
from stenope.denoise.survey.geometry.findings import GeometrySurvey, GridFinding, ViewFinding

__all__ = ["GeometrySurvey", "GridFinding", "ViewFinding", "find_geometry"]

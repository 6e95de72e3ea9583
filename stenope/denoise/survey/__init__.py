"""What is measured once for a take: noise, geometry, gains and faults."""

from stenope.denoise.survey.survey import Survey, survey_views

__all__ = ["Survey", "survey_views"]

"""Measure noise: its variance at each level, its spectrum and its covariance between colours."""

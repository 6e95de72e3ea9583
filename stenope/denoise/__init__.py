"""Denoising of many views together, on arrays."""

"""Sensor noise and camera poses, from arrays."""

"""Cameras and a rail that need no hardware. They are seeded, and can be made to fail."""

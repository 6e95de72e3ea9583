"""Cameras' lenses and poses: from a board, from the scene alone, and along a rail."""

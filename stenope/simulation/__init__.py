"""Scenes with known truth, and the physics of sensors that look at them."""

"""Numerics that the stages share."""

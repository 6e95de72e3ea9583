"""Time-of-flight ground truth and depth filtering, on arrays."""

"""A sensor's temporal noise and fixed pattern, from frames of things that stand still."""

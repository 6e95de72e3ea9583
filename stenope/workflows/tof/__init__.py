"""``stenope tof``: ground truth and denoising of time-of-flight depth, from files to files."""

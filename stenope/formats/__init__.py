"""Image folders, recorded sessions, camera files and noise profiles."""

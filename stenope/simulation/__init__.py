"""A scene renderer, and the physics of image and time-of-flight sensors. All of it is seeded."""

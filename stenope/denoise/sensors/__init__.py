"""What stands between raw views and the engines: measuring each sensor, and evening them out."""

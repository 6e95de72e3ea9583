"""The measurements behind the docs. Run them with ``python -m benchmarks``."""

"""``stenope demo``: a whole day on simulated rigs, with every result beside the planted truth."""

from stenope.workflows.demo.day import Demo, run_demo

__all__ = ["Demo", "run_demo"]

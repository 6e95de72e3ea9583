"""Compiling, vectors and threads: the only place that touches Numba's internals."""

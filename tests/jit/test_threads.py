import cv2
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from stenope.jit.threads import library_limits


def counts():
    blas = {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}
    return cv2.getNumThreads(), blas


def test_overlapping_jobs_keep_their_limits_until_the_last_one_ends(monkeypatch):
    monkeypatch.setenv("STENOPE_THREADS", str(threads := cv2.getNumThreads() + 1))
    np.ones(2) @ np.ones(2)
    with threadpool_limits(2, user_api="blas"):
        before, first, second = counts(), library_limits(), library_limits()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts()[0] == threads
        assert counts()[1] <= {1}
        second.__exit__(None, None, None)
        assert counts() == before

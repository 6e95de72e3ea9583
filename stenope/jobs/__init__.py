"""Cut a job into tasks and run them: in this process or on Dask, within a memory budget."""

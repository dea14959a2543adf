"""Many comparisons on Dask. Only `cluster`, `job` and `sweeping` need Dask, so a stored sweep opens without it."""

"""Studies of many runs, on a Dask cluster."""

"""Where a run is performed: on this machine, or on a Dask cluster."""

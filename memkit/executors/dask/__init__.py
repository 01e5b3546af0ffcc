"""Runs sessions on the workers of a Dask cluster. Only `coordinator` needs Dask."""

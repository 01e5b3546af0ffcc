"""Performs runs on the workers of a Dask cluster. Only `executor` needs Dask."""

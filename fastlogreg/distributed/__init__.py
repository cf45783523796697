"""Dask as a pool of workers. Imported only when a scheduler is given; see docs/cluster.md."""

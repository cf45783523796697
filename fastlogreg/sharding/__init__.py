"""The jobs in shards, on any pool of workers. `distributed` supplies Dask's."""

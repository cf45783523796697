"""Training on shards in parallel and merging the results, with no tie to any scheduler."""

"""A table's features, and making batches of them."""

"""Using a model on rows: predictions, metrics and drift checks."""

"""Using a model: predictions, metrics and explanations."""

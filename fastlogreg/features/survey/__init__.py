"""Finding the columns that are row numbers or restate the label."""

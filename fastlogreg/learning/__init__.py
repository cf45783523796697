"""From batches to weights: losses, update rules, the row loop, and what is chosen around it."""

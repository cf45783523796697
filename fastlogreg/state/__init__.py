"""A model as data: its definition, its training log, and its state while and after it learns."""

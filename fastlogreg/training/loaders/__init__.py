"""Bringing rows to the learner: reading, ordering and caching them."""

"""Model kinds and losses: how features make a margin, and how a margin is judged."""

"""Model kinds and losses, and the trained model that holds their weights."""

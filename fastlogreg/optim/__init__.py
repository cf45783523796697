"""Optimizers: the update rules, the training kernel that applies them, and L-BFGS."""

"""Choosing what was left at `auto`: rates, penalties, epochs and interactions."""

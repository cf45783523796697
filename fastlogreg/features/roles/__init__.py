"""Inferring each column's role and spelling from a sample."""

"""Delimited text: its dialect, reader and writer."""

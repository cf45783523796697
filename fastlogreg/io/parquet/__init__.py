"""Parquet: its reader and writer."""

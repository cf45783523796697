"""Changing the columns, crosses and penalties of a resumed model."""

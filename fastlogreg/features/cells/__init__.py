"""Reading cells: from their text or type to keys and numbers."""

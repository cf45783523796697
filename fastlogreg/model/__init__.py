"""A trained model: what it holds, its file, and what can be read from it or made of it."""

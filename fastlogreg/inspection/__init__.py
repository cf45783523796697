"""Reading a model: names, importance, explanations and feature selection."""

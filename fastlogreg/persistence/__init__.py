"""The model file and the JSON export."""

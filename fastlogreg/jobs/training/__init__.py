"""Training, from a source to a session. Start at `training.py`."""

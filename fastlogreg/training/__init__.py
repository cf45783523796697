"""Training, from data to a model. Start at `job.py`, then `trainer.py`."""

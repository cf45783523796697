"""Training, from data to a model. Start at `new_model.py`, then `trainer.py`."""

"""Reading labels, and the weights and offsets beside them."""

"""A synthetic table of several classes."""

import numpy as np
import pandas as pd


def topics(rows, seed=0, count=6):
    """Classes of unequal size. `hint` often names the class, and `size` rises with its number."""
    random, shares = np.random.default_rng(seed), 1 / np.arange(2, count + 2)
    topic = random.choice(count, rows, p=shares / shares.sum())
    hint = np.where(random.random(rows) < 0.6, topic, random.integers(count, size=rows))
    return pd.DataFrame(
        {
            "hint": [f"of-t{n}" for n in hint],
            "size": random.normal(topic / 4).round(3),
            "noise": [f"n{n}" for n in random.integers(300, size=rows)],
            "topic": [f"t{n}" for n in topic],
        }
    )

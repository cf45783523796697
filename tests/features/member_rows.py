"""A table with every kind of column that has members, each of which bears on the label."""

import numpy as np
import pandas as pd


def members(rows, seed=0):
    random, found = np.random.default_rng(seed), []
    for _ in range(rows):
        tags = random.choice(8, random.integers(4), replace=False).tolist()
        likes = {f"k{k}": round(random.random(), 3) for k in random.choice(5, 2, replace=False)}
        words = random.integers(30, size=random.integers(2, 6)).tolist()
        emb = random.normal(size=4).astype(np.float32).astype(str).astype(float).tolist()
        margin = 2 * (1 in tags) + 4 * likes.get("k1", 0) + 2 * (3 in words) + emb[2] - 1.5
        row = {"site": f"s{random.integers(3)}", "tags": [f"t{tag}" for tag in tags]}
        row |= {"likes": likes, "query": " ".join(f"W{word}" for word in words), "emb": emb}
        found.append(row | {"click": int(random.logistic() < margin)})
    return pd.DataFrame(found)

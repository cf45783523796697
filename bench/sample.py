"""Write the small, readable, synthetic click logs in data/ that the README uses."""

import numpy as np
import pandas as pd
from scipy.special import expit

from bench.measure import ROOT

# For each value: how common it is, and what it adds to the log odds of a click.
TRUTH = {
    "site": {
        "news.example": (24, 0.9),
        "video.example": (18, -0.5),
        "shop.example": (14, 1.4),
        "games.example": (12, -1.2),
        "sport.example": (10, 0.2),
        "weather.example": (8, -0.8),
        "recipes.example": (7, 0.5),
        "travel.example": (5, 0.0),
        "forum.example": (2, -0.4),
    },
    "device": {"phone": (60, 0.3), "desktop": (30, -0.4), "tablet": (10, 0.0)},
    "country": {
        "US": (35, 0.1),
        "IN": (15, 0.3),
        "DE": (13, -0.4),
        "GB": (12, 0.0),
        "BR": (10, 0.4),
        "FR": (8, -0.1),
        "JP": (7, -0.5),
    },
    "position": {1: (35, 0.8), 2: (27, 0.2), 3: (18, -0.3), 4: (12, -0.7), 5: (8, -1.0)},
}


def sample(rows: int, first_id: int, first_day: str, days: int, seed: int) -> pd.DataFrame:
    """Impressions in time order. Evenings, young users, low prices and games on a phone click."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(days * 86_400, size=rows))
    times = pd.Timestamp(first_day) + pd.to_timedelta(seconds, unit="s")
    frame = pd.DataFrame(
        {"id": first_id + np.arange(rows), "time": times.strftime("%Y-%m-%dT%H:%M:%S")}
    )
    score = np.full(rows, -2.3)
    for column, values in TRUTH.items():
        shares, effects = np.array(list(values.values())).T
        drawn = rng.choice(len(values), rows, p=shares / shares.sum())
        frame[column] = np.array(list(values))[drawn]
        score += effects[drawn]
    age = np.minimum(18 + rng.gamma(2.5, 8, rows), 85).astype(int)
    frame["age"] = pd.Series(age, dtype="Int64").mask(rng.random(rows) < 0.08)
    frame["price"] = rng.lognormal(3.2, 0.8, rows).round(2)
    score += -0.025 * (age - 38) - 0.5 * (np.log(frame["price"]) - 3.2) + 0.6 * (times.hour >= 18)
    score += 1.5 * ((frame["site"] == "games.example") & (frame["device"] == "phone"))
    return frame.assign(click=(rng.random(rows) < expit(score)).astype(int))


def main() -> None:
    logs = {
        "clicks.csv": sample(5_000, first_id=100_001, first_day="2026-03-02", days=7, seed=1),
        "new-clicks.csv": sample(1_000, first_id=105_001, first_day="2026-03-09", days=1, seed=2),
    }
    for name, frame in logs.items():
        frame.to_csv(ROOT / "data" / name, index=False, float_format="%.2f", lineterminator="\n")


if __name__ == "__main__":
    main()

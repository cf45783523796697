"""LightGBM with its defaults, and text and ids as categories.

Run as a module with ``TRAIN MODEL [TEST]``, it trains on a CSV, and prints a test file's loss.
"""

import sys
from collections.abc import Collection

import lightgbm
import pandas as pd


def with_categories(frame: pd.DataFrame, ids: Collection[str]) -> pd.DataFrame:
    names = [name for name in frame if name in ids or frame[name].dtype.kind not in "iufb"]
    return frame.astype(dict.fromkeys(names, "category"))


def main(train: str, model_file: str, test: str | None = None) -> None:
    def read(path: str) -> tuple[pd.DataFrame, pd.Series]:
        frame = pd.read_csv(path, engine="pyarrow")
        return with_categories(frame.drop(columns="label"), ()), frame["label"]

    model = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(*read(train)))
    model.save_model(model_file)
    if test:
        from sklearn.metrics import log_loss

        X, y = read(test)
        print(log_loss(y, model.predict(X)))


if __name__ == "__main__":
    main(*sys.argv[1:])

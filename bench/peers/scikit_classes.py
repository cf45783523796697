"""scikit-learn's multinomial fit, as a script: `TRAIN C [TEST]`. With TEST it prints its figures.

Text becomes TF-IDF words. Numbers are both scaled and one-hot.
"""

import json
import sys

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def read(path: str) -> tuple[pd.DataFrame | pd.Series, pd.Series]:
    frame = pd.read_csv(path)
    labels = frame.pop("label")
    return frame.squeeze(axis=1), labels


def main(train: str, C: str, test: str | None = None) -> None:
    X, y = read(train)
    numbers = make_union(StandardScaler(), OneHotEncoder(handle_unknown="ignore"))
    encoder = TfidfVectorizer() if X.ndim == 1 else numbers
    model = make_pipeline(encoder, LogisticRegression(C=float(C), max_iter=1000)).fit(X, y)
    if test:
        X, y = read(test)
        print(json.dumps([log_loss(y, model.predict_proba(X)), model.score(X, y)]))


if __name__ == "__main__":
    main(*sys.argv[1:])

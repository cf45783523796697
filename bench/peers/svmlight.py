"""scikit-learn on a LIBSVM file: ``load_svmlight_file``, then one epoch of ``SGDClassifier``.

As a script it takes ``train`` or ``test``, the file, and the model's file.
"""

import pickle
import sys
import warnings
from pathlib import Path

from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss


def main(verb: str, data: str, model_file: str) -> None:
    X, y = load_svmlight_file(data, zero_based=False)
    X.indices, X.indptr = X.indices.astype("int32"), X.indptr.astype("int32")  # as SGD needs
    if verb == "train":
        warnings.simplefilter("ignore", ConvergenceWarning)
        settings = {"learning_rate": "constant", "eta0": 0.006, "alpha": 1e-6}  # as in scikit.py
        model = SGDClassifier("log_loss", max_iter=1, tol=None, shuffle=False, **settings)
        Path(model_file).write_bytes(pickle.dumps(model.fit(X, y)))
    else:
        model = pickle.loads(Path(model_file).read_bytes())
        X.resize(len(y), model.n_features_in_)
        print(log_loss(y, model.predict_proba(X)))


if __name__ == "__main__":
    main(*sys.argv[1:])

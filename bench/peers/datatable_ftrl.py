"""datatable's ``Ftrl`` with ``fread``, as a script that imports nothing else.

``train DATA LABEL MODEL`` learns and saves a model; ``loss DATA LABEL MODEL`` prints its log loss.
"""

import pickle
import sys
from pathlib import Path

import datatable as dt
from datatable.models import Ftrl


def main(verb: str, data: str, label: str, model_file: str) -> None:
    frame = dt.fread(data)
    features, clicks = frame[:, dt.f[:].remove(dt.f[label])], frame[:, dt.f[label] == 1]
    if verb == "train":
        model = Ftrl(alpha=0.07, nbins=2**22)
        model.fit(features, clicks)
        Path(model_file).write_bytes(pickle.dumps(model))
    else:
        from sklearn.metrics import log_loss

        model = pickle.loads(Path(model_file).read_bytes())
        print(log_loss(clicks.to_numpy(), model.predict(features)[:, "True"].to_numpy()))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""xLearn's FM and FFM, on its own text. Run as a module, it trains one and can score a file."""

import argparse
import os
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["fm", "ffm"])
    parser.add_argument("model")
    parser.add_argument("--train")
    parser.add_argument("--validation", help="stop early on this file")
    parser.add_argument("--test", help="write its probabilities to MODEL.txt")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--rate", type=float, default=0.2)
    parser.add_argument("--l2", type=float, default=2e-5)
    parser.add_argument("--normalize", type=int, default=1)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()

    os.environ.setdefault("USER", "bench")  # it names its log after the user, and fails without
    import xlearn

    model = xlearn.create_fm() if arguments.kind == "fm" else xlearn.create_ffm()
    if not arguments.normalize:
        model.disableNorm()
    if arguments.train:
        Path(f"{arguments.train}.bin").unlink(missing_ok=True)  # its cache of the parsed rows
        model.setTrain(arguments.train)
        if arguments.validation:
            model.setValidate(arguments.validation)
        options = {"task": "binary", "k": 16 if arguments.kind == "fm" else 4}
        options |= {"lr": arguments.rate, "lambda": arguments.l2, "epoch": arguments.epochs}
        model.fit(options | {"nthread": arguments.threads}, arguments.model)
    if arguments.test:
        model.setTest(arguments.test)
        model.setSigmoid()
        model.predict(arguments.model, f"{arguments.model}.txt")


if __name__ == "__main__":
    main()

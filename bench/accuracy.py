"""Test log loss with default options, beside tuned scikit-learn and tuned Vowpal Wabbit."""

import argparse
from functools import partial
from statistics import fmean

import numpy as np
from sklearn.metrics import log_loss

from bench import tables
from bench.files import cached_value, parse_arguments
from bench.peers.tuned import tuned_losses
from bench.report import add_only, print_table, progress

MIN_POSITIVES = 200  # smaller tables are reported, but too noisy to hold to a target
MAX_TO_BEST = 1.01
MAX_MEAN_TO_SCALED = 0.98
PEERS = {"scaled": "scikit-learn, scaled", "binned": "scikit-learn, binned", "vw": "Vowpal Wabbit"}


def our_loss(table: tables.Table) -> float:
    """The mean over the splits, with no option set."""
    from fastlogreg import LogisticRegression

    losses = []
    for train, test in table.splits():
        model = LogisticRegression().fit(train.X, train.y)
        losses.append(log_loss(test.y, model.predict_proba(test.X), labels=[0, 1]))
    return fmean(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, tables.available())
    parser.add_argument("--fresh", action="store_true", help="tune the peers again")
    parser.add_argument("--peers-only", action="store_true", help="do not run fastlogreg")
    arguments = parse_arguments(parser)

    rows, to_scaled = [], []
    for name in arguments.only:
        progress(name)
        table = tables.load(name)
        tune = partial(tuned_losses, table)
        tuned = cached_value(f"accuracy-{name}.json", tune, fresh=arguments.fresh)
        peers = {peer: fmean(tuned[peer]["losses"]) for peer in PEERS}
        labels = np.concatenate([part.y for part in next(table.splits())])
        row = [name, f"{len(labels):,}", f"{labels.sum():,}"]
        row += [f"{loss:.4f}" for loss in peers.values()]
        if not arguments.peers_only:
            ours = our_loss(table)
            to_best = ours / min(peers.values())
            row += [f"{ours:.4f}", f"{to_best:.3f}", f"{ours / peers['scaled']:.3f}"]
            if labels.sum() >= MIN_POSITIVES:
                row.append("yes" if to_best <= MAX_TO_BEST else "**no**")
                to_scaled.append(ours / peers["scaled"])
        rows.append(row)

    ratios = ["to best peer", "to scaled", f"at most {MAX_TO_BEST} of best"]
    print_table(["table", "rows", "positives", *PEERS.values(), "fastlogreg", *ratios], rows)
    if to_scaled:
        mean = fmean(to_scaled)
        print(
            f"\nOn tables with {MIN_POSITIVES} positives or more, the mean ratio to scikit-learn"
            f" with scaled numbers is {mean:.3f}; the target of {MAX_MEAN_TO_SCALED} is"
            f" {'met' if mean <= MAX_MEAN_TO_SCALED else 'not met'}."
        )


if __name__ == "__main__":
    main()

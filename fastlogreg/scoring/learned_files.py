"""Noticing that a model is being measured on a file that it has learned."""

from collections import defaultdict
from collections.abc import Sequence

from fastlogreg.errors import listed
from fastlogreg.io.paths import File
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.log import LearnedFile, TrainingLog


def warn_of_learned(files: Sequence[File], log: TrainingLog, who: str, reporter: Reporter) -> None:
    """Warn of learned files: under any name, or under their own if they have grown since.

    Only a file with a learned one's size or path is read.
    """
    known: dict[int | str, list[LearnedFile]] = defaultdict(list)
    for entry in log.files:
        known[entry["size"]].append(entry)
        known[entry["name"]].append(entry)
    learned = []
    for file in files:
        entries = known[file.size] + known[file.name] if file.size else []
        digests = {entry["fingerprint"] for entry in entries}
        sizes = {entry["size"] for entry in entries if entry["size"] <= (file.size or 0)}
        if any(file.fingerprint(size) in digests for size in sizes):
            learned.append(file.name)
    if learned:
        reporter.warn(
            f"{who} has learned {listed(learned, 3)}, so it looks better there than it is"
        )

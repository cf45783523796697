"""Fingerprints of the files that a model has learned, so that a retried job learns none twice."""

from collections import defaultdict

from fastlogreg.errors import DataError, listed
from fastlogreg.io.paths import File
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.runtime.threads import ordered_map
from fastlogreg.state.log import LearnedFile, TrainingLog

HEAD_BYTES = 4096
GROUP_FILES = 16


def identity(file: File) -> LearnedFile:
    """A file's entry in a model: its name, size, and digests of its start and of the whole."""
    assert file.size is not None
    head = file.fingerprint(min(file.size, HEAD_BYTES))
    whole = head if file.size <= HEAD_BYTES else file.fingerprint(file.size)
    return {"name": file.name, "size": file.size, "head": head, "fingerprint": whole}


def identities(files: list[File], threads: int = 1) -> list[LearnedFile]:
    """The entries of these files, leaving out pipes and empty files."""

    def of_group(group: list[File]) -> list[LearnedFile]:
        return [identity(file) for file in group if file.size]

    groups = (files[start : start + GROUP_FILES] for start in range(0, len(files), GROUP_FILES))
    return [each for group in ordered_map(of_group, groups, threads) for each in group]


def new_files(files: list[File], log: TrainingLog, reporter: Reporter) -> list[File]:
    """The files that the model has not learned. One that has grown since is an error."""
    learned = {entry["fingerprint"] for entry in log.files}
    by_head: dict[str, list[LearnedFile]] = defaultdict(list)
    by_name: dict[str, list[LearnedFile]] = defaultdict(list)
    for entry in log.files:  # a file too short to have a whole head is known by its name
        is_short = entry["size"] < HEAD_BYTES
        (by_name[entry["name"]] if is_short else by_head[entry["head"]]).append(entry)
    new, skipped = [], []
    for file in files:
        if not file.size:
            if file.size is None:  # a pipe, as against an empty file
                new.append(file)
            continue
        own = identity(file)
        if own["fingerprint"] in learned:
            skipped.append(file.name)
            continue
        for entry in by_head[own["head"]] + by_name[file.name]:
            size = entry["size"]
            if size < file.size and file.fingerprint(size) == entry["fingerprint"]:
                raise DataError(
                    f"{file.name} has grown since the model learned it; pass only its new rows, "
                    "or learn all of it again with --repeat"
                )
        new.append(file)
    if skipped:
        reporter.warn(f"skipping {listed(skipped, 3)}: already learned (--repeat learns it again)")
    return new if new or skipped else files
